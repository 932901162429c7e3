"""What the calibrated preset keeps and holds, and its prediction, on simulated panels."""

import numpy as np
import pytest

from hardbank.shared.calibration.answers import NO_ANSWER, Answers
from hardbank.shared.calibration.calibrate import calibrate
from hardbank.shared.calibration.selection import predict, select
from tests.support.simulated_panels import questions, scripted, simulate, with_picks

EASY = ["AAAAA"] * 60 + ["BAAAA", "ACAAA", "AADAA", "AAABA", "AAAAC"] * 2
HARD = ["BCDAA", "ABCDA", "AABCD", "DAABC", "CDAAB"] * 5


def selected(answers, **settings):
    return select(answers, calibrate(answers)[1], **settings)


def accuracy(answers, ids):
    return answers.right[[int(each[1:]) for each in ids]].mean()


def panel_and_others(count=3000, **settings):
    everyone = simulate(count, [*np.linspace(-0.5, 1.5, 8)] * 2, **settings).answers
    return with_picks(everyone, everyone.picks[:, :8]), with_picks(everyone, everyone.picks[:, 8:])


def test_every_question_gets_one_outcome_and_a_reason():
    selection = selected(scripted(["CCCCC", "BB---", "-----", "BCD--", "AAAB-", *HARD, *EASY]))
    assert (selection.held[0], selection.unjudged) == ("q0", ["q1", "q2"])
    assert {f"q{row}" for row in range(5, 30)} <= set(selection.kept)
    everything = [*selection.too_easy, *selection.kept, *selection.held, *selection.unjudged]
    assert sorted(everything) == sorted(selection.reasons) == sorted(f"q{row}" for row in range(100))
    assert [selection.reasons[f"q{row}"] for row in (0, 1, 2, 4, 5, 30)] == [
        "all 5 models that answered pick C, and the key is A",
        "only 2 of 5 models answered it",
        "no model answered it",
        "3 of 4 models that answered got it right",
        "3 of 5 models missed it",
        "5 of 5 models got it right",
    ]
    assert selection.cut == "A question is hard when most of the panel misses it."


@pytest.mark.parametrize(("share", "held"), [(0, 0), (0.029, 2), (0.03, 3), (0.5, 5)])
def test_it_holds_at_most_the_share_and_only_what_something_speaks_against(share, held):
    selection = selected(scripted([*["CCCCC"] * 5, *HARD, *EASY]), review_share=share)
    assert len(selection.held) == held
    assert set(selection.held) <= {f"q{row}" for row in range(5)}
    assert len(selection.kept) == 30 - held
    assert [each.split()[0] for each in selection.warnings] == ([str(5 - held)] if held < 5 else [])


@pytest.mark.parametrize("rows", [["B", "A", "-"], ["BB", "AB", "B-"], ["BB-", "AB-", "B--"]])
def test_fewer_than_three_models_hold_nothing(rows):
    selection = selected(scripted(rows), review_share=1)
    assert (selection.kept, selection.too_easy, selection.unjudged, selection.held) == (["q0"], ["q1"], ["q2"], [])


def test_one_model_predicts_nothing():
    answers = scripted(["B", "A"] * 20)
    selection = selected(answers, target_accuracy=0.3)
    assert not selection.predicted.HasField("value")
    assert "target accuracy was not used" in selection.warnings[0]
    assert not predict(answers, selection, selection.kept).HasField("value")


@pytest.mark.parametrize("target", [None, 0.2])
@pytest.mark.parametrize("count", [0, 4])
def test_with_no_answers_nothing_is_kept(count, target):
    answers = Answers(questions(count), ["a", "b", "c"], np.full((count, 3), NO_ANSWER, dtype=np.int8))
    selection = selected(answers, target_accuracy=target)
    assert (len(selection.unjudged), selection.kept, selection.predicted.count) == (count, [], 0)


