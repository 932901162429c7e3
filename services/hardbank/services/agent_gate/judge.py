"""Takes one question through the gates, and commits its verdict together with the spans that explain it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hardbank.services.agent_gate import gates, sequential
from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.flip import FlipGate
from hardbank.services.agent_gate.gates import Series
from hardbank.services.agent_gate.key_check import Checker
from hardbank.services.agent_gate.question_run import QuestionRun, noted, poll
from hardbank.shared.domain.questions import key_text
from hardbank.shared.hashing import digest
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PASSED, Entry, Verdict


@dataclass(frozen=True)
class Judge:
    panel: Sequence[AttemptRunner]
    checker: Checker | None
    flip: FlipGate
    policy: gates.Policy

    async def judge(self, entry: Entry) -> Verdict:
        runner, question_id = self.panel[0], entry.question.question_id
        run = QuestionRun(entry, runner.audit)
        with about(Subject(runner.shard.campaign_id, entry.round, question_id)):
            verdict = await self._blind_gate(run) or await self._cheat_gate(run)
            if verdict.kind == VERDICT_KIND_PASSED and entry.HasField("axis"):
                with run.gate("flip_gate", axis=entry.axis.name, pick=verdict.pick) as note:
                    verdict = await self.flip.judge(run, verdict)
                    verdict = noted(note, gates.held_if_doubted(verdict, run.mirror_critique))
            if verdict.kept and self.checker is not None:
                verdict = await self._key_check(run, self.checker, verdict)
        run.pending.decisions.extend(run.trail)
        run.pending.rulings.add(
            record_id=uuid.uuid4().hex, campaign_id=runner.shard.campaign_id, question_id=question_id, verdict=verdict
        )
        await runner.call_store.record(run.pending)
        return verdict

    async def measure(self, entry: Entry) -> Verdict:
        """What one try at the cheat gate would give. No verdict is stored."""
        runner, question = self.panel[0], entry.question
        run = QuestionRun(entry, runner.audit)
        with about(Subject(runner.shard.campaign_id, entry.round, question.question_id)):
            series = await self._tries(run, runner)
        if run.pending.attempts:
            await runner.call_store.record(run.pending)
        return gates.cheat_gate(question, [series], series.vote, self.policy)

    async def _blind_gate(self, run: QuestionRun) -> Verdict | None:
        question = run.entry.question
        # With no video, a solver that has no source of its own is blind at the cheat gate too.
        sighted = question.video_id or not any(runner.solver.info.needs_materials for runner in self.panel)
        if not (self.policy.thresholds.HasField("blind") and sighted):
            return None
        rule = partial(sequential.race, self.policy.thresholds.blind, key_text(question))

        async def hear(runner: AttemptRunner) -> Series:
            # Ids often name the video.
            request = AnswerRequest(question_id=digest("blind", question.question_id)[:16], view="blind")
            request.question, request.max_steps = question.question, runner.shard.max_steps
            request.options.extend(question.options)
            series = await run.series(runner, request, rule)
            if series.vote is None and not series.failed:
                series.vote = False  # To decline with nothing to go on is what a sound solver does.
            return series

        with run.gate("blind_gate") as note:
            run.blind, result = await poll(self.policy.panel_rule, [partial(hear, runner) for runner in self.panel])
            note.say("It was not answered reliably with no material.", picks=[each.picks for each in run.blind])
            verdict = gates.blind_gate(question, run.blind, result, self.policy)
            return verdict and noted(note, verdict)

    async def _cheat_gate(self, run: QuestionRun) -> Verdict:
        entry = run.entry
        with run.gate("cheat_gate", question_hash=entry.question_hash) as note:
            run.full, result = await poll(
                self.policy.panel_rule, [partial(self._tries, run, each) for each in self.panel]
            )
            note.output["picks"] = [each.picks for each in run.full]
            verdict = gates.cheat_gate(entry.question, run.full, result, self.policy)
            if verdict.kind == VERDICT_KIND_PASSED and entry.HasField("axis"):
                note.say(
                    f"{verdict.reason} It goes on to the flip gate, on the axis {entry.axis.name}.", pick=verdict.pick
                )
                return verdict
            verdict.reason += " It has no flip axis." * (verdict.kind == VERDICT_KIND_PASSED)
            return noted(note, verdict)

    async def _tries(self, run: QuestionRun, runner: AttemptRunner) -> Series:
        question = run.entry.question
        request = runner.request(run.entry, question, question.question_id)
        rule = partial(sequential.race, self.policy.thresholds.cheat, key_text(question))
        return await run.series(runner, request, rule, silence_is_a_miss=self.policy.count_no_answer_as_wrong)

    async def _key_check(self, run: QuestionRun, checker: Checker, kept: Verdict) -> Verdict:
        question = run.entry.question
        with run.gate("key_check") as note:
            series = await checker.hear(run, question, question.question_id, question.evidence)
            note.output["picks"] = series.picks
            return noted(note, gates.key_check(question, kept, series, run.full, self.policy))
