"""Paired statistics: the change on the questions that two campaigns share. docs/statistics.md has the method.

The few distributions that it needs are computed here, since SciPy would add a second to start-up.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hardbank.shared.domain.statistics import standard_error
from hardbank.shared.domain.trials import is_right
from hardbank.v1.analysis_pb2 import TREND_IMPROVING, TREND_REGRESSING, TREND_STABLE, TREND_UNSPECIFIED, Trend
from hardbank.v1.metrics_pb2 import Change, DistinctQuestions, Paired
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED

_LEVEL = 0.05
# For a scenario when nothing changed overall. With the overall test, any false claim then has a chance of 5.5%.
_LONE_LEVEL = 0.005
_TINY = 1e-300
_MAX_TERMS = 10_000
_MANY_DEGREES = 200  # From here on, the normal test's level is under 5.15% where it should be 5%.
_POWER_Z = 0.8416  # Four times in five.
_LEAST_SHARE_PAIRED = 0.1
_ENOUGH_PAIRED = 100  # Of a bank of any size.


@dataclass(slots=True)
class Asked:
    """All the trials of one question, in one campaign or in several that are pooled."""

    first: Trial
    scenarios: set[str] = field(default_factory=set)
    attempts: int = 0
    answered: int = 0
    right: int = 0


Answers = Mapping[str, Asked]
Score = Callable[[Asked], float | None]


class _Pair(NamedTuple):
    question_id: str
    video_id: str
    original_id: str  # The first of its rotated copies.
    change: float


def pass_rate(asked: Asked) -> float | None:
    return asked.right / asked.answered if asked.answered else None


def availability(asked: Asked) -> float:
    return asked.answered / asked.attempts


def right_of_attempts(asked: Asked) -> float:
    return asked.right / asked.attempts


def pair(baseline: Iterable[Trial], current: Iterable[Trial]) -> Paired:
    return pair_answers(by_question(baseline), by_question(current))


def pair_answers(before: Answers, after: Answers, score: Score = pass_rate, *, pooled: bool = False) -> Paired:
    """`pooled` says that a side is several campaigns. Gains and losses then differ in size, and are not counted."""
    paired = Paired(added=len(after.keys() - before.keys()), removed=len(before.keys() - after.keys()))
    pairs, paired.edited, paired.unanswered = _pairs(before, after, score)
    groups: dict[str, list[_Pair]] = {name: [] for asked in after.values() for name in asked.scenarios}
    for each in pairs:
        for name in after[each.question_id].scenarios:
            groups[name].append(each)
    paired.gained_ids.extend(each.question_id for each in pairs if each.change > 0)
    paired.lost_ids.extend(each.question_id for each in pairs if each.change < 0)
    paired.overall.CopyFrom(_change(pairs, pooled))
    for name, group in groups.items():
        paired.scenarios[name].CopyFrom(paired.overall if len(group) == len(pairs) else _change(group, pooled))
    _judge(paired)
    return paired


def overall_change(before: Answers, after: Answers, score: Score = pass_rate, *, pooled: bool = False) -> Change:
    """The `overall` of `pair_answers`, without the cost of the scenarios."""
    _judge(paired := Paired(overall=_change(_pairs(before, after, score)[0], pooled)))
    return paired.overall


def pool(campaigns: Iterable[Answers], like: Answers) -> Answers:
    """Adds up several campaigns' trials of the questions that are unchanged in `like`."""
    pooled: dict[str, Asked] = {}
    for answers in campaigns:
        for question_id, asked in answers.items():
            if (now := like.get(question_id)) is None or is_edited(asked.first, now.first):
                continue
            if (total := pooled.get(question_id)) is None:
                total = pooled[question_id] = Asked(now.first, now.scenarios)
            total.attempts += asked.attempts
            total.answered += asked.answered
            total.right += asked.right
    return pooled


