"""What a stage is given to work with."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.audit import Audit, Note
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.campaign_pb2 import Campaign, Progress
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, DECISION_KIND_ROUTE, Decision
from hardbank.v1.verdict_pb2 import ORIGIN_GENERATED, VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import AddEntriesRequest


@dataclass
class Work:
    """A stage can run again after a crash, so all that it stores is safe to repeat."""

    campaign: Campaign
    peers: Peers
    audit: Audit
    note: Note
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    progress: Progress = field(default_factory=Progress)

    async def add_entries(self, entries: Sequence[Entry]) -> None:
        for chunk in chunks(entries, 500):
            trail: list[Decision] = []
            for entry in chunk:
                self._explain(entry, trail)
            request = AddEntriesRequest(campaign_id=self.campaign.campaign_id, entries=chunk, decisions=trail)
            await self.peers.verdict_store.AddEntries(request)

    def _explain(self, entry: Entry, trail: list[Decision]) -> None:
        question, verdict = entry.question, entry.verdict
        goes_on = verdict.kind == VERDICT_KIND_UNDECIDED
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
