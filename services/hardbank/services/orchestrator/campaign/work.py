"""What a stage is given to work with."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from hardbank.services.orchestrator.campaign import shard_stream
from hardbank.services.orchestrator.campaign.shard_stream import Verdicts
from hardbank.services.orchestrator.harden import reviews
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.audit import Audit, Note
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.agent_gate_pb2 import Shard
from hardbank.v1.campaign_pb2 import Campaign, Progress
from hardbank.v1.decision_pb2 import (
    DECISION_KIND_CRITIQUE,
    DECISION_KIND_GATE,
    DECISION_KIND_ROUTE,
    DECISION_STATUS_HUMAN_REVIEW,
    Decision,
)
from hardbank.v1.verdict_pb2 import ORIGIN_GENERATED, VERDICT_KIND_PENDING_REVIEW, VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import AddEntriesRequest

T = TypeVar("T")
Judge = Callable[["Work", Shard], AsyncGenerator[Verdicts, None]]


def judge_here(work: "Work", shard: Shard) -> AsyncGenerator[Verdicts, None]:
    return shard_stream.judge(work.peers, shard, work.stopping)


@dataclass
class Work:
    """A stage can run again after a crash, so all that it stores is safe to repeat."""

    campaign: Campaign
    peers: Peers
    audit: Audit
    note: Note
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    progress: Progress = field(default_factory=Progress)
    judge: Judge = field(default=judge_here)

    async def side_by_side(self, calls: Sequence[Callable[[], Awaitable[T]]]) -> list[T | None]:
        """Makes the calls within the concurrency limit. After a stop or a failure, those not begun give None.

        A failure is raised only when the calls in flight have ended, since they are being paid for.
        """
        slots = asyncio.Semaphore(self.campaign.limits.concurrency)
        failures: list[Exception] = []

        async def in_turn(call: Callable[[], Awaitable[T]]) -> T | None:
            async with slots:
                try:
                    return None if failures or self.stopping.is_set() else await call()
                except Exception as error:
                    failures.append(error)
                    return None

        results = await asyncio.gather(*map(in_turn, calls))
        if failures:
            raise failures[0]
        return results

    async def add_entries(self, entries: Sequence[Entry]) -> None:
        for chunk in chunks(entries, 500):
            trail: list[Decision] = []
            for entry in chunk:
                self._explain(entry, trail)
            request = AddEntriesRequest(campaign_id=self.campaign.campaign_id, entries=chunk, decisions=trail)
            await self.peers.verdict_store.AddEntries(request)
            if self.campaign.HasField("harden"):  # Before the gates, so that a rejected question costs no call.
                await reviews.apply_decisions(self, chunk)

    def _explain(self, entry: Entry, trail: list[Decision]) -> None:
        question, verdict = entry.question, entry.verdict
        goes_on = verdict.kind == VERDICT_KIND_UNDECIDED
        if entry.HasField("critique"):
            self._explain_critique(entry, trail)
        kind = DECISION_KIND_ROUTE if goes_on else DECISION_KIND_GATE
        with (
            about(Subject(self.campaign.campaign_id, entry.round, question.question_id)),
            self.audit.decision("check", kind, trail, task_type=question.task_type) as note,
        ):
            if not goes_on:
                note.say(verdict.reason, verdict=names.VERDICTS[verdict.kind])
            elif entry.origin == ORIGIN_GENERATED:
                cited = " and ".join(f"{part.start:g} s" for part in question.evidence)
                note.say(
                    f"The {question.written_by} writer wrote it from the material at {cited}. It passed the check."
                )
            else:
                note.say(f"It is row {question.row} of the bank. It passed the check.", axis=entry.axis.name)

    def _explain_critique(self, entry: Entry, trail: list[Decision]) -> None:
        """MirrorGen's own spans come before the question has an id, so they are filed under the round."""
        critique = entry.critique
        with (
            about(Subject(self.campaign.campaign_id, entry.round, entry.question.question_id)),
            self.audit.decision("take_draft", DECISION_KIND_CRITIQUE, trail) as note,
        ):
            scores = {f"{each.module} by {each.checked_by}": each.score for each in critique.modules}
            note.say(f"Draft {critique.tries} scored {critique.score:.2f} in its critique.", scores=scores)
            if entry.verdict.kind == VERDICT_KIND_PENDING_REVIEW:
                note.status = DECISION_STATUS_HUMAN_REVIEW
