"""Puts questions to several models once each, and gives what they picked. No verdict is stored."""

import asyncio
from array import array
from collections.abc import AsyncIterator, Mapping, Sequence

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.campaign.causes import most_common
from hardbank.services.orchestrator.campaign.feeder import SHARD_SIZE, Feeder
from hardbank.services.orchestrator.campaign.work import StageDeferredError, Work
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.campaigns import spec_of
from hardbank.shared.domain.identity import shown
from hardbank.shared.domain.recordings import replay
from hardbank.shared.errors import CallFailedError
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.predictions import fetch_predictions
from hardbank.v1.agent_gate_pb2 import SCORE_ERROR, JudgeShardResponse, Participant, Shard
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, Entry, Prediction
from hardbank.v1.verdict_store_pb2 import ListAttemptsRequest

NO_PICK = -1
Picks = Sequence[int]  # One model's 0-based option for each question, or NO_PICK.
_FAILURES_READ = 100


async def collect(
    work: Work, models: Sequence[Participant], entries: Sequence[Entry], *, holdout: bool = False
) -> list[Picks] | None:
    """Each model's picks, or None when it was stopped. A stored attempt costs no call.

    Raises CallFailedError if any call failed, but only after every model has been asked.
    """
    work.progress.done, work.progress.total = 0, len(models) * len(entries)
    recordings = _Recordings(work, entries)
    picks: list[Picks] = []
    failures: list[str] = []
    deferred = False  # All the models' batches go out before any is waited for.
    # One held-out recording is cheap enough to replay question by question, which puts it in the audit trail.
    in_bulk = len(models) > 1 or not holdout
    for model in models:
        if work.stopping.is_set():
            return None
        if model.info.predictions_id and in_bulk:
            picks.append(await recordings.picks(model.info.predictions_id))
            work.progress.done += len(entries)
        else:
            asked = (
                [entries[row] for row in (await recordings.rows()).values()] if model.info.predictions_id else entries
            )
            try:
                answers = await _ask(work, model, asked, holdout=holdout)
            except StageDeferredError:
                deferred = True
                continue
            if len(answers.scores) < len(asked):
                return None
            if failed := [name for name, score in answers.scores.items() if score == SCORE_ERROR]:
                failures.append(await _describe_failures(work, model, failed, holdout=holdout))
            picks.append(array("b", (answers.picks.get(entry.question.question_id, NO_PICK) for entry in entries)))
    if deferred:
        raise StageDeferredError
    if failures:
        raise CallFailedError(" Also, ".join(failures[:3]))
    return picks


async def _ask(work: Work, model: Participant, entries: Sequence[Entry], *, holdout: bool) -> JudgeShardResponse:
    failed = work.failed[model.info.fingerprint]
    answers = JudgeShardResponse(scores=dict.fromkeys(failed, SCORE_ERROR))
    entries = [entry for entry in entries if entry.question.question_id not in failed]

    async def shards() -> AsyncIterator[Shard]:
        for chunk in chunks(sources.grouped(entries), SHARD_SIZE):
            yield sources.one_try_shard(work.campaign, model, chunk, holdout=holdout)

    async def gather(response: JudgeShardResponse) -> None:
        answers.MergeFrom(response)
        failed.update(name for name, score in response.scores.items() if score == SCORE_ERROR)

    await Feeder(work, gather).feed(shards())
    return answers


async def _describe_failures(work: Work, model: Participant, question_ids: Sequence[str], *, holdout: bool) -> str:
    causes = []
    for question_id in sorted(question_ids)[:: -(-len(question_ids) // _FAILURES_READ)]:
        request = ListAttemptsRequest(campaign_id=work.campaign.campaign_id, question_id=question_id)
        listing = pages(work.peers.verdict_store.ListAttempts, request)
        attempts = [each async for page in listing for each in page.attempts]
        causes += [each.detail for each in attempts if each.solver_fingerprint == model.info.fingerprint][-1:]
    whose = "the held-out solver's calls" if holdout else "calls"
    return (
        f"{whose} failed for {names.counted(len(question_ids), 'question')} ({model.info.name}).{most_common(causes)}"
    )


class _Recordings:
    """Reads recorded answers in bulk. They are their own record, so no attempt is stored for them."""

    def __init__(self, work: Work, entries: Sequence[Entry]) -> None:
        self._work = work
        self._entries = entries
        self._rows: Mapping[str, int] | None = None
        self._read: dict[bytes, int] = {}  # Short predictions, which most models share.

    async def rows(self) -> Mapping[str, int]:
        """By question id, the places of the entries that a recording can answer."""
        if self._rows is None:
            self._rows = await self._rows_as_recorded()
        return self._rows

    async def picks(self, predictions_id: str) -> Picks:
        rows = await self.rows()
        predictions = await fetch_predictions(self._work.peers, predictions_id, list(rows))
        return await asyncio.to_thread(self._replay, predictions, rows)  # Raw replies take long to read.

    def _replay(self, predictions: Sequence[Prediction], rows: Mapping[str, int]) -> Picks:
        picks = array("b", [NO_PICK]) * len(self._entries)
        for prediction in predictions:
            row, key = rows[prediction.question_id], prediction.SerializeToString()
            if (pick := self._read.get(key)) is None:
                choice = replay(prediction, self._entries[row].question.options).choice
                pick = NO_PICK if choice is None else choice
                if len(prediction.text) <= 2:
                    self._read[key] = pick
            picks[row] = pick
        return picks

    async def _rows_as_recorded(self) -> dict[str, int]:
        """A recording answers by id, so it says nothing of a new or reworded question that has one of its ids."""
        entries = self._entries
        rows = {entry.question.question_id: row for row, entry in enumerate(entries) if entry.origin == ORIGIN_INPUT}
        if edited := {question_id for question_id, row in rows.items() if entries[row].edits}:
            async for original in sources.bank_questions(self._work.peers, spec_of(self._work.campaign).bank_id):
                question_id = original.question_id
                if question_id in edited and shown(entries[rows[question_id]].question) != shown(original):
                    del rows[question_id]
        return rows
