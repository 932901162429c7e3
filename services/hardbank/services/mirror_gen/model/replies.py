"""The replies that a model writer and its critic must give."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator


class Citation(BaseModel):
    node: str = Field(description="its label, such as n3")
    quote: str = ""


class ReviewCall(BaseModel):
    reason: str = ""
    urgency: Literal["normal", "high", "critical"] = "normal"

    @field_validator("urgency", mode="before")
    @classmethod
    def _known(cls, value: object) -> str:
        name = str(value).lower()
        return name if name in ("high", "critical") else "normal"


class _Written(BaseModel):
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


class MirrorReply(_Written):
    answer: str = Field(default="", description="the right option's letter")


class QuestionReply(_Written):
    options: list[str] = []
    answer: str = Field(default="", description="the right option's letter")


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
