"""Every metric. They cost nothing until `prometheus.serving` turns them on, which only a server does.

A label takes few values, and never an id. To add a gauge, name it here and give its service's `host.gauges` a reader.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hardbank.shared import names
from hardbank.shared.domain import reviews
from hardbank.v1.verdict_pb2 import Outcome

_MOST_MODELS = 50
_MODEL_NAME_LENGTH = 100
_models: set[str] = set()

ALL: list["Metric"] = []
_OPEN = ()  # A label whose values are not known beforehand.


@dataclass(eq=False)
class Metric:
    name: str
    meaning: str
    # Where every label lists its values, each series starts at zero, so that an alert sees its first step.
    labels: Mapping[str, Collection[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.live: Any = None
        ALL.append(self)


class Counter(Metric):
    def add(self, *labels: str) -> None:
        if self.live:
            self.live.labels(*labels).inc()


@dataclass(eq=False)
class Histogram(Metric):
    buckets: Sequence[float] = ()

    def observe(self, value: float, *labels: str) -> None:
        if self.live:
            self.live.labels(*labels).observe(value)


class Gauge(Metric):
    """Read from the database at each scrape, so replicas of a service all give the same value."""


# A gauge's values by their labels. The key is () for a gauge that has none.
Values = Mapping[tuple[str, ...], float]
Reader = Callable[[], Awaitable[Values]]

_STAGE = {"stage": names.STAGES.values()}
_STATE = {"state": names.STATES.values()}
_URGENCY = {"urgency": reviews.URGENCIES.values()}
_ACTION = {"action": reviews.ACTIONS.values()}
_MODEL = dict.fromkeys(("gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_request_model"), _OPEN)
CRITIQUE_MODULES = ("structure", "grounding", "consistency", "leakage", "quality", "safety", "format")
OUTCOMES = names.short(Outcome.items())

DECISIONS = Counter(
    "hardbank_decisions_total",
    "Spans of the audit trail.",
    {"kind": names.DECISION_KINDS.values(), "status": names.DECISION_STATUSES.values()},
)
CHECKPOINTS_SAVED = Counter("hardbank_checkpoints_saved_total", "Checkpoints stored, by the stage to come.", _STAGE)
CHECKPOINTS_RESUMED = Counter(
    "hardbank_checkpoints_resumed_total", "Campaigns taken up again, after a pause or a crash.", _STAGE
)
CAMPAIGN_CHANGES = Counter("hardbank_campaign_changes_total", "Campaigns that entered a state.", _STATE)
CRITIQUE_RETRIES = Counter(
    "hardbank_critique_retries_total",
    "Drafts sent back, once for each module that failed them.",
    {"module": CRITIQUE_MODULES},
)
REVIEWS_REQUESTED = Counter("hardbank_reviews_requested_total", "New requests for review.", _URGENCY)
REVIEWS_COMPLETED = Counter("hardbank_reviews_completed_total", "Requests that a person closed.", _URGENCY | _ACTION)
REVIEW_LATENCY = Histogram(
    "hardbank_review_latency_seconds",
    "From a request to its decision.",
    _URGENCY,
    (60, 300, 900, 3600, 4 * 3600, 24 * 3600, 3 * 24 * 3600, 7 * 24 * 3600),
)
ATTEMPTS = Counter(
    "hardbank_attempts_total", "Questions put to a solver or a checker of any kind.", {"outcome": OUTCOMES.values()}
)
# The names and buckets of these two are OpenTelemetry's.
MODEL_DURATION = Histogram(
    "gen_ai_client_operation_duration_seconds",
    "Calls to a model, each with its retries. error_type is empty for one that worked.",
    _MODEL | {"error_type": _OPEN},
    [0.01 * 2**step for step in range(14)],
)
MODEL_TOKENS = Histogram(
    "gen_ai_client_token_usage",
    "Input and output tokens of a call.",
    _MODEL | {"gen_ai_token_type": _OPEN},
    [4**step for step in range(14)],
)
MODEL_RETRIES = Counter("hardbank_model_retries_total", "Tries of a call that failed, and were made again.", _MODEL)
OPERATIONS = Counter("hardbank_operations_total", "Maintenance actions that ended.", {"action": _OPEN, "state": _OPEN})
RPC_FAILURES = Counter("hardbank_rpc_failures_total", "RPCs that ended in an error.", {"method": _OPEN, "code": _OPEN})
GAUGE_FAILURES = Counter(
    "hardbank_gauge_failures_total", "Scrapes that left a gauge out, since it could not be read.", {"gauge": _OPEN}
)

CAMPAIGNS = Gauge("hardbank_campaigns", "Campaigns in each state.", _STATE)
QUEUED_QUESTIONS = Gauge(
    "hardbank_questions_queued", "Questions that running campaigns have left to do in their present stage.", _STAGE
)
OPEN_REVIEWS = Gauge("hardbank_reviews_open", "Requests that wait for a person.", _URGENCY)
OVERDUE_REVIEWS = Gauge("hardbank_reviews_overdue", "Open requests that are past their deadline.", _URGENCY)
PENDING_DELIVERIES = Gauge("hardbank_webhook_deliveries_pending", "Webhook deliveries that wait for a try.")


def are_served() -> bool:
    return DECISIONS.live is not None


def model_label(name: str) -> str:
    """A model's label. An admin can name any model, so only the first few get series of their own."""
    name = name[:_MODEL_NAME_LENGTH]
    if len(_models) < _MOST_MODELS:
        _models.add(name)
    return name if name in _models else "other"
