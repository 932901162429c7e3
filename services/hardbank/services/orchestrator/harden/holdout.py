"""Measures the solvers that took no part, on the input and on what was kept."""

from collections.abc import Mapping, Sequence

from hardbank.services.orchestrator.campaign import picks, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.shared.domain.questions import key_index
from hardbank.shared.domain.statistics import rate
from hardbank.v1.findings_pb2 import HoldoutResult, Rate
from hardbank.v1.verdict_pb2 import Entry


async def measure(work: Work, before: Sequence[Entry], after: Sequence[Entry]) -> list[HoldoutResult] | None:
    """Each one's accuracy on both, or None when it was stopped. After a later round, only new questions cost a call."""
    if not (models := sources.holdouts(work.campaign)):
        return []
    entries = {entry.question.question_id: entry for entry in (*before, *after)}
    if (picked := await picks.collect(work, models, list(entries.values()), holdout=True)) is None:
        return None
    return [_result(before, after, dict(zip(entries, each, strict=True))) for each in picked]


def _result(before: Sequence[Entry], after: Sequence[Entry], picked: Mapping[str, int]) -> HoldoutResult:
    result = HoldoutResult(before=_accuracy(before, picked), after=_accuracy(after, picked))
    result.unanswered_before = len(before) - result.before.count
    result.unanswered_after = len(after) - result.after.count
    return result


def _accuracy(entries: Sequence[Entry], picked: Mapping[str, int]) -> Rate:
    answered = [each for entry in entries if picked[(each := entry.question).question_id] != picks.NO_PICK]
    scores = [float(picked[question.question_id] == key_index(question)) for question in answered]
    return rate(scores, [question.video_id or question.question_id for question in answered])
