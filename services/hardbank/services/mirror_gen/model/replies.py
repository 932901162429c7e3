"""The replies that a model writer and its critic must give."""

from pydantic import BaseModel, Field


class Citation(BaseModel):
    node: str = Field(description="its label, such as n3")
    quote: str = ""


class _Written(BaseModel):
    decline_reason: str | None = Field(default=None, description="only when you decline")
    evidence: list[Citation] = []
    question: str = ""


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
