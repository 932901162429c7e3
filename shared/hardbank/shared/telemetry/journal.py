"""What a server tells its operator. A command shows its own progress, so this is off until `logs.configure` asks.

A line holds ids, states and stable reasons. Summaries and most errors' messages stay out, since they can quote a
question, its key or a provider's reply.
"""

import logging

from hardbank.shared import names
from hardbank.shared.errors import HardbankError
from hardbank.shared.telemetry import metrics
from hardbank.v1.decision_pb2 import Decision

log = logging.getLogger("hardbank.journal")
log.setLevel(logging.CRITICAL)

_QUOTABLE = ("DATABASE", "DATABASE_UNREACHABLE", "DISK_FULL", "UNREACHABLE")
_LEVELS = {
    **dict.fromkeys(("INTERNAL", "UNAVAILABLE"), logging.ERROR),
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"), logging.INFO),
}


def decided(decision: Decision) -> None:
    if metrics.DECISIONS.live:
        metrics.DECISIONS.add(names.DECISION_KINDS[decision.kind], names.DECISION_STATUSES[decision.status])
    if log.isEnabledFor(logging.DEBUG):
        ids = {name: getattr(decision, name) for name in ("service", "campaign_id", "trace_id", "span_id")}
        log.debug("%s: %s", decision.name, names.DECISION_STATUSES[decision.status], extra=ids)


def rpc_failed(method: str, error: HardbankError) -> None:
    metrics.RPC_FAILURES.add(method, error.code)
    level = _LEVELS.get(error.code, logging.DEBUG)
    log.log(level, "%s ended with %s: %s", method, error.code, error if error.reason in _QUOTABLE else error.reason)
