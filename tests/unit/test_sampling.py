"""The rule that draws a sample, and the estimate from it. The banks and solvers here are simulated, with seeds."""

import random
from collections import Counter
from statistics import mean

import pytest

from hardbank.services.orchestrator.evaluate.sampling import Candidate, carry_over, draw, spread
from hardbank.shared.domain.estimates import estimate, margin
from hardbank.v1.evaluation_pb2 import Sample
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_ERROR, OUTCOME_NO_ANSWER

OUTCOMES = {"error": OUTCOME_ERROR, "none": OUTCOME_NO_ANSWER}


def bank(sizes, prefix="q"):
    types = [f"type {number}" for number, size in enumerate(sizes) for _ in range(size)]
    return [Candidate(f"{prefix}{at}", name) for at, name in enumerate(types)]


def calibrated(questions, chances, rng, models=8):
    picks = ("".join("A" if rng.random() < chance else rng.choice("BC-") for _ in range(models)) for chance in chances)
    return [each._replace(picks=own) for each, own in zip(questions, picks, strict=True)]


def estimated(drawn, questions, result, original=lambda name: name):
    """`result` gives True, False, "error" or "none" for an id."""
    videos = {each.question_id: each.video_id for each in questions}
    trials = [
        Trial(
            sample_place=place,
            video_id=videos[name],
            unordered_hash=original(name),
            outcome=OUTCOMES.get(result(name), OUTCOME_ANSWERED),
            choice=None if result(name) in OUTCOMES else int(not result(name)),
        )
        for place, name in enumerate(drawn)
    ]
    seen = len(set(videos.values()) - {""})
    return estimate(trials, Sample(weights=drawn.values(), population=len(questions), videos=seen))


def width(found):
    return found.ci_high - found.ci_low


@pytest.mark.parametrize(
    ("sizes", "size", "counts"),
    [
        ([600, 300, 100], 20, [12, 6, 2]),
        ([990, 5, 5], 20, [18, 1, 1]),
        ([500, *[5] * 100], 20, [10]),  # A hundred tiny types share the other ten.
        ([10] * 30, 7, []),
        ([3, 2], 1, []),
        ([3, 2], 4, [2, 2]),
        ([3, 2], 5, [3, 2]),
        ([3, 2], 9, [3, 2]),
    ],
)
@pytest.mark.parametrize("with_picks", [False, True])
def test_task_types_get_their_share_and_the_weights_add_up_to_the_bank(sizes, size, counts, with_picks):
    questions, rng = bank(sizes), random.Random(0)
    if with_picks:
        questions = calibrated(questions, [rng.random() for _ in questions], rng)

    drawn = draw(questions, size)

    found = Counter(each.task_type for each in questions if each.question_id in drawn)
    assert [found[f"type {number}"] for number in range(len(counts))] == counts
    assert (len(drawn), sum(drawn.values())) == (min(size, sum(sizes)), sum(sizes))
    assert list(draw(rng.sample(questions, len(questions)), size).items()) == list(drawn.items())


@pytest.mark.parametrize("picks", [["A"], ["--"], ["AB", ""], ["AAA"], ["BB", "AA", "-C"]])
def test_a_calibration_that_tells_little_still_gives_a_whole_sample(picks):
    questions = [each._replace(picks=picks[at % len(picks)]) for at, each in enumerate(bank([50]))]

    assert len(draw(questions, 10)) == 10
    assert 0 <= spread(questions) <= 0.5


def test_balancing_leaves_an_odd_question_its_even_chance():
    picks = ["AAAB"] * 13 + ["BAAA", "AABA", "ABAA"]

    def takes_the_odd_one(number):
        questions = [each._replace(picks=own) for each, own in zip(bank([16], f"{number}/"), picks, strict=True)]
        return f"{number}/13" in draw(questions, 2)

    assert mean(map(takes_the_odd_one, range(600))) == pytest.approx(2 / 16, abs=0.035)


def test_a_calibration_narrows_the_error_and_the_interval_as_forecast():
    rng, errors, widths, forecasts = random.Random(1), {False: [], True: []}, [], []
    for number in range(60):
        questions = bank([400, 400], f"{number}/")
        chances = [rng.betavariate(0.3, 0.3) for _ in questions]
        right = {each.question_id: rng.random() < chance for each, chance in zip(questions, chances, strict=True)}
        for known in (questions, calibrated(questions, chances, rng)):
            found = estimated(draw(known, 80), questions, right.get)
            errors[known is not questions].append(abs(found.pass_rate - mean(right.values())))
        widths.append(width(found))
        forecasts.append(2 * margin(spread(known), 80, 800))

    assert mean(errors[True]) < 0.8 * mean(errors[False])
    assert mean(widths) == pytest.approx(mean(forecasts), rel=0.1)
    assert mean(widths) < 0.85 * 2 * margin(0.25, 80, 800)


