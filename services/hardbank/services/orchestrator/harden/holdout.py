"""Measures a solver that took no part, on the input and on what was kept."""

from collections.abc import AsyncIterator, Mapping, Sequence

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.feeder import SHARD_SIZE, Feeder
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.identity import shown
from hardbank.shared.domain.statistics import rate
from hardbank.shared.errors import CallFailedError
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.agent_gate_pb2 import SCORE_ERROR, SCORE_RIGHT, SCORE_WRONG, JudgeShardResponse, Score, Shard
from hardbank.v1.findings_pb2 import HoldoutResult, Rate
from hardbank.v1.verdict_pb2 import Entry

_POINTS = {SCORE_RIGHT: 1.0, SCORE_WRONG: 0.0}


async def measure(work: Work, before: Sequence[Entry], after: Sequence[Entry]) -> HoldoutResult | None:
    """Its accuracy on both, or None when it was stopped. After a later round, only new questions cost a call."""
    entries = list({entry.question.question_id: entry for entry in (*before, *after)}.values())
    if work.campaign.holdout.predictions_id:
        entries = await _as_recorded(work, entries)
    results: dict[str, Score.ValueType] = {}

    async def shards() -> AsyncIterator[Shard]:
        for chunk in chunks(entries, SHARD_SIZE):
            yield sources.shard(work.campaign, chunk, holdout=True)

    async def collect(response: JudgeShardResponse) -> None:
        results.update(response.scores)

    work.progress.total = len(entries)
    await Feeder(work, collect).feed(shards())
    if len(results) < len(entries):
        return None
    if failed := list(results.values()).count(SCORE_ERROR):
        raise CallFailedError(f"the held-out solver's calls failed for {names.counted(failed, 'question')}")
    result = HoldoutResult(before=_accuracy(before, results), after=_accuracy(after, results))
    result.unanswered_before = len(before) - result.before.count
    result.unanswered_after = len(after) - result.after.count
    return result


async def _as_recorded(work: Work, entries: Sequence[Entry]) -> list[Entry]:
    """A recording answers by id, so it says nothing of a new or reworded question that has one of its ids."""
    inputs = [entry for entry in entries if entry.origin == pb.ORIGIN_INPUT]
    edited = {entry.question.question_id: entry.question for entry in inputs if entry.edits}
    if edited:
        async for original in sources.bank_questions(work.peers, work.campaign.harden.bank_id):
            now = edited.get(original.question_id)
            if now is not None and shown(now) == shown(original):
                del edited[original.question_id]
    return [entry for entry in inputs if entry.question.question_id not in edited]


def _accuracy(entries: Sequence[Entry], results: Mapping[str, Score.ValueType]) -> Rate:
    answered = [entry.question for entry in entries if results.get(entry.question.question_id) in _POINTS]
    scores = [_POINTS[results[question.question_id]] for question in answered]
    return rate(scores, [question.video_id or question.question_id for question in answered])
