"""Takes one question through the gates, and commits its verdict together with the spans that explain it."""

import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING

import grpc

from hardbank.services.agent_gate import gates, mirrors
from hardbank.services.agent_gate.attempts import Asker
from hardbank.shared import names
from hardbank.shared.errors import HaltedError, PreconditionError, UnavailableError
from hardbank.shared.hashing import digest
from hardbank.shared.questions import MIRROR_SUFFIX
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.shared.telemetry.audit import Note
from hardbank.shared.telemetry.context import Subject, about, outgoing
from hardbank.v1 import decision_pb2
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, Decision
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PASSED, VERDICT_KIND_UNDECIDED, Entry, MirrorDraft, Verdict
from hardbank.v1.verdict_store_pb2 import RecordRequest

if TYPE_CHECKING:
    from hardbank.v1.mirror_gen_pb2_grpc import MirrorGenServiceAsyncStub


@dataclass
class Judge:
    asker: Asker
    mirror_gen: "MirrorGenServiceAsyncStub"
    policy: gates.Policy

    async def judge(self, entry: Entry) -> Verdict:
        campaign_id, question_id = self.asker.shard.campaign_id, entry.question.question_id
        pending = RecordRequest()
        trail: list[Decision] = []
        with about(Subject(campaign_id, entry.round, question_id)):
            verdict = await self._through_gates(entry, pending, trail)
        pending.decisions.extend(trail)
        pending.rulings.add(
            record_id=uuid.uuid4().hex, campaign_id=campaign_id, question_id=question_id, verdict=verdict
        )
        await self.asker.ledger.record(pending)
        return verdict

    async def _through_gates(self, entry: Entry, pending: RecordRequest, trail: list[Decision]) -> Verdict:
        audit, question = self.asker.audit, entry.question
        with audit.decision("cheat_gate", DECISION_KIND_GATE, trail, question_hash=entry.question_hash) as note:
            attempt = await self.asker.ask(entry, self.asker.request(entry, question, question.question_id), pending)
            verdict = gates.cheat_gate(question, attempt, self.policy)
            if verdict.kind != VERDICT_KIND_PASSED:
                return _noted(note, verdict)
            if not entry.HasField("axis"):
                verdict.reason += " It has no flip axis."
                return _noted(note, verdict)
            note.say(f"{verdict.reason} It goes on to the flip gate, on the axis {entry.axis.name}.", pick=verdict.pick)
        with audit.decision("flip_gate", DECISION_KIND_GATE, trail, axis=entry.axis.name, pick=verdict.pick) as note:
            return _noted(note, await self._flip(entry, verdict, pending))

    async def _flip(self, entry: Entry, miss: Verdict, pending: RecordRequest) -> Verdict:
        question, mirror_id = entry.question, entry.question.question_id + MIRROR_SUFFIX
        if obstacle := await self._obstacle(entry, miss, mirror_id):
            return gates.flip_skipped(miss, obstacle)
        try:
            draft = MirrorDraft(mirror=question.mirror) if question.HasField("mirror") else await self._written(entry)
        except grpc.aio.AioRpcError as error:
            if isinstance(failure := from_rpc_error(error), UnavailableError | PreconditionError | HaltedError):
                raise  # It would be the same for every question.
            return gates.failed(f"The solver missed it, but the writer failed: {failure}.", self.policy, miss)
        return gates.held_if_doubted(await self._ask_mirror(entry, miss, draft, pending), draft.critique)

    async def _ask_mirror(self, entry: Entry, miss: Verdict, draft: MirrorDraft, pending: RecordRequest) -> Verdict:
        question, mirror_id = entry.question, entry.question.question_id + MIRROR_SUFFIX
        if not draft.HasField("mirror"):
            return gates.flip_skipped(miss, f"the writer declined to mirror it ({draft.decline_reason})")
        if objection := mirrors.objection(question, draft.mirror, miss.pick):
            return gates.flip_skipped(miss, f"its mirror is not valid, because {objection}")
        mirror = mirrors.aligned(question, draft.mirror)
        attempt = await self.asker.ask(entry, self.asker.request(entry, mirror, mirror_id), pending)
        return gates.flip_gate(miss, mirror, digest(entry.question_hash, mirror)[:24], attempt, self.policy)

    async def _obstacle(self, entry: Entry, miss: Verdict, mirror_id: str) -> str | None:
        """What rules out the flip gate before it costs a call."""
        question, brought = entry.question, entry.question.HasField("mirror")
        if not miss.pick:
            return "there is no first pick to compare"
        as_written = brought and mirrors.in_order(question, question.mirror)
        if refusal := await self.asker.solver.refuses_mirror(mirror_id, as_written=as_written):
            return refusal
        return None if brought or entry.material_id else "there is no material to write a mirror from"

    async def _written(self, entry: Entry) -> MirrorDraft:
        request = WriteMirrorRequest(
            commission=self.asker.shard.commission,
            question=entry.question,
            axis=entry.axis,
            material_id=entry.material_id,
        )
        async with self.asker.lane.slots:
            self.asker.check_not_draining()
            return (await self.mirror_gen.WriteMirror(request, metadata=outgoing())).draft


def _noted(note: Note, verdict: Verdict) -> Verdict:
    note.say(verdict.reason, verdict=names.VERDICTS[verdict.kind], pick=verdict.pick)
    if verdict.pair_id:
        note.output.update(pair_id=verdict.pair_id, mirror_pick=verdict.mirror_pick)
    if verdict.kind == VERDICT_KIND_UNDECIDED:
        note.status = decision_pb2.DECISION_STATUS_ERROR
    return verdict