def test_an_outage_of_the_able_models_makes_no_question_hard():
    answers = simulate(1000, [3, 3, 3, -1, -1, -1, -1, -1]).answers
    answers.picks[:2] = [[NO_ANSWER] * 3 + [0, 0, 1, 2, 3], [1, 2, 0, 0, 0, 1, 2, 3]]
    selection = selected(with_picks(answers, answers.picks))
    assert "q0" in selection.too_easy
    assert "q1" not in selection.too_easy


def test_copies_of_one_model_do_not_make_a_question_hard():
    answers = simulate(1000, [0, 0, 0, 0]).answers
    answers.picks[0] = [1, 0, 0, 0]
    assert "q0" in selected(with_picks(answers, answers.picks[:, [0] * 10 + [1, 2, 3]])).too_easy


def test_a_small_selection_is_filled_up_while_a_new_model_still_misses_most():
    everyone = simulate(3000, [2.3] * 20).answers
    selection = selected(with_picks(everyone, everyone.picks[:, :10]))
    assert "to keep the bank large enough" in selection.cut
    assert len(selection.kept) <= 390
    assert selection.predicted.value <= 0.5
    assert accuracy(with_picks(everyone, everyone.picks[:, 10:]), selection.kept) < 0.52


@pytest.mark.parametrize("target", [0.42, 0.55])
def test_models_that_took_no_part_score_the_target(target):
    panel, others = panel_and_others()
    selection = selected(panel, target_accuracy=target)
    assert "to meet the target" in selection.cut
    assert target - 0.005 < selection.predicted.value <= target
    assert accuracy(others, selection.kept) == pytest.approx(target, abs=0.025)
    assert selection.predicted.low < accuracy(others, selection.kept) < selection.predicted.high


def test_guessers_are_predicted_at_chance_though_the_kept_questions_are_those_that_they_missed():
    answers = simulate(3000, [-30] * 6).answers
    selection = selected(answers)
    assert accuracy(answers, selection.kept) < 0.22
    assert selection.predicted.value == pytest.approx(0.25, abs=0.015)


def test_a_target_out_of_reach_gives_the_lowest_cut_and_says_so():
    panel, others = panel_and_others()
    selection = selected(panel, target_accuracy=0.05)
    assert accuracy(others, selection.kept) == pytest.approx(selection.predicted.value, abs=0.04)
    assert "nearest to the target" in selection.cut
    assert f"The lowest prediction is {selection.predicted.value:.1%}" in selection.warnings[0]


def test_a_copy_in_the_panel_does_not_lower_the_prediction():
    panel, _ = panel_and_others(1500)
    doubled = with_picks(panel, np.hstack([panel.picks] * 3))
    assert selected(doubled).predicted.value == pytest.approx(selected(panel).predicted.value, abs=0.01)


def test_a_target_above_the_whole_banks_accuracy_drops_nothing():
    assert selected(panel_and_others(300)[0], target_accuracy=0.99).too_easy == []


def test_a_large_panel_is_left_out_in_groups():
    everyone = simulate(1000, [*np.linspace(-1, 2, 50)] * 2).answers
    selection = selected(with_picks(everyone, everyone.picks[:, :50]), target_accuracy=0.4)
    assert accuracy(with_picks(everyone, everyone.picks[:, 50:]), selection.kept) == pytest.approx(0.4, abs=0.02)


def test_the_prediction_follows_later_steps():
    panel, others = panel_and_others(wrong_keys=0.1)
    selection = selected(panel, target_accuracy=0.45)
    assert predict(panel, selection, selection.kept).value == pytest.approx(selection.predicted.value)
    assert not predict(panel, selection, []).HasField("value")
    for ids in (selection.kept[::2], [*selection.kept, *selection.held]):
        prediction = predict(panel, selection, ids)
        assert prediction.count == len(ids)
        assert prediction.value == pytest.approx(accuracy(others, ids), abs=0.025)
    assert prediction.value < selection.predicted.value - 0.01
