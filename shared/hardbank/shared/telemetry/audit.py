"""The audit trail: each decision is an OpenTelemetry span, and a row in VerdictStore."""

import asyncio
import json
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry import context, trace

from hardbank.shared import names
from hardbank.shared.batching import Batcher
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry import attributes, journal
from hardbank.shared.telemetry.context import current_subject
from hardbank.shared.telemetry.export import Exporter
from hardbank.v1 import decision_pb2
from hardbank.v1.decision_pb2 import Decision, DecisionKind, DecisionStatus
from hardbank.v1.verdict_store_pb2 import RecordRequest

_log = logging.getLogger(__name__)
_SUCCESSES = (decision_pb2.DECISION_STATUS_OK, decision_pb2.DECISION_STATUS_HUMAN_REVIEW)
_NANOS = 10**9
_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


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
        self._exporter = exporter
        self._tracer = exporter.tracer(service) if exporter.active else None
        self._record = record
        self._outbox: Batcher[Decision, None] = Batcher(self._send, weigh=Decision.ByteSize)

    @contextmanager
    def decision(
        self, name: str, kind: DecisionKind.ValueType, trail: list[Decision] | None = None, /, **given: object
    ) -> Iterator[Note]:
        """Records the block as one decision.

        With a `trail` the decision is appended to it, for the caller to commit along with what it explains.
        Otherwise it is sent in the background. Work that is cancelled decided nothing, and leaves no row.
        """
        note = Note()
        parent = trace.get_current_span().get_span_context()
        started = time.time_ns()
        span = self._tracer.start_span(name, start_time=started) if self._tracer else _unexported_span(parent)
        failure = None
        token = context.attach(trace.set_span_in_context(span))
        try:
            yield note
        except Exception as error:
            failure = error
            note.status = decision_pb2.DECISION_STATUS_ERROR
            note.summary = f"Failed: {as_ours(error) or repr(error)}"
        finally:
            context.detach(token)
        decision = self._row(name, kind, given, note, span, started)
        decision.parent_span_id = trace.format_span_id(parent.span_id) if parent.is_valid else ""
        if self._tracer:
            self._export(span, decision, note)
        journal.decided(decision)
        if trail is not None:
            trail.append(decision)
        elif decision.campaign_id:
            self._outbox.submit(decision).add_done_callback(_report_loss)
        if failure:
            raise failure

    async def flush(self) -> None:
        await self._outbox.flush()

    def _row(
        self, name: str, kind: DecisionKind.ValueType, given: object, note: Note, span: trace.Span, started: int
    ) -> Decision:
        ids, subject = span.get_span_context(), current_subject()
        decision = Decision(
            trace_id=trace.format_trace_id(ids.trace_id),
            span_id=trace.format_span_id(ids.span_id),
            campaign_id=subject.campaign_id,
            question_id=subject.question_id,
            round=subject.round,
            service=self.service,
            name=name,
            kind=kind,
            status=note.status,
            summary=note.summary,
            input_json=_as_json(given),
            output_json=_as_json(note.output),
        )
        start, duration = decision.start_time, decision.duration
        start.seconds, start.nanos = divmod(started, _NANOS)
        duration.seconds, duration.nanos = divmod(max(time.time_ns() - started, 0), _NANOS)
        return decision

    def _export(self, span: trace.Span, decision: Decision, note: Note) -> None:
        values = {
            attributes.CAMPAIGN_ID: decision.campaign_id,
            attributes.QUESTION_ID: decision.question_id,
            attributes.KIND: names.DECISION_KINDS[decision.kind],
            attributes.STATUS: names.DECISION_STATUSES[decision.status],
            attributes.VERDICT: str(note.output.get("verdict", "")),
        }
        if self._exporter.with_content:
            values[attributes.SUMMARY] = decision.summary
            values[attributes.INPUT] = decision.input_json
            values[attributes.OUTPUT] = decision.output_json
        span.set_attributes({key: value for key, value in values.items() if value})
        span.set_attribute(attributes.ROUND, decision.round)
        span.set_status(trace.StatusCode.OK if decision.status in _SUCCESSES else trace.StatusCode.ERROR)
        span.end(ended_at(decision))

    async def _send(self, decisions: list[Decision]) -> list[None]:
        await self._record(RecordRequest(decisions=decisions))
        return [None] * len(decisions)


def ended_at(decision: Decision) -> int:
    """Nanoseconds since the epoch."""
    start, duration = decision.start_time, decision.duration
    return (start.seconds + duration.seconds) * _NANOS + start.nanos + duration.nanos


def _unexported_span(parent: trace.SpanContext) -> trace.Span:
    """A span that is only its ids, which is all that the stored row needs when nothing is exported."""
    trace_id = parent.trace_id if parent.is_valid else random.getrandbits(128) or 1
    ids = trace.SpanContext(trace_id, random.getrandbits(64) or 1, False, _SAMPLED, parent.trace_state)
    return trace.NonRecordingSpan(ids)


def _report_loss(sent: asyncio.Future[None]) -> None:
    if error := sent.exception():
        _log.error("a span of the audit trail was not stored: %s", as_ours(error) or repr(error))