@pytest.mark.parametrize(
    ("sizes", "size", "chance", "per_video"),
    [
        ([300, 200], 50, lambda at, luck: 0.5, 0),
        ([300, 200], 50, lambda at, luck: 0.995, 0),
        ([300, 200], 50, lambda at, luck: 0.97 if at < 300 else 0, 0),
        ([300, 200], 5, lambda at, luck: 0.9 if at < 300 else 0.1, 0),
        ([300, 200], 450, lambda at, luck: 0.5, 0),
        ([5] * 100, 20, lambda at, luck: at // 5 % 2, 0),
        ([500], 50, lambda at, luck: luck[at // 10], 10),
    ],
)
def test_the_interval_holds_the_whole_banks_pass_rate(sizes, size, chance, per_video):
    rng, held, errors = random.Random(2), [], []
    for number in range(150):
        questions, luck = bank(sizes, f"{number}/"), [rng.random() < 0.5 for _ in range(50)]
        if per_video:
            questions = [each._replace(video_id=f"v{at // per_video}") for at, each in enumerate(questions)]
        right = {each.question_id: rng.random() < chance(at, luck) for at, each in enumerate(questions)}
        found, truth = estimated(draw(questions, size), questions, right.get), sum(right.values()) / len(right)
        held.append(found.ci_low <= truth <= found.ci_high)
        errors.append(found.pass_rate - truth)

    assert mean(held) >= 0.94
    assert abs(mean(errors)) < 0.15 / size**0.5


@pytest.mark.parametrize(
    ("size", "result", "figures"),
    [
        (100, lambda at: True, (1, 0.96, 1)),
        (100, lambda at: False, (0, 0, 0.04)),
        (1, lambda at: True, (1, 0.05, 1)),
        (1000, lambda at: at < 250, (0.25, 0.25, 0.25)),
        (1000, lambda at: at < 250 if at < 500 else "none", (0.5, 0.5, 0.5)),
        (1000, lambda at: at < 250 if at < 500 else "error", (0.5, 0.25, 0.75)),
        (100, lambda at: True if at < 500 else "error", (1, 0.46, 1)),
    ],
)
def test_certainty_errors_and_missing_answers(size, result, figures):
    questions = bank([500, 500])

    found = estimated(draw(questions, size), questions, lambda name: result(int(name[1:])))

    assert (found.pass_rate, found.ci_low, found.ci_high) == pytest.approx(figures, abs=0.01 * (size < 1000))
    assert (found.asked, found.questions) == (size, 1000)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_no_answer_at_all_gives_no_estimate(outcome):
    found = estimated(draw(bank([20]), 5), bank([20]), lambda name: outcome)

    assert (found.asked, found.answered) == (5, 0)
    assert not any(map(found.HasField, ("pass_rate", "ci_low", "ci_high")))


def test_questions_that_rise_and_fall_together_widen_the_interval():
    plain = bank([1000] * 4)
    drawn = {f"q{at + 1000 * copy}": 40 for copy in range(4) for at in range(25)}
    in_videos = [each._replace(video_id=f"v{at % 1000}") for at, each in enumerate(plain)]

    def result(name):
        return int(name[1:]) % 4 < 2

    alone = width(estimated(drawn, plain, result))
    assert width(estimated(drawn, in_videos, result)) > 1.6 * alone
    assert width(estimated(drawn, plain, result, original=lambda name: str(int(name[1:]) % 1000))) > 1.6 * alone


@pytest.mark.parametrize(
    ("gone", "new", "least_kept"),
    [(0, 0, 100), (0, 5, 99), (10, 0, 96), (10, 10, 96), (0, 1000, 50), (1000, 500, 0), (950, 0, 1)],
)
def test_a_changed_bank_keeps_what_it_can_of_its_sample(gone, new, least_kept):
    before = bank([500, 500])
    after, earlier = before[gone:] + bank([new], "new"), draw(before, 100)

    drawn = carry_over(earlier, {each.question_id for each in before}, after, 100)

    assert len(drawn) == min(100, len(after)) and drawn.keys() <= {each.question_id for each in after}
    assert len(drawn.keys() & earlier.keys()) >= least_kept
    assert sum(drawn.values()) == pytest.approx(len(after))
    assert sum(weight for name, weight in drawn.items() if "new" in name) == pytest.approx(new, abs=len(after) / 100)


def test_a_bank_that_gains_a_few_questions_each_week_has_them_sampled_in_the_end():
    questions = bank([1000])
    drawn = draw(questions, 50)
    for week in range(125):
        earlier_bank, questions = {each.question_id for each in questions}, questions + bank([8], f"new{week}/")
        drawn = carry_over(drawn, earlier_bank, questions, 50)

    assert estimated(drawn, questions, lambda name: "new" in name).pass_rate == pytest.approx(0.5, abs=0.15)
