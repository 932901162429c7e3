"""Takes one question through the gates, and commits its verdict together with the spans that explain it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hardbank.services.agent_gate import gates, sequential
from hardbank.services.agent_gate.attempts import Asker
from hardbank.services.agent_gate.flip import FlipGate
from hardbank.services.agent_gate.gates import Series
from hardbank.services.agent_gate.hearing import Hearing, noted, poll
from hardbank.services.agent_gate.key_check import Checker
from hardbank.shared.hashing import digest
from hardbank.shared.questions import key_text
from hardbank.shared.telemetry.context import Subject, about
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PASSED, Entry, Verdict


@dataclass(frozen=True)
class Judge:
    panel: Sequence[Asker]
    checker: Checker | None
    flip: FlipGate
    policy: gates.Policy

    async def judge(self, entry: Entry) -> Verdict:
        asker, question_id = self.panel[0], entry.question.question_id
        hearing = Hearing(entry, asker.audit)
        with about(Subject(asker.shard.campaign_id, entry.round, question_id)):
            verdict = await self._blind_gate(hearing) or await self._cheat_gate(hearing)
            if verdict.kind == VERDICT_KIND_PASSED and entry.HasField("axis"):
                with hearing.gate("flip_gate", axis=entry.axis.name, pick=verdict.pick) as note:
                    verdict = await self.flip.judge(hearing, verdict)
                    verdict = noted(note, gates.held_if_doubted(verdict, hearing.mirror_critique))
            if verdict.kept and self.checker is not None:
                verdict = await self._key_check(hearing, self.checker, verdict)
        hearing.pending.decisions.extend(hearing.trail)
        hearing.pending.rulings.add(
            record_id=uuid.uuid4().hex, campaign_id=asker.shard.campaign_id, question_id=question_id, verdict=verdict
        )
        await asker.ledger.record(hearing.pending)
        return verdict

    async def measure(self, entry: Entry) -> Verdict:
        """What one try at the cheat gate would give. No verdict is stored."""
        asker, question = self.panel[0], entry.question
        hearing = Hearing(entry, asker.audit)
        with about(Subject(asker.shard.campaign_id, entry.round, question.question_id)):
            series = await self._tries(hearing, asker)
        if hearing.pending.attempts:
            await asker.ledger.record(hearing.pending)
        return gates.cheat_gate(question, [series], series.vote, self.policy)

    async def _blind_gate(self, hearing: Hearing) -> Verdict | None:
        question = hearing.entry.question
        # With no video, a solver that has no source of its own is blind at the cheat gate too.
        sighted = question.video_id or not any(asker.solver.info.needs_materials for asker in self.panel)
        if not (self.policy.thresholds.HasField("blind") and sighted):
            return None
        rule = partial(sequential.race, self.policy.thresholds.blind, key_text(question))

        async def hear(asker: Asker) -> Series:
            # Ids often name the video.
            request = AnswerRequest(question_id=digest("blind", question.question_id)[:16], view="blind")
            request.question, request.max_steps = question.question, asker.shard.max_steps
            request.options.extend(question.options)
            series = await hearing.series(asker, request, rule)
            if series.vote is None and not series.failed:
                series.vote = False  # To decline with nothing to go on is what a sound solver does.
            return series

        with hearing.gate("blind_gate") as note:
            hearing.blind, result = await poll(self.policy.panel_rule, [partial(hear, asker) for asker in self.panel])
            note.say("It was not answered reliably with no material.", picks=[each.picks for each in hearing.blind])
            verdict = gates.blind_gate(question, hearing.blind, result, self.policy)
            return verdict and noted(note, verdict)

    async def _cheat_gate(self, hearing: Hearing) -> Verdict:
        entry = hearing.entry
        with hearing.gate("cheat_gate", question_hash=entry.question_hash) as note:
            hearing.full, result = await poll(
                self.policy.panel_rule, [partial(self._tries, hearing, each) for each in self.panel]
            )
            note.output["picks"] = [each.picks for each in hearing.full]
            verdict = gates.cheat_gate(entry.question, hearing.full, result, self.policy)
            if verdict.kind == VERDICT_KIND_PASSED and entry.HasField("axis"):
                note.say(
                    f"{verdict.reason} It goes on to the flip gate, on the axis {entry.axis.name}.", pick=verdict.pick
                )
                return verdict
            verdict.reason += " It has no flip axis." * (verdict.kind == VERDICT_KIND_PASSED)
            return noted(note, verdict)

    async def _tries(self, hearing: Hearing, asker: Asker) -> Series:
        question = hearing.entry.question
        request = asker.request(hearing.entry, question, question.question_id)
        rule = partial(sequential.race, self.policy.thresholds.cheat, key_text(question))
        return await hearing.series(asker, request, rule, silence_is_a_miss=self.policy.count_no_answer_as_wrong)

    async def _key_check(self, hearing: Hearing, checker: Checker, kept: Verdict) -> Verdict:
        question = hearing.entry.question
        with hearing.gate("key_check") as note:
            series = await checker.hear(hearing, question, question.question_id, question.evidence)
            note.output["picks"] = series.picks
            return noted(note, gates.key_check(question, kept, series, hearing.full, self.policy))
