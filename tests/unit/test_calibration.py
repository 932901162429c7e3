"""The ranking, the item response model and suspicion, on simulated panels."""

import numpy as np
import pytest

from hardbank.shared.calibration.answers import NO_ANSWER, Answers
from hardbank.shared.calibration.calibrate import calibrate
from hardbank.shared.calibration.suspicion import relearn
from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.domain.statistics import rate
from tests.support.simulated_panels import questions, scripted, simulate, with_picks

USUAL = ["AAAAA"] * 60 + ["BAAAA", "ACAAA", "AADAA", "AAABA", "AAAAC", "BBAAA", "AABBA", "CCCAA", "ADADD"] * 2


def suspicions(answers):
    return np.array([each.suspicion for each in calibrate(answers)[1]])


def test_models_are_ranked_on_what_they_answered_and_picks_follow_that_order():
    answers = scripted(["BA-", "AA-", "BAA", "AAC", "CAA"])
    calibration, items = calibrate(answers)
    assert [(each.name, each.accuracy.value, each.unanswered) for each in calibration.models] == [
        ("m1", 1, 0),
        ("m2", pytest.approx(2 / 3), 2),
        ("m0", 0.4, 0),
    ]
    assert [(each.picks, each.right, each.answered, each.unpicked) for each in items[:4]] == [
        ("A-B", 1, 2, "CD"),
        ("A-A", 2, 2, "BCD"),
        ("AAB", 2, 3, "CD"),
        ("ACA", 2, 3, "BD"),
    ]
    assert [each.keyed_hash for each in items] == [keyed_hash(each) for each in answers.questions]


@pytest.mark.parametrize(("per_video", "tied"), [(1, False), (20, True)])
def test_a_lead_that_comes_from_few_videos_tells_no_models_apart(per_video, tied):
    rows = ["AB"] * 60 + ["BA"] * 20 + ["AA"] * 120
    answers = scripted(rows, video_id=lambda row: f"v{row // per_video}")
    best, last = calibrate(answers)[0].models
    assert (best.tied_with_next, last.tied_with_next) == (tied, False)
    expected = rate([row[0] == "A" for row in rows], [each.video_id for each in answers.questions])
    assert (best.accuracy.low, best.accuracy.high) == pytest.approx((expected.low, expected.high))


@pytest.mark.parametrize("rows", [["AB"] * 3, ["A-", "-B"] * 50])
def test_models_with_few_questions_in_common_are_tied(rows):
    assert calibrate(scripted(rows))[0].models[0].tied_with_next


def test_the_item_response_model_recovers_simulated_parameters():
    truth = simulate(600, np.linspace(-2, 2, 60))
    calibration, items = calibrate(truth.answers)
    abilities = {each.name: each.ability for each in calibration.models}
    assert np.abs([abilities[name] for name in truth.answers.models] - np.linspace(-2, 2, 60)).mean() < 0.2
    assert np.corrcoef([each.difficulty for each in items], truth.difficulties)[0, 1] > 0.9
    assert np.corrcoef([each.discrimination for each in items], truth.slopes)[0, 1] > 0.45


def test_a_model_that_skips_the_hard_questions_is_no_abler_for_it():
    truth = simulate(2000, [0, 0, -1, 1, -0.5, 0.5, 0, 0])
    picks = truth.answers.picks.copy()
    picks[truth.answers.right[:, 2:].mean(axis=1) < 0.6, 0] = NO_ANSWER
    calibration, _ = calibrate(with_picks(truth.answers, picks))
    models = {each.name: each for each in calibration.models}
    assert models["m0"].accuracy.value > models["m1"].accuracy.value + 0.1
    assert models["m0"].ability == pytest.approx(models["m1"].ability, abs=0.3)
    assert [each[:4] for each in calibration.warnings if "far fewer" in each] == ["m0 ("]


def test_near_copies_have_the_ability_of_their_original():
    answers = simulate(1500, [1, 1.5, 2, 2.5]).answers
    copy = answers.picks[:, :1].copy()
    copy[::50] = answers.picks[::50, 1:2]
    alone, beside = (
        {each.name: each.ability for each in calibrate(with_picks(answers, picks))[0].models}
        for picks in (answers.picks, np.hstack([answers.picks, copy]))
    )
    assert beside == pytest.approx(alone | {"m4": alone["m0"]}, abs=0.1)


