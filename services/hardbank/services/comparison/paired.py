"""Paired statistics: the change on the questions that two campaigns share. docs/statistics.md has the method."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hardbank.services.comparison.distributions import holm, mcnemar_p, student_critical, student_p
from hardbank.shared.domain.statistics import standard_error
from hardbank.shared.domain.trials import is_right
from hardbank.v1.analysis_pb2 import TREND_IMPROVING, TREND_REGRESSING, TREND_STABLE, TREND_UNSPECIFIED, Trend
from hardbank.v1.metrics_pb2 import Change, Paired
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED

_LEVEL = 0.05
# For a scenario when nothing changed overall. With the overall test, any false claim then has a chance of 5.5%.
_LONE_LEVEL = 0.005


@dataclass
class _Asked:
    """All of one campaign's trials of one question."""

    first: Trial
    scenarios: set[str] = field(default_factory=set)
    answered: int = 0
    right: int = 0


class _Pair(NamedTuple):
    question_id: str
    video_id: str
    change: float


def pair(baseline: Iterable[Trial], current: Iterable[Trial]) -> Paired:
    before, after = _by_question(baseline), _by_question(current)
    paired = Paired(added=len(after.keys() - before.keys()), removed=len(before.keys() - after.keys()))
    pairs: list[_Pair] = []
    groups: dict[str, list[_Pair]] = {name: [] for asked in after.values() for name in asked.scenarios}
    for question_id in sorted(before.keys() & after.keys()):
        old, new = before[question_id], after[question_id]
        if _edited(old.first, new.first):
            paired.edited += 1
        elif not (old.answered and new.answered):
            paired.unanswered += 1
        else:
            pairs.append(_Pair(question_id, new.first.video_id, new.right / new.answered - old.right / old.answered))
            for name in new.scenarios:
                groups[name].append(pairs[-1])
    paired.gained_ids.extend(each.question_id for each in pairs if each.change > 0)
    paired.lost_ids.extend(each.question_id for each in pairs if each.change < 0)
    paired.overall.CopyFrom(_change(pairs))
    for name, group in groups.items():
        paired.scenarios[name].CopyFrom(_change(group))
    _judge(paired)
    return paired


def measured_trend(change: Change) -> Trend.ValueType:
    if not change.significant:
        return TREND_STABLE if change.n else TREND_UNSPECIFIED
    return TREND_IMPROVING if change.delta > 0 else TREND_REGRESSING


def contradicts(change: Change, trend: Trend.ValueType) -> bool:
    """A trend that points the way of an insignificant change is unproven, but not contradicted."""
    if not change.n:
        return False
    claims = {TREND_IMPROVING: change.delta > 0, TREND_REGRESSING: change.delta < 0}
    return not claims.get(trend, not change.significant)


def _by_question(trials: Iterable[Trial]) -> dict[str, _Asked]:
    questions: dict[str, _Asked] = {}
    for trial in trials:
        asked = questions.setdefault(trial.question_id, _Asked(trial))
        asked.scenarios.add(trial.scenario)
        asked.answered += trial.outcome == OUTCOME_ANSWERED
        asked.right += is_right(trial)
    return questions


def _edited(old: Trial, new: Trial) -> bool:
    """An agent that brings its own material has none here, and can still be compared with one that was given some."""
    other_material = bool(old.material_id and new.material_id) and old.material_id != new.material_id
    return old.content_hash != new.content_hash or other_material


def _change(pairs: Sequence[_Pair]) -> Change:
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
    change.p_value = change.adjusted_p_value = mcnemar_p(change.gained, change.lost)
    if len(sizes) > 1:
        error, freedom = standard_error([each.change for each in pairs], clusters, jackknife=True), _freedom(sizes)
        margin = error * student_critical(_LEVEL, freedom)
        change.ci_low, change.ci_high = max(change.delta - margin, -1), min(change.delta + margin, 1)
        clustered_p = student_p(change.delta / error, freedom) if error else float(not change.delta)
        change.adjusted_p_value = max(change.p_value, clustered_p)
    return change


def _clusters(pairs: Sequence[_Pair]) -> list[tuple[str, str]]:
    """Each pair's cluster: its video. With only one video there is no spread to measure, so questions stand alone."""
    one_video = len({each.video_id for each in pairs}) == 1
    return [(each.video_id, each.question_id if one_video or not each.video_id else "") for each in pairs]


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