def detectable_drop(change: Change) -> float | None:
    """The drop that would be significant four times in five, with this much noise. None if no drop would be."""
    if not change.HasField("ci_low"):
        return None
    questions, needed = change.distinct.n or change.n, student_critical(_LEVEL, math.inf) + _POWER_Z
    error = max(change.ci_high - change.delta, change.delta - change.ci_low) / (needed - _POWER_Z)
    # A drop of d adds about d / questions to the variance. That of the change which was seen is taken out first.
    noise = max(error**2 - abs(change.delta) * (1 - abs(change.delta)) / questions, 0)
    half = needed**2 / questions / 2
    drop = half + math.sqrt(half**2 + needed**2 * noise)
    return drop if drop <= 1 else None


def is_enough(pairs: int, questions: int) -> bool:
    """Whether this many pairs can stand for that many questions."""
    return pairs >= max(min(_LEAST_SHARE_PAIRED * questions, _ENOUGH_PAIRED), 1)


def measured_trend(paired: Paired) -> Trend.ValueType:
    """A few pairs can show a change, but not that there is none."""
    change = paired.overall
    if not change.significant:
        in_smaller = change.n + paired.edited + paired.unanswered + min(paired.added, paired.removed)
        return TREND_STABLE if is_enough(change.n, in_smaller) else TREND_UNSPECIFIED
    return TREND_IMPROVING if change.delta > 0 else TREND_REGRESSING


def contradicts(change: Change, trend: Trend.ValueType) -> bool:
    """A trend that points the way of an insignificant change is unproven, but not contradicted."""
    if not change.n:
        return False
    claims = {TREND_IMPROVING: change.delta > 0, TREND_REGRESSING: change.delta < 0}
    return not claims.get(trend, not change.significant)


def by_question(trials: Iterable[Trial]) -> Answers:
    questions: dict[str, Asked] = {}
    for trial in trials:
        asked = questions.setdefault(trial.question_id, Asked(trial))
        asked.scenarios.add(trial.scenario)
        asked.attempts += 1
        asked.answered += trial.outcome == OUTCOME_ANSWERED
        asked.right += is_right(trial)
    return questions


def _pairs(before: Answers, after: Answers, score: Score) -> tuple[list[_Pair], int, int]:
    """Also counts the questions that are left out as edited, and as unanswered."""
    pairs, edited, unanswered, originals = [], 0, 0, _originals(after)
    for question_id in sorted(before.keys() & after.keys()):
        old, new = before[question_id], after[question_id]
        if is_edited(old.first, new.first):
            edited += 1
        elif (was := score(old)) is None or (now := score(new)) is None:
            unanswered += 1
        else:
            pairs.append(_Pair(question_id, new.first.video_id, originals.get(question_id, question_id), now - was))
    return pairs, edited, unanswered


def _originals(answers: Answers) -> dict[str, str]:
    """The first of each question's rotated copies.

    Questions that are alike even in their order are no copies: the agent may have another picture for each id.
    """
    seen: Counter[str] = Counter()
    firsts: dict[tuple[str, int], str] = {}
    originals = {}
    for question_id in sorted(answers):
        if (trial := answers[question_id].first).unordered_hash:
            seen[trial.content_hash] += 1
            originals[question_id] = firsts.setdefault((trial.unordered_hash, seen[trial.content_hash]), question_id)
    return originals


def is_edited(old: Trial, new: Trial) -> bool:
    """An agent that brings its own material has none here, and can still be compared with one that was given some."""
    other_material = bool(old.material_id and new.material_id) and old.material_id != new.material_id
    return old.content_hash != new.content_hash or other_material


