"""Telling predictions that do not fit a bank from those of a weak model. The models are simulated."""

import random

import pytest

from hardbank.clients.formats.predictions.fit import require_fit, require_fit_all
from hardbank.shared.domain.questions import LETTERS, key_index
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Prediction


def bank(ids=range(400), size=4, seed=0):
    keys = random.Random(seed)
    options = [f"choice {letter * 3}" for letter in LETTERS[:size]]
    return [Question(question_id=str(name), options=options, answer=keys.choice(LETTERS[:size])) for name in ids]


def letter(pick):
    return {"text": LETTERS[pick]}


def model(questions, skill=0.6, written=letter, named=str, seed=1):
    draw = random.Random(f"model {seed}")
    picks = [key_index(each) if draw.random() < skill else draw.randrange(len(each.options)) for each in questions]
    return [
        Prediction(question_id=named(each.question_id), **written(pick))
        for each, pick in zip(questions, picks, strict=True)
    ]


BANK = bank()
ILL_FITTING = {
    "few of its ids are the bank's. They are likely for another bank": model(bank(range(380, 800))),
    "less than a tenth of the bank": model(BANK[:30]),
    "400 of its 400 answers are empty": model(BANK, written=lambda _: {}),
    "name an option that the question does not have": model(bank(size=10)),
    "100% of its answers name no single option": model(BANK, written=lambda _: {"text": "algebra"}),
    "holds scores": model(BANK, written=lambda pick: {"index": pick % 2}),
    "as a guess would, and the ids are only numbers": model(bank(range(900), seed=5)),
    "numbered from another start": model(BANK, named=lambda name: str(int(name) + 1)),
}


@pytest.mark.parametrize("cause", ILL_FITTING)
def test_ill_fitting_predictions_are_refused_with_their_cause_or_warned_of(cause):
    warnings = []
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        require_fit_all({"good": model(BANK), "bad": ILL_FITTING[cause]}, BANK, warnings.append)
    assert str(refusal.value).startswith("bad: ")
    require_fit("bad", ILL_FITTING[cause], BANK, warnings.append, warn_only=True)
    assert warnings == [f"{refusal.value}."]


@pytest.mark.parametrize(
    "written",
    [
        lambda pick: {"index": pick + 1},
        lambda pick: {"numeral": str(pick + 1)},
        lambda pick: {"index": min(pick + 1, 3)},
    ],
)
def test_numbers_that_count_from_one_are_always_refused_with_the_flag(written):
    with pytest.raises(InvalidInputError, match=r"none of the 400 is 0.*add --prediction-format index1;"):
        require_fit("m", model(BANK, written=written), BANK, print, warn_only=True)
    with pytest.raises(InvalidInputError, match="add --prediction-format 'Yi Chat=index1';"):
        require_fit_all({"good": model(BANK), "Yi Chat": model(BANK, written=written)}, BANK, print)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        (lambda name: f"Q-{name[1:]:0>4}", "case, punctuation or leading zeros"),
        (lambda name: f"test_{name}", "a prefix"),
        (lambda name: str(int(name[1:]) // 7), "row numbers"),
        (lambda name: f"{name}x", "another bank"),
    ],
)
def test_predictions_that_match_nothing_are_always_refused_with_both_sides_ids(named, cause):
    questions = bank(f"q{number * 7}" for number in range(50))
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        require_fit("m", model(questions, named=named), questions, print, warn_only=True)
    assert all(part in str(refusal.value) for part in ("50 ids", f'"{named("q7")}"', '"q7"', "bank's 50"))


def test_a_bank_with_fewer_options_shows_though_its_ids_are_the_same():
    with pytest.raises(InvalidInputError, match="only ever picks among the first 4"):
        require_fit("m", model(BANK), bank(size=10, seed=5), print)


def test_models_that_agree_on_other_keys_are_refused_and_models_that_guess_are_not():
    other = bank(seed=5)
    with pytest.raises(InvalidInputError, match="agree with each other"):
        require_fit_all({f"m{at}": model(other, seed=at) for at in range(3)}, BANK, print)
    warnings = []
    require_fit_all({f"m{at}": model(BANK, skill=0, seed=at) for at in range(3)}, BANK, warnings.append)
    assert [warning.partition(":")[0] for warning in warnings] == ["No better than a guess"]


@pytest.mark.parametrize(
    ("predictions", "questions", "warned"),
    [
        (model(BANK), BANK, ""),
        (model(BANK, written=lambda pick: {"index": pick}), BANK, ""),
        (model(BANK, written=lambda pick: {"text": f"The answer is ({LETTERS[pick]})."}), BANK, ""),
        (model(BANK), BANK[:20], ""),
        (model(BANK[:100]), BANK, "Of the bank's 400 questions, m answers 100."),
        (model(BANK, written=lambda pick: {"text": "ABCZ"[pick]}), BANK, "m answers"),
        (model(BANK, written=lambda pick: {"index": pick or -1}), BANK, "m answers"),
        (model(BANK, skill=0), BANK[::3], "No better than a guess: m"),
        (model(BANK, written=lambda _: {"index": 1}), BANK, "No better than a guess: m"),
        (model(BANK, skill=1), BANK, "Every answer is the key: m"),
    ],
)
def test_a_weak_or_partial_model_fits(predictions, questions, warned):
    warnings = []
    require_fit("m", predictions, questions, warnings.append)
    assert len(warnings) == bool(warned)
    assert warned in "".join(warnings)


def test_hundreds_of_partial_models_get_one_warning():
    warnings, predictions = [], model(BANK)
    require_fit_all({f"m{at}": predictions[at:] for at in range(200)}, BANK, warnings.append)
    assert len(warnings) == 1
    assert "199 of 200 models leave some unanswered: m199 answers 201" in warnings[0]


@pytest.mark.parametrize("written", [letter, lambda pick: {"index": pick}, lambda pick: {"numeral": str(pick)}])
@pytest.mark.parametrize("size", [2, 4])
def test_a_small_leaderboard_with_guessers_and_models_of_one_letter_fits(written, size):
    for count in range(20, 61):
        questions = bank(range(count), size, seed=count)
        board = {f"skill {each}": model(questions, each, written, seed=each) for each in (0.9, 0.5, 0)}
        for pick in (0, 1, size - 1):
            board[f"always {pick}"] = [Prediction(question_id=each.question_id, **written(pick)) for each in questions]
        warnings = []
        require_fit_all(board, questions, warnings.append)
        assert [each for each in warnings if not each.startswith("Every answer is the key")] == []
