"""The interface of a writer, and the context of one request to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from hardbank.services.mirror_gen.critique import Draft
from hardbank.shared.domain.verdicts import PASS_MARK, shortfall
from hardbank.shared.models.metered import Account
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.audit import Audit
from hardbank.v1 import decision_pb2 as decisions
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.mirror_gen_pb2 import RepairQuestionRequest, WriteMirrorRequest, WriteQuestionsRequest
from hardbank.v1.model_pb2 import Forecast, ModelInfo, Preflight
from hardbank.v1.verdict_pb2 import (
    CRITIQUE_RESULT_NEEDS_REVIEW,
    CRITIQUE_RESULT_PASSED,
    Critique,
    MirrorDraft,
    QuestionDrafts,
)


@dataclass(frozen=True)
class WriteContext:
    """One request to a writer. `key` names it, and `trail` is committed with its result."""

    account: Account
    key: str
    audit: Audit
    trail: list[Decision] = field(default_factory=list)
    native_tools: bool = False

    def note_critique(self, draft: Draft, critique: Critique, *, revised: bool) -> None:
        """Records a critique in the audit trail."""
        given = {"question": draft.question.question, "options": list(draft.question.options), "try": critique.tries}
        with self.audit.decision("critique", decisions.DECISION_KIND_CRITIQUE, self.trail, **given) as note:
            note.output["modules"] = [
                {"module": each.module, "score": each.score, "by": each.checked_by, "problems": list(each.problems)}
                for each in critique.modules
            ]
            if critique.result == CRITIQUE_RESULT_PASSED:
                note.say(f"Draft {critique.tries} passed its critique, with {critique.score:.2f}.")
                return
            note.say(f"Draft {critique.tries} {shortfall(critique)}.")
            if revised:
                note.status = decisions.DECISION_STATUS_RETRY
                for module in {each.module for each in critique.modules if each.score < PASS_MARK}:
                    metrics.CRITIQUE_RETRIES.add(module)
            elif critique.result == CRITIQUE_RESULT_NEEDS_REVIEW and draft.original is None:
                note.status = decisions.DECISION_STATUS_HUMAN_REVIEW
            else:
                note.status = decisions.DECISION_STATUS_RETRY_EXHAUSTED


class Writer(ABC):
    """Writes mirrors, repairs and new questions, each with its critique."""

    name: str

    @abstractmethod
    async def describe(self, preflight: Preflight | None = None) -> ModelInfo: ...

    @abstractmethod
    async def write_mirror(self, request: WriteMirrorRequest, write_context: WriteContext) -> MirrorDraft: ...

    @abstractmethod
    async def write_questions(self, request: WriteQuestionsRequest, write_context: WriteContext) -> QuestionDrafts: ...

    async def repair(self, request: RepairQuestionRequest, write_context: WriteContext) -> QuestionDrafts:
        return QuestionDrafts(decline_reason="only a model can repair a question")

    async def per_draft(self, material_ids: Sequence[str]) -> Forecast:
        """What a draft about one of these videos would use."""
        return Forecast()
