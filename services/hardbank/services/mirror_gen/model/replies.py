"""The replies that a model writer and its critic must give.

The writer's `request_human_review` tool is offered as a field of its reply, since some servers drop tools and others
refuse them beside a schema. A model that calls it as a native tool all the same is understood.
"""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from hardbank.shared import limits
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.schemas import require_every_field
from hardbank.shared.models.typed import parse_arguments
from hardbank.shared.models.types import Completion
from hardbank.v1.verdict_pb2 import Critique, Urgency

_TOOL = "request_human_review"
_REASON_LENGTH = 500
TEXT_LENGTH = 2000
_NO_REASON = ("", "null", "none", "n/a", "no", "false")
NEEDS_A_DRAFT = "A person will look at it. Now give the draft that they should see, or decline."


class Citation(BaseModel):
    node: str = Field(description="its label, such as n3, or a frame's time in seconds")
    quote: str = ""


class ReviewCall(BaseModel):
    reason: str = ""
    urgency: Literal["normal", "high", "critical"] = "normal"

    @field_validator("urgency", mode="before")
    @classmethod
    def _known(cls, value: object) -> str:
        name = str(value).lower()
        return name if name in ("high", "critical") else "normal"

    def note_on(self, critique: Critique) -> None:
        critique.review_reason = " ".join(self.reason.split())[:_REASON_LENGTH]
        critique.review_urgency = Urgency.Value(f"URGENCY_{self.urgency.upper()}")


class _Written(BaseModel):
    model_config = ConfigDict(json_schema_extra=require_every_field)

    decline_reason: str | None = Field(default=None, description="only when you decline")
    evidence: list[Citation] = []
    question: str = ""
    request_human_review: ReviewCall | None = Field(default=None, description="only when a person must look")

    @field_validator("request_human_review", mode="before")
    @classmethod
    def _loosely(cls, value: object) -> object:
        if value is True:
            return {"reason": "It gave no reason."}
        return {"reason": value} if isinstance(value, str) else value or None

    def has_draft(self) -> bool:
        return bool(self.question.strip())


class MirrorReply(_Written):
    answer: str = Field(default="", description="the right option's letter")


class QuestionReply(_Written):
    options: list[str] = []
    answer: str = Field(default="", description="the right option's letter")


class RepairReply(_Written):
    """It has no field for the key, which the writer cannot change."""

    distractors: list[str] = Field(default=[], description="all the wrong options")

    def has_draft(self) -> bool:
        return bool(self.distractors) or super().has_draft()


class Mark(BaseModel):
    problems: list[str] = []
    score: float = Field(ge=0, le=1)


class CriticReply(BaseModel):
    structure: Mark
    grounding: Mark
    consistency: Mark
    leakage: Mark
    quality: Mark
    safety: Mark


def unlabelled(options: Sequence[str]) -> list[str]:
    """The options without the letters that models add although told not to."""
    texts = [option.strip()[:TEXT_LENGTH] for option in options[: limits.MAX_OPTIONS + 1]]
    bare = [
        re.match(rf"\(?{letter}[.):、]\s*(.+)", text, re.DOTALL) for letter, text in zip(LETTERS, texts, strict=False)
    ]
    return [found[1] for found in bare if found] if all(bare) else texts


def native_review_call(completion: Completion) -> ReviewCall | None:
    """The review request among the native tool calls. One with unreadable arguments still counts."""
    for call in completion.tool_calls:
        if call.name == _TOOL:
            try:
                return unless_filler(parse_arguments(call, ReviewCall)) or ReviewCall(reason="It gave no reason.")
            except MalformedReplyError:
                return ReviewCall(reason="Its reason could not be read.")
    return None


def unless_filler(call: ReviewCall | None) -> ReviewCall | None:
    """The call, unless its reason is a filler: small models fill in every field, if only with "none"."""
    return call if call and is_reason(call.reason) else None


def is_reason(text: str | None) -> bool:
    return (text or "").strip().lower().strip(".") not in _NO_REASON
