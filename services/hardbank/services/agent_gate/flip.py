"""The flip gate: finds or commissions the mirror, and puts it to the solvers that favour a wrong option."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import grpc

from hardbank.services.agent_gate import gates, mirrors, sequential
from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.gates import Series
from hardbank.services.agent_gate.key_check import Checker
from hardbank.services.agent_gate.question_run import QuestionRun, poll
from hardbank.shared.domain.questions import MIRROR_SUFFIX, key_text
from hardbank.shared.errors import HaltedError, PreconditionError, UnavailableError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest
from hardbank.v1.question_pb2 import Mirror
from hardbank.v1.verdict_pb2 import Entry, MirrorDraft, Verdict

if TYPE_CHECKING:
    from hardbank.v1.mirror_gen_pb2_grpc import MirrorGenServiceAsyncStub


class _Suspect(NamedTuple):
    runner: AttemptRunner
    pick: str
    score: int


@dataclass(frozen=True)
class FlipGate:
    panel: Sequence[AttemptRunner]
    checker: Checker | None
    mirror_gen: "MirrorGenServiceAsyncStub"
    policy: gates.Policy

    async def judge(self, run: QuestionRun, miss: Verdict) -> Verdict:
        entry, rule = run.entry, self.policy.thresholds.habit
        suspects = self._suspects(run)
        if not suspects:
            return gates.flip_skipped(miss, "there is no first pick to compare")
        unasked = [sequential.habit(rule, each.pick, each.score, ()) for each in suspects]
        mirror = Mirror()
        if sequential.panel(self.policy.panel_rule, len(suspects), unasked) is None:
            found = await self._mirror(
                run, miss, [each for each, vote in zip(suspects, unasked, strict=True) if vote is None]
            )
            if isinstance(found, Verdict):
                return found
            mirror = found
            miss.mirror.CopyFrom(mirror)
            miss.pair_id = digest(entry.question_hash, mirror)[:24]
        else:  # Enough of them are clear that the others could not change the result.
            suspects = [each for each, vote in zip(suspects, unasked, strict=True) if vote is False][:1]

        async def hear(suspect: _Suspect) -> Series:
            request = suspect.runner.request(entry, mirror, entry.question.question_id + MIRROR_SUFFIX)
            return await run.series(
                suspect.runner, request, partial(sequential.habit, rule, suspect.pick, suspect.score)
            )

        heard, result = await poll(self.policy.panel_rule, [partial(hear, each) for each in suspects])
        return gates.flip_gate(
            miss, [(each.pick, series) for each, series in zip(suspects, heard, strict=False)], result, self.policy
        )

    def _suspects(self, run: QuestionRun) -> list[_Suspect]:
        """The solvers that missed it, each with the wrong option that it favours."""
        key, suspects = key_text(run.entry.question), []
        for place, (runner, full) in enumerate(zip(self.panel, run.full, strict=False)):
            blind = run.blind[place].picks if place < len(run.blind) else ()
            pick, score = sequential.favourite(key, full.picks, blind)
            if full.vote is False and pick:
                suspects.append(_Suspect(runner, pick, score))
        return suspects

    async def _mirror(self, run: QuestionRun, miss: Verdict, suspects: Sequence[_Suspect]) -> Mirror | Verdict:
        """A valid mirror in the original's order, or else the verdict that the lack of one gives."""
        entry, question = run.entry, run.entry.question
        brought = question.HasField("mirror")
        if obstacle := await self._obstacle(entry, suspects):
            return gates.flip_skipped(miss, obstacle)
        try:
            draft = MirrorDraft(mirror=question.mirror) if brought else await self._written(entry)
        except grpc.aio.AioRpcError as error:
            if isinstance(failure := from_rpc_error(error), UnavailableError | PreconditionError | HaltedError):
                raise  # It would be the same for every question.
            return gates.failed(f"The solver missed it, but the writer failed: {failure}.", self.policy, miss)
        run.mirror_critique = draft.critique
        if not draft.HasField("mirror"):
            return gates.flip_skipped(miss, f"the writer declined to mirror it ({draft.decline_reason})")
        for suspect in suspects:
            if objection := mirrors.objection(question, draft.mirror, suspect.pick):
                return gates.flip_skipped(miss, f"its mirror is not valid, because {objection}")
        mirror = mirrors.aligned(question, draft.mirror)
        if self.checker is None or brought:
            return mirror
        checked = await self.checker.hear(run, mirror, question.question_id + MIRROR_SUFFIX, draft.evidence)
        if checked.vote is None:
            return gates.failed(f"Its mirror's key could not be checked: {checked.last.detail}.", self.policy, miss)
        doubt = f"the checker did not confirm its mirror's key ({gates.doubt(checked, key_text(mirror))})"
        return mirror if checked.vote else gates.flip_skipped(miss, doubt)

    async def _obstacle(self, entry: Entry, suspects: Sequence[_Suspect]) -> str | None:
        """What rules out the gate before it costs a call."""
        question, brought = entry.question, entry.question.HasField("mirror")
        as_written = brought and mirrors.in_order(question, question.mirror)
        for suspect in suspects:
            if refusal := await suspect.runner.solver.refuses_mirror(
                question.question_id + MIRROR_SUFFIX, as_written=as_written
            ):
                return refusal
        return None if brought or entry.material_id else "there is no material to write a mirror from"

    async def _written(self, entry: Entry) -> MirrorDraft:
        runner = self.panel[0]
        request = WriteMirrorRequest(
            commission=runner.shard.commission, question=entry.question, axis=entry.axis, material_id=entry.material_id
        )
        async with runner.limiter.slot():
            runner.check_not_draining()
            return (await self.mirror_gen.WriteMirror(request)).draft
