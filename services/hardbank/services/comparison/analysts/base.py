"""What every kind of analyst is given, and gives."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from hardbank.v1.analysis_pb2 import Analysis, Comparison, Narrative
from hardbank.v1.metrics_pb2 import Metrics
from hardbank.v1.model_pb2 import CallLimits, ModelInfo
from hardbank.v1.question_pb2 import Question
from hardbank.v1.trial_pb2 import Trial


@dataclass(frozen=True)
class Job:
    """Whom a model's call is charged to, and the key that it is stored under."""

    campaign_id: str
    key: str
    limits: CallLimits


@dataclass(frozen=True)
class Findings:
    metrics: Metrics
    trials: Sequence[Trial]
    question: Callable[[str], Awaitable[Question]]


class Analyst(Protocol):
    info: ModelInfo

    async def analyse(self, job: Job, findings: Findings) -> Analysis:
        """Gives the conclusion, the problems and the suggestions."""

    async def narrate(self, job: Job, before: Analysis, after: Analysis, figures: Comparison) -> Narrative: ...