def _change(pairs: Sequence[_Pair], pooled: bool) -> Change:
    if not pairs:
        return Change()
    clusters = _clusters(pairs)
    sizes = Counter(clusters).values()
    change = Change(
        n=len(pairs),
        clusters=len(sizes),
        delta=math.fsum(each.change for each in pairs) / len(pairs),
        gained=sum(each.change > 0 for each in pairs),
        lost=sum(each.change < 0 for each in pairs),
    )
    if (distinct := _distinct(pairs)).n < change.n:
        change.distinct.CopyFrom(distinct)
    # Pooled, the counts give only a floor: the p of all the questions that moved having moved one way.
    counts = (0, distinct.gained + distinct.lost) if pooled else (distinct.gained, distinct.lost)
    change.p_value = change.adjusted_p_value = mcnemar_p(*counts)
    if len(sizes) > 1:
        error, freedom = standard_error([each.change for each in pairs], clusters, jackknife=True), _freedom(sizes)
        margin = error * student_critical(_LEVEL, freedom)
        change.ci_low, change.ci_high = max(change.delta - margin, -1), min(change.delta + margin, 1)
        clustered_p = student_p(change.delta / error, freedom) if error else float(not change.delta)
        change.adjusted_p_value = max(change.p_value, clustered_p)
    if pooled:
        change.p_value = change.adjusted_p_value
    return change


def _distinct(pairs: Sequence[_Pair]) -> DistinctQuestions:
    sums: dict[str, float] = defaultdict(float)
    for each in pairs:
        sums[each.original_id] += each.change
    moved = [total for total in sums.values() if abs(total) > 1e-9]
    gained = sum(total > 0 for total in moved)
    return DistinctQuestions(n=len(sums), gained=gained, lost=len(moved) - gained)


def _clusters(pairs: Sequence[_Pair]) -> list[tuple[str, str]]:
    """Each pair's cluster: its video. With only one video there is no spread to measure, so questions stand alone."""
    one_video = len({each.video_id for each in pairs}) == 1
    return [(each.video_id, each.original_id if one_video or not each.video_id else "") for each in pairs]


def _freedom(sizes: Collection[int]) -> float:
    """The degrees of freedom of the standard error, if each video's questions moved as one."""
    effective_clusters = sum(size**2 for size in sizes) ** 2 / sum(size**4 for size in sizes)
    return max(effective_clusters - 1, 1)


def _judge(paired: Paired) -> None:
    overall = paired.overall
    overall.significant = bool(overall.n) and overall.adjusted_p_value < _LEVEL
    tested = {name: change.adjusted_p_value for name, change in paired.scenarios.items() if change.n}
    for name, adjusted in holm(tested).items():
        change = paired.scenarios[name]
        change.adjusted_p_value = adjusted
        change.significant = adjusted < (_LEVEL if overall.significant else _LONE_LEVEL)
    paired.regression = any(each.significant and each.delta < 0 for each in (overall, *paired.scenarios.values()))


def mcnemar_p(gained: int, lost: int) -> float:
    """Exact and two-sided: how often a fair coin splits this unevenly."""
    fewer, more = sorted((gained, lost))
    return min(1.0, 2 * _incomplete_beta(more, fewer + 1, 0.5)) if more else 1.0


def student_p(t: float, freedom: float) -> float:
    """Two-sided. With many degrees of freedom it is the normal test, as published intervals are."""
    if freedom > _MANY_DEGREES:
        return math.erfc(abs(t) / math.sqrt(2))
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t))


@lru_cache(1024)
def student_critical(level: float, freedom: float) -> float:
    """The t whose two-sided p is `level`."""
    low, high = 0.0, 1e3
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if student_p(middle, freedom) > level else (low, middle)
    return high


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    adjusted, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        adjusted[name] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[name]))
    return adjusted


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Regularised, by its continued fraction, evaluated with Lentz's method."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)  # The fraction converges quickly only on one side.
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)) / a
    fraction, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _MAX_TERMS):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        coefficient = top * x / ((a + term - 1) * (a + term))
        lower = 1 / ((1 + coefficient * lower) or _TINY)
        upper = (1 + coefficient / upper) or _TINY
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return front / fraction
