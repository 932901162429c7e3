"""The interface of a writer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from hardbank.shared.models.metered import Account
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest, WriteQuestionsRequest
from hardbank.v1.model_pb2 import Forecast, ModelInfo, Preflight
from hardbank.v1.verdict_pb2 import MirrorDraft, QuestionDrafts


@dataclass(frozen=True)
class WriteContext:
    """One request to a writer. `key` names it, and `trail` is committed with its result."""

    account: Account
    key: str
    trail: list[Decision] = field(default_factory=list)


class Writer(ABC):
    """Writes mirrors and new questions, each with its critique."""

    name: str

    @abstractmethod
    async def describe(self, preflight: Preflight | None = None) -> ModelInfo: ...

    @abstractmethod
    async def write_mirror(self, request: WriteMirrorRequest, write_context: WriteContext) -> MirrorDraft: ...

    @abstractmethod
    async def write_questions(self, request: WriteQuestionsRequest, write_context: WriteContext) -> QuestionDrafts: ...

    def per_draft(self) -> Forecast:
        return Forecast()
