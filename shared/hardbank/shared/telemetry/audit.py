"""The audit trail: each decision is an OpenTelemetry span, and a row in VerdictStore."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from opentelemetry import context, trace
from pydantic_core import to_json

from hardbank.shared import names
from hardbank.shared.batching import Batcher
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry import attributes, journal
from hardbank.shared.telemetry.context import current_span, current_subject, unexported_span
from hardbank.shared.telemetry.export import Exporter
from hardbank.v1 import decision_pb2
from hardbank.v1.decision_pb2 import Decision, DecisionKind, DecisionStatus
from hardbank.v1.verdict_store_pb2 import RecordRequest

_log = logging.getLogger(__name__)
_SUCCESSES = (decision_pb2.DECISION_STATUS_OK, decision_pb2.DECISION_STATUS_HUMAN_REVIEW)
_NANOS = 10**9


@dataclass
class Note:
    """What the code inside a decision says about it."""

    summary: str = ""
    output: dict[str, object] = field(default_factory=dict)
    status: DecisionStatus.ValueType = decision_pb2.DECISION_STATUS_OK

    def say(self, summary: str, **output: object) -> None:
        self.summary = summary
        self.output.update(output)


class Audit:
    """Records one service's decisions."""

    def __init__(self, service: str, exporter: Exporter, record: Callable[[RecordRequest], Awaitable[object]]) -> None:
        self.service = service
        self.exporter = exporter
        self._block = _ExportedBlock if exporter.active else _Block
        self._record = record
        self._outbox: Batcher[Decision, None] = Batcher(self._send, weigh=Decision.ByteSize)

    def decision(
        self, name: str, kind: DecisionKind.ValueType, trail: list[Decision] | None = None, /, **given: object
    ) -> AbstractContextManager[Note, None]:
        """Records the block as one decision.

        With a `trail` the decision is appended to it, for the caller to commit along with what it explains.
        Otherwise it is sent in the background. Work that is cancelled decided nothing, and leaves no row.
        """
        return self._block(self, name, kind, given, self._send_later if trail is None else trail.append)

    async def flush(self) -> None:
        await self._outbox.flush()

    def _send_later(self, decision: Decision) -> None:
        if decision.campaign_id:
            self._outbox.submit(decision).add_done_callback(_report_loss)

    async def _send(self, decisions: list[Decision]) -> list[None]:
        await self._record(RecordRequest(decisions=decisions))
        return [None] * len(decisions)


@dataclass
class _Block:
    """An open decision. Its span is only its ids, which is all that the stored row needs."""

    audit: Audit
    name: str
    kind: DecisionKind.ValueType
    given: dict[str, object]
    keep: Callable[[Decision], None]

    def __enter__(self) -> Note:
        self._note, self._started = Note(), time.time_ns()
        trace_id, self._parent_id = current_span()
        self._ids = self._enter_span(trace_id)
        return self._note

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._leave_span()
        if isinstance(error, Exception):
            self._note.status = decision_pb2.DECISION_STATUS_ERROR
            self._note.summary = f"Failed: {as_ours(error) or repr(error)}"
        elif error is not None:
            return
        decision = self._decide()
        journal.decided(decision)
        self.keep(decision)

    def _enter_span(self, trace_id: str) -> tuple[str, str]:
        ids = trace_id or f"{random.getrandbits(128):032x}", f"{random.getrandbits(64):016x}"
        self._outer = unexported_span.set(ids)
        return ids

    def _leave_span(self) -> None:
        unexported_span.reset(self._outer)

    def _decide(self) -> Decision:
        note, subject = self._note, current_subject()
        decision = Decision(
            trace_id=self._ids[0],
            span_id=self._ids[1],
            parent_span_id=self._parent_id,
            campaign_id=subject.campaign_id,
            question_id=subject.question_id,
            round=subject.round,
            service=self.audit.service,
            name=self.name,
            kind=self.kind,
            status=note.status,
            summary=note.summary,
            input_json=to_json(self.given).decode(),
            output_json=to_json(note.output).decode(),
        )
        start, duration = decision.start_time, decision.duration
        start.seconds, start.nanos = divmod(self._started, _NANOS)
        duration.seconds, duration.nanos = divmod(max(time.time_ns() - self._started, 0), _NANOS)
        return decision


class _ExportedBlock(_Block):
    """An open decision that is also OpenTelemetry's current span."""

    def _enter_span(self, trace_id: str) -> tuple[str, str]:
        self._span = self.audit.exporter.tracer(self.audit.service).start_span(self.name, start_time=self._started)
        self._attached = context.attach(trace.set_span_in_context(self._span))
        ids = self._span.get_span_context()
        return trace.format_trace_id(ids.trace_id), trace.format_span_id(ids.span_id)

    def _leave_span(self) -> None:
        context.detach(self._attached)

    def _decide(self) -> Decision:
        decision, span = super()._decide(), self._span
        values = {
            attributes.CAMPAIGN_ID: decision.campaign_id,
            attributes.QUESTION_ID: decision.question_id,
            attributes.KIND: names.DECISION_KINDS[decision.kind],
            attributes.STATUS: names.DECISION_STATUSES[decision.status],
            attributes.VERDICT: str(self._note.output.get("verdict", "")),
        }
        if self.audit.exporter.with_content:
            values[attributes.SUMMARY] = decision.summary
            values[attributes.INPUT] = decision.input_json
            values[attributes.OUTPUT] = decision.output_json
        span.set_attributes({key: value for key, value in values.items() if value})
        span.set_attribute(attributes.ROUND, decision.round)
        span.set_status(trace.StatusCode.OK if decision.status in _SUCCESSES else trace.StatusCode.ERROR)
        span.end(ended_at(decision))
        return decision


def ended_at(decision: Decision) -> int:
    """Nanoseconds since the epoch."""
    start, duration = decision.start_time, decision.duration
    return (start.seconds + duration.seconds) * _NANOS + start.nanos + duration.nanos


def _report_loss(sent: asyncio.Future[None]) -> None:
    if error := sent.exception():
        _log.error("a span of the audit trail was not stored: %s", as_ours(error) or repr(error))