def test_a_right_answer_says_less_where_it_is_easy_to_guess():
    bank = questions(2)
    del bank[0].options[2:]
    two, four = calibrate(Answers(bank, ["a", "b", "c"], np.zeros((2, 3), dtype=np.int8)))[1]
    assert two.difficulty > four.difficulty


@pytest.mark.parametrize("models", [1, 2, 3, 40])
def test_figures_stay_bounded_and_in_order_at_the_extremes(models):
    calibration, (easy, hard, unasked) = calibrate(scripted(["A" * models, "B" * models, "-" * models]))
    assert -8 < easy.difficulty < hard.difficulty < 8
    assert all(0 < each.discrimination < 3 for each in (easy, hard))
    assert 0 < easy.suspicion < unasked.suspicion <= hard.suspicion < 1
    assert (unasked.HasField("difficulty"), unasked.reason, unasked.unpicked) == (False, "", "")
    assert any("with a checker" in each for each in calibration.warnings) == (models < 3)
    assert hard.suggested_answer == ("B" if models >= 3 else "")


def test_a_model_that_answered_nothing_comes_last_and_does_not_make_up_a_panel():
    calibration, _ = calibrate(scripted(["-AB", "-BB"]))
    assert [(each.name, each.accuracy.HasField("value")) for each in calibration.models][1:] == [
        ("m2", True),
        ("m0", False),
    ]
    assert "with a checker" in calibration.warnings[0]
    assert "m0 answered no question" in calibration.warnings[1]


@pytest.mark.parametrize(("count", "models"), [(0, 3), (3, 0), (3, 3)])
def test_no_answers_give_no_figures(count, models):
    answers = Answers(questions(count), ["a", "b", "c"][:models], np.full((count, models), NO_ANSWER, dtype=np.int8))
    calibration, items = calibrate(answers)
    assert [each.HasField("difficulty") for each in items] == [False] * count
    assert "with a checker" in calibration.warnings[0]


def test_a_pick_beyond_the_options_is_refused():
    with pytest.raises(ValueError, match="names no option"):
        scripted(["AE"])


def test_agreement_on_another_option_is_more_suspect_than_scattered_misses():
    *_, agreed, most, scattered, easy = calibrate(scripted([*USUAL, "CCCCC", "CCCAC", "BCDBC", "AAAAA"]))[1]
    assert agreed.suspicion > most.suspicion > easy.suspicion
    assert agreed.suspicion > scattered.suspicion > easy.suspicion
    assert (agreed.suggested_answer, agreed.reason) == ("C", "all 5 models that answered pick C, and the key is A")
    assert most.reason == "4 of 5 models pick C, the best among them, and 1 picks the key, A"
    assert (scattered.suggested_answer, easy.suggested_answer, easy.reason) == ("", "", "")


def test_able_models_count_for_more():
    answers = simulate(500, [2, 2, -1, -1]).answers
    answers.picks[:2] = [[1, 1, 0, 0], [0, 0, 1, 1]]
    able, weak = calibrate(with_picks(answers, answers.picks))[1][:2]
    assert able.suspicion > 1.5 * weak.suspicion
    assert (able.suggested_answer, weak.suggested_answer) == ("B", "")


def test_near_copies_share_a_vote():
    answers = simulate(1500, [1, 1, 1, 1]).answers
    answers.picks[0] = [1, 0, 0, 0]
    copies = np.repeat(answers.picks[:, :1], 20, axis=1)
    copies[1:][np.random.default_rng(0).random((1499, 20)) < 0.01] = 2
    calibration, items = calibrate(with_picks(answers, np.hstack([answers.picks, copies])))
    assert items[0].suggested_answer == ""
    assert np.corrcoef([each.suspicion for each in items], suspicions(with_picks(answers, answers.picks)))[0, 1] > 0.95
    assert "share a vote: m0, m4, m5, m6, m7 and 16 more." in calibration.warnings[0]


def test_copies_of_one_model_are_no_panel():
    answers = simulate(500, [0]).answers
    calibration, _ = calibrate(with_picks(answers, np.repeat(answers.picks, 4, axis=1)))
    assert "fewer than three different" in calibration.warnings[0]


