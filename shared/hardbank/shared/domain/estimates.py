"""A whole bank's pass rate, estimated from the trials of a sample. docs/evaluation.md has the method."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from hardbank.shared.domain.statistics import Z, wilson
from hardbank.shared.domain.trials import is_right
from hardbank.v1.evaluation_pb2 import Sample
from hardbank.v1.metrics_pb2 import SampleEstimate
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_ERROR


@dataclass
class _Asked:
    """All the trials of one question."""

    first: Trial
    right: int = 0
    answered: int = 0
    failed: int = 0


def estimate(trials: Iterable[Trial], sample: Sample) -> SampleEstimate:
    """The pass rate that the same plan would have given on the whole bank.

    Errors seldom strike at random, so the interval runs from all of them being misses to all being right.
    """
    by_place: dict[int, _Asked] = {}
    for trial in trials:
        asked = by_place.setdefault(trial.sample_place, _Asked(trial))
        asked.right += is_right(trial)
        asked.answered += trial.outcome == OUTCOME_ANSWERED
        asked.failed += trial.outcome == OUTCOME_ERROR
    questions = [by_place[place] for place in sorted(by_place)]
    found = SampleEstimate(
        asked=len(questions),
        questions=sample.population,
        answered=sum(bool(each.answered) for each in questions),
        failed=sum(bool(each.failed) for each in questions),
    )
    if found.answered:
        weights = [sample.weights[each.first.sample_place] for each in questions]
        right = math.fsum(weight * each.right for weight, each in zip(weights, questions, strict=True))
        found.pass_rate = right / math.fsum(
            weight * each.answered for weight, each in zip(weights, questions, strict=True)
        )
        found.ci_low = min(_interval(questions, weights, sample, failures_right=False)[0], found.pass_rate)
        found.ci_high = max(_interval(questions, weights, sample, failures_right=True)[1], found.pass_rate)
    return found


def margin(spread: float, size: int, population: int) -> float:
    """Half the width of the interval at a pass rate of 50%, where `spread` is the variance between like questions."""
    low, high = _around(0.5, spread / size, size, size / population)
    return (high - low) / 2


def _interval(
    questions: Sequence[_Asked], weights: Sequence[float], sample: Sample, *, failures_right: bool
) -> tuple[float, float]:
    counted = [
        (each.first, weight * (each.right + each.failed * failures_right), weight * (each.answered + each.failed))
        for each, weight in zip(questions, weights, strict=True)
        if each.answered + each.failed
    ]
    total = math.fsum(tries for _, _, tries in counted)
    rate = math.fsum(right for _, right, _ in counted) / total
    shifts = [(right - rate * tries) / total for _, right, tries in counted]
    count = 1 / math.fsum((tries / total) ** 2 for _, _, tries in counted)  # Fewer where the weights differ.
    # One question was drawn from each run of like ones, so the differences between neighbours show the variance.
    steps = [(one - other) ** 2 / 2 for one, other in pairwise(shifts)]
    variance = math.fsum(steps) * len(shifts) / len(steps) if steps else 0
    clustering = _clustering([first for first, _, _ in counted], shifts, sample.videos)
    share = 1.0
    if len(questions) < sample.population:  # Where the weights differ, the doubt is in the runs that are least asked.
        share = min(len(questions) / sample.population, math.fsum(weights) / math.fsum(each**2 for each in weights))
    return _around(rate, variance * clustering, count, share)


def _clustering(trials: Sequence[Trial], shifts: Sequence[float], videos: int) -> float:
    """How much the variance grows because the questions of a video, or rotated copies, rise and fall together.

    The likeness within videos leaves doubt only about the videos that the sample has not seen.
    """
    if not (alone := math.fsum(shift**2 for shift in shifts)):
        return 1
    by_copy: dict[str, float] = defaultdict(float)
    by_video: dict[str, float] = defaultdict(float)
    for trial, shift in zip(trials, shifts, strict=True):
        by_copy[trial.unordered_hash] += shift
        by_video[trial.video_id or trial.unordered_hash] += shift
    copies, clustered = (math.fsum(shift**2 for shift in each.values()) for each in (by_copy, by_video))
    unseen = 1 - len({trial.video_id for trial in trials} - {""}) / videos if videos else 0
    return max((copies + unseen * max(clustered - copies, 0)) / alone, 1)


def _around(rate: float, variance: float, count: float, share: float) -> tuple[float, float]:
    """Wilson's interval with a continuity correction, on as many plain random questions as are as exact.

    `share` is the part of the bank that was asked.
    """
    if share >= 1:
        return rate, rate
    plain = rate * (1 - rate) / count
    # Runs in which the sample saw no exception may still hold some, so a gain over plain chance is discounted.
    variance = min(variance + (Z / count) ** 2, max(variance, plain))
    effective = (count * plain / variance if plain > 0 else count) / (1 - share)
    step = (1 - share) / (2 * count)
    return wilson(max(rate - step, 0), effective)[0], wilson(min(rate + step, 1), effective)[1]
