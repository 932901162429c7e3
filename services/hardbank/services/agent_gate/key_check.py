"""Has a checker, which is not shown the key, answer from the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hardbank.services.agent_gate import sequential
from hardbank.services.agent_gate.attempts import AttemptRunner
from hardbank.services.agent_gate.evidence import evidence_for
from hardbank.services.agent_gate.gates import Series
from hardbank.services.agent_gate.question_run import QuestionRun
from hardbank.shared.domain.questions import key_text
from hardbank.shared.models.footage import MaterialCache
from hardbank.v1.gates_pb2 import Race
from hardbank.v1.question_pb2 import Evidence, Mirror, Question


@dataclass(frozen=True)
class Checker:
    runner: AttemptRunner
    material_cache: MaterialCache
    rule: Race

    async def hear(
        self, run: QuestionRun, wording: Question | Mirror, question_id: str, cited: Sequence[Evidence]
    ) -> Series:
        """Saying none, several or that it cannot tell all count against the key."""
        entry = run.entry
        request = self.runner.request(entry, wording, question_id)
        request.view = "evidence"
        request.evidence.extend(
            await evidence_for(self.material_cache, entry.material_id, entry.question, wording, cited)
        )
        rule = partial(sequential.race, self.rule, key_text(wording))
        return await run.series(self.runner, request, rule, silence_is_a_miss=True)
