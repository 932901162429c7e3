"""Takes one question through the gates, and commits its verdict together with the spans that explain it."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import grpc

from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.evidence import evidence_for
from hardbank.services.agent_gate.pending import Pending
from hardbank.services.agent_gate.shard import DrainingError
from hardbank.services.agent_gate.solvers.base import unsurveyed
from hardbank.shared import names
from hardbank.shared.domain.identity import blind_id
from hardbank.shared.domain.questions import MIRROR_SUFFIX
from hardbank.shared.domain.whole_clip import needs_whole_clip
from hardbank.shared.errors import HaltedError, PreconditionError, UnavailableError
from hardbank.shared.gates.gate import Ruling
from hardbank.shared.gates.question_run import Policy, QuestionRun, WriterFailedError
from hardbank.shared.gates.registry import gates_for
from hardbank.shared.models.errors import NOT_ANSWERING
from hardbank.shared.models.footage import MaterialCache
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.shared.telemetry.audit import Note
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1 import decision_pb2
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse
from hardbank.v1.decision_pb2 import DECISION_KIND_GATE, Decision
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest
from hardbank.v1.question_pb2 import Evidence, Mirror, Question
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt, Entry, MirrorDraft

_STATUSES = {
    pb.VERDICT_KIND_UNDECIDED: decision_pb2.DECISION_STATUS_ERROR,
    pb.VERDICT_KIND_PENDING_REVIEW: decision_pb2.DECISION_STATUS_HUMAN_REVIEW,
}


@dataclass
class _Respondent:
    """A model as the gates use it, for one question."""

    runner: AttemptRunner
    entry: Entry
    material_cache: MaterialCache
    pending: Pending

    def __post_init__(self) -> None:
        self.who, self.needs_materials = self.runner.who, self.runner.solver.info.needs_materials
        self.name = self.runner.solver.info.name
        self.recorded = bool(self.runner.solver.info.predictions_id)

    async def request(self, wording: Question | Mirror, view: str, cited: Sequence[Evidence] = ()) -> AnswerRequest:
        question, material_id = self.entry.question, self.entry.material_id
        if view == "blind":
            request = AnswerRequest(question_id=blind_id(question), question=wording.question, options=wording.options)
            request.max_steps = self.runner.shard.max_steps
        else:
            request = self.runner.request(self.entry, wording if isinstance(wording, Mirror) else None)
        request.view = view
        if view == "evidence":
            request.evidence.extend(await evidence_for(self.material_cache, material_id, question, wording, cited))
        return request

    async def ask(self, request: AnswerRequest, turn: int) -> Attempt:
        lacks_video = self.entry.question.video_id and not request.video_id
        if request.view == "evidence" and lacks_video and needs_whole_clip(request):
            return unsurveyed("the checker goes without the video; give the materials")
        return await self.runner.ask(self.entry, request, self.pending, turn)

    async def refuses_mirror(self, *, as_written: bool) -> str | None:
        mirror_id = self.entry.question.question_id + MIRROR_SUFFIX
        return await self.runner.solver.refuses_mirror(mirror_id, as_written=as_written)


@dataclass(frozen=True)
class Judge:
    panel: Sequence[AttemptRunner]
    checker: AttemptRunner | None
    policy: Policy
    peers: Peers
    material_cache: MaterialCache

    async def judge(self, entry: Entry) -> JudgeShardResponse:
        first, question_id = self.panel[0], entry.question.question_id
        campaign_id, trail = first.shard.campaign_id, list[Decision]()
        with about(Subject(campaign_id, entry.round, question_id)):
            async with Pending(first.call_store) as pending:
                run = self._run_for(entry, pending)
                for gate in gates_for(run):
                    with first.audit.decision(gate.name, DECISION_KIND_GATE, trail, **gate.inputs(run)) as note:
                        ruling = await gate.judge(run)
                        _explain(note, ruling)
                    run.verdict = ruling.verdict or run.verdict
                pending.records.decisions.extend(trail)
                pending.records.rulings.add(
                    record_id=_ruling_id(), campaign_id=campaign_id, question_id=question_id, verdict=run.verdict
                )
        return JudgeShardResponse(verdicts={question_id: run.verdict.kind})

    def _run_for(self, entry: Entry, pending: Pending) -> QuestionRun:
        panel = [_Respondent(runner, entry, self.material_cache, pending) for runner in self.panel]
        is_checked = entry.HasField("repair") or not self.panel[0].shard.checks_only_repairs
        checker = (
            _Respondent(self.checker, entry, self.material_cache, pending) if self.checker and is_checked else None
        )
        return QuestionRun(entry, self.policy, panel, checker, partial(self._mirror, entry, pending))

    async def _mirror(self, entry: Entry, pending: Pending) -> MirrorDraft:
        await pending.store_attempts()
        first = self.panel[0]
        request = WriteMirrorRequest(
            commission=first.shard.commission, question=entry.question, axis=entry.axis, material_id=entry.material_id
        )
        if first.shard.stored_only:
            request.commission.limits.max_calls = 0
        async with first.limiter:
            first.check_not_draining()
            first.draining.writing += 1
            try:
                while (draft := (await self.peers.mirror_gen.WriteMirror(request)).draft).unfinished:
                    first.check_not_draining()
                return draft
            except grpc.aio.AioRpcError as error:
                if isinstance(failure := from_rpc_error(error), HaltedError) and first.shard.stored_only:
                    raise DrainingError from error
                if failure.reason == NOT_ANSWERING and not first.shard.give_up:
                    raise HaltedError(str(failure), reason=NOT_ANSWERING) from error
                if isinstance(failure, UnavailableError | PreconditionError | HaltedError):
                    raise  # It would be the same for every question.
            finally:
                first.draining.writing -= 1
        raise WriterFailedError(str(failure))  # Outside the slot, where it would stop the other questions too.


def _ruling_id() -> str:
    """In the order of time, so that a commit's rulings share a page of their index."""
    return f"{time.time_ns():016x}{random.getrandbits(64):016x}"


def _explain(note: Note, ruling: Ruling) -> None:
    note.say(ruling.summary or "It goes on.", **ruling.details)
    if (verdict := ruling.verdict) and not ruling.summary:
        note.say(verdict.reason, verdict=names.VERDICTS[verdict.kind], pick=verdict.pick)
        if verdict.pair_id:
            note.output.update(pair_id=verdict.pair_id, mirror_pick=verdict.mirror_pick)
        note.status = _STATUSES.get(verdict.kind, note.status)
