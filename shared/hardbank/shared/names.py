"""The names that people and files use for the contracts' enum values, and for the services."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version

from hardbank.v1.analysis_pb2 import GateCause, GenerationStatus, ProblemStatus, SuggestionStatus, Trend, Trigger
from hardbank.v1.answers_pb2 import AnswerChange, AnswerFilter
from hardbank.v1.campaign_pb2 import CampaignState, PauseCause, Stage
from hardbank.v1.decision_pb2 import DecisionKind, DecisionStatus
from hardbank.v1.evaluation_pb2 import Line
from hardbank.v1.gates_pb2 import Preset
from hardbank.v1.verdict_pb2 import Origin, Outcome, VerdictKind

ORCHESTRATOR = "orchestrator"
AGENT_GATE = "agent-gate"
MIRROR_GEN = "mirror-gen"
VERDICT_STORE = "verdict-store"
MATERIALS = "materials"
COMPARISON = "comparison"
REVIEW = "review"

# The order gives each its default port, counting from the Orchestrator's.
SERVICES = {
    ORCHESTRATOR: "hardbank.v1.OrchestratorService",
    AGENT_GATE: "hardbank.v1.AgentGateService",
    MIRROR_GEN: "hardbank.v1.MirrorGenService",
    VERDICT_STORE: "hardbank.v1.VerdictStoreService",
    MATERIALS: "hardbank.v1.MaterialsService",
    COMPARISON: "hardbank.v1.ComparisonService",
    REVIEW: "hardbank.v1.ReviewService",
}


def short(values: Sequence[tuple[str, int]]) -> dict[int, str]:
    """An enum's values by number, in lower case and without the enum's prefix."""
    prefix = values[0][0].removesuffix("UNSPECIFIED")
    return {number: name.removeprefix(prefix).lower() for name, number in values[1:]}


VERDICTS = short(VerdictKind.items())
ORIGINS = short(Origin.items())
STATES = short(CampaignState.items())
PAUSE_CAUSES = short(PauseCause.items())
STAGES = short(Stage.items())
PRESETS = short(Preset.items())
LINES = short(Line.items())
OUTCOMES = short(Outcome.items())
ANSWER_CHANGES = short(AnswerChange.items())
ANSWER_FILTERS = short(AnswerFilter.items())
GENERATION_STATUSES = short(GenerationStatus.items())
GATE_CAUSES = short(GateCause.items())
TRIGGERS = short(Trigger.items())
TRENDS = short(Trend.items())
PROBLEM_STATUSES = short(ProblemStatus.items())
SUGGESTION_STATUSES = short(SuggestionStatus.items())
DECISION_KINDS = short(DecisionKind.items())
DECISION_STATUSES = short(DecisionStatus.items())


def hardbank_version() -> str:
    return version("hardbank")


def counted(count: int, noun: str) -> str:
    """Such as "1 question" or "2,511 questions"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    """Such as "1.2 GB", for so many bytes."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def some(examples: Iterable[str], most: int = 5) -> str:
    """Such as "a, b and 7 more"."""
    listed = list(examples)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
