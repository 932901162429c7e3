"""Actions and operations as JSON."""

from typing import Any

from hardbank.shared.maintenance import actions
from hardbank.v1.ops_pb2 import ActionInfo, Operation

_DAY_SECONDS = 86_400


def action_document(info: ActionInfo) -> dict[str, Any]:
    return {
        "name": info.name,
        "description": info.description,
        "risk": actions.RISKS[info.risk],
        "least_role": info.least_role,
        "timeout_seconds": info.timeout.seconds,
        "older_than_days": info.older_than.seconds / _DAY_SECONDS if info.HasField("older_than") else None,
    }


def operation_document(operation: Operation) -> dict[str, Any]:
    options = operation.options
    return {
        "operation_id": operation.operation_id,
        "action": actions.NAMES[operation.action],
        "risk": actions.RISKS[operation.risk],
        "caller": operation.caller or None,
        "dry_run": options.dry_run,
        "timeout_seconds": options.timeout.ToNanoseconds() / 1e9,
        "older_than_days": options.older_than.seconds / _DAY_SECONDS if options.HasField("older_than") else None,
        "state": actions.STATES[operation.state],
        "started": operation.start_time.ToJsonString(),
        "ended": operation.end_time.ToJsonString() if operation.HasField("end_time") else None,
        "summary": operation.summary,
        "counts": dict(sorted(operation.result.counts.items())),
        "notes": [{"kind": note.kind, "text": note.text} for note in operation.result.notes],
        "partly_restored": operation.partly_restored,
        "trace_id": operation.span.trace_id or None,
        "span_id": operation.span.span_id or None,
    }