@pytest.mark.parametrize(("field", "words"), [("task_type", 'of "bad" look'), ("video_id", "on its video look")])
def test_a_question_is_more_suspect_beside_broken_ones(field, words):
    rows = ["CCACC", *["BBBBB"] * 6, *USUAL * 4, "CCACC"]
    items = calibrate(scripted(rows, **{field: lambda row: "bad" if row < 10 else f"s{row // 10}"}))[1]
    assert items[0].suspicion > 2 * items[-1].suspicion
    assert words in items[0].reason
    assert words not in items[-1].reason


def test_a_hard_task_type_is_not_taken_for_a_broken_one():
    hard, broken = ["BCDAB", "CADBD", "DBACC", "ABCDD", "BDBCA"] * 8, ["BBBBB", "AAAAA"] * 20
    rows = [*hard, *broken, *USUAL * 4]
    rows[0] = rows[40] = "CCACC"
    found = suspicions(scripted(rows, task_type=lambda row: f"t{row // 40}"))
    assert found[40] > 2 * found[0]


def test_one_model_does_not_blame_the_task_type_that_it_misses():
    found = suspicions(scripted([*"B" * 30, *"A" * 200, "B"], task_type=lambda row: f"t{row // 30}"))
    assert found[0] <= found[-1]


def test_a_sign_in_the_text_makes_a_suspect_even_with_one_model():
    answers = scripted(["B", "B", *"A" * 20])
    answers.questions[0].question = "According to the passage, who left?"
    signed, plain = calibrate(answers)[1][:2]
    assert signed.suspicion > 0.5 > plain.suspicion
    assert (signed.reason, plain.reason) == ("it refers to a passage that is not there", "")


def test_most_planted_wrong_keys_come_first():
    truth = simulate(2000, np.linspace(1, 3, 8), wrong_keys=0.03)
    first = np.argsort(-suspicions(truth.answers))[:200]
    assert truth.wrong_keys[first].sum() > 0.75 * truth.wrong_keys.sum()


def test_agreement_says_more_when_the_models_errors_are_independent():
    answers = simulate(1000, [0.5] * 5).answers
    lures = np.random.default_rng(0).integers(1, 4, (1000, 1))
    herding = np.where(answers.right, 0, lures).astype(np.int8)
    answers.picks[0] = herding[0] = 2
    assert suspicions(with_picks(answers, answers.picks))[0] > 0.7
    assert suspicions(with_picks(answers, herding))[0] < 0.3


def test_the_order_of_questions_and_models_changes_nothing():
    answers = simulate(300, [0, 1, 2, -1]).answers
    turned = Answers(answers.questions[::-1], answers.models[::-1], answers.picks[::-1, ::-1])
    for one, other in zip(calibrate(answers)[1], calibrate(turned)[1][::-1], strict=True):
        assert (one.picks, one.reason) == (other.picks, other.reason)
        assert (one.suspicion, one.difficulty) == pytest.approx((other.suspicion, other.difficulty))


@pytest.mark.parametrize("field", ["task_type", "video_id"])
def test_decisions_reorder_the_rest_of_their_source(field):
    answers = scripted(["BBBBA", "BBBBA", "BABBB", "BABBB"] * 2 + USUAL, **{field: lambda row: f"s{row % 2}"})
    calibration, items = calibrate(answers)
    items.append(type(items[0])(question_id="invalid"))
    stored = {each.question_id: each.suspicion for each in items[:-1]}
    assert relearn(calibration, items, answers.questions, {}) == stored
    assert relearn(calibration, items, answers.questions, {"unknown": True, "invalid": True}) == stored
    learned = relearn(calibration, items, answers.questions, {"q0": True, "q2": True, "q1": False, "q3": False})
    assert learned.keys() == stored.keys()
    assert (learned["q0"], learned["q1"]) == (1, 0)
    assert learned["q4"] > stored["q4"]
    swapped = relearn(calibration, items, answers.questions, {"q0": False, "q2": False, "q1": True, "q3": True})
    assert learned["q4"] > 1.5 * swapped["q4"]
    assert swapped["q5"] > 1.5 * learned["q5"]
