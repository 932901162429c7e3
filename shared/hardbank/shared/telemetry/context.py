"""What a piece of work is about, and how that and its trace cross a gRPC call."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from hardbank.shared import names
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry import attributes
from hardbank.shared.telemetry.export import Exporter

_SUBJECT_KEY = "hardbank-subject-bin"
_PROPAGATOR = TraceContextTextMapPropagator()
_SERVICE_OF = {full: short for short, full in names.SERVICES.items()}


class Subject(NamedTuple):
    campaign_id: str = ""
    round: int = 0
    question_id: str = ""


_NOTHING = Subject()
_subject: ContextVar[Subject] = ContextVar("subject", default=_NOTHING)

# The trace and span ids, in hex, of the open decision when nothing is exported. Setting OpenTelemetry's current span
# would cost as much as all the rest of a decision.
unexported_span: ContextVar[tuple[str, str] | None] = ContextVar("unexported_span", default=None)


def current_subject() -> Subject:
    return _subject.get()


def current_span() -> tuple[str, str]:
    """The ids of the trace and the span, in hex. They are empty outside any."""
    if ids := unexported_span.get():
        return ids
    span = trace.get_current_span().get_span_context()
    return (trace.format_trace_id(span.trace_id), trace.format_span_id(span.span_id)) if span.is_valid else ("", "")


class about:
    """Files the decisions made inside, here or in other services, under this subject."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        self._token = _subject.set(self._subject)

    def __exit__(self, *_: object) -> None:
        _subject.reset(self._token)


def under(trace_id: str, span_id: str) -> AbstractContextManager[None]:
    """Continues a stored trace below one of its spans."""
    return _attached({"traceparent": _traceparent(trace_id, span_id)})


def new_trace() -> AbstractContextManager[None]:
    """Spans made inside start a trace of their own, whatever trace the caller is in."""
    return _attached({})


def trace_headers() -> dict[str, str]:
    """The W3C trace context alone, for the user's own agent."""
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers)
    if ids := unexported_span.get():
        headers["traceparent"] = _traceparent(*ids)
    return headers


def outgoing() -> tuple[tuple[str, str | bytes], ...]:
    """The trace and subject as gRPC metadata, which the client interceptor adds to every call between services."""
    if not (headers := trace_headers()):
        return ()
    return (*headers.items(), (_SUBJECT_KEY, json.dumps(_subject.get()).encode()))


def saved_context() -> dict[str, str]:
    """The trace and subject as text, for work that waits in a queue."""
    return {**trace_headers(), _SUBJECT_KEY: json.dumps(_subject.get())}


@contextmanager
def restored(carrier: dict[str, Any]) -> Iterator[None]:
    """Continues the trace and subject of a saved context, or of a call's metadata."""
    with _attached(carrier), about(_parsed_subject(carrier.get(_SUBJECT_KEY, ""))):
        yield


@contextmanager
def called_from(metadata: dict[str, Any], method: str, exporter: Exporter | None) -> Iterator[None]:
    """Serves a call within its caller's trace, if it has one."""
    if "traceparent" not in metadata:
        yield
        return
    with restored(metadata), _rpc_span(method, exporter) if exporter and exporter.active else nullcontext():
        yield


@contextmanager
def _attached(carrier: dict[str, Any]) -> Iterator[None]:
    token, outer = context.attach(_PROPAGATOR.extract(carrier)), unexported_span.set(None)
    try:
        yield
    finally:
        unexported_span.reset(outer)
        context.detach(token)


def _traceparent(trace_id: str, span_id: str) -> str:
    return f"00-{trace_id}-{span_id}-01"


def _parsed_subject(value: str | bytes) -> Subject:
    try:
        campaign_id, round_number, question_id = json.loads(value)
        return Subject(str(campaign_id), int(round_number), str(question_id))
    except (ValueError, TypeError):
        return _NOTHING


@contextmanager
def _rpc_span(method: str, exporter: Exporter) -> Iterator[None]:
    with exporter.tracer(_SERVICE_OF.get(method.partition("/")[0], names.ORCHESTRATOR)).start_as_current_span(
        method,
        kind=trace.SpanKind.SERVER,
        attributes={attributes.RPC_SYSTEM: "grpc", attributes.RPC_METHOD: method, attributes.RPC_STATUS: "OK"},
        record_exception=False,  # An error's message can quote a question.
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except Exception as error:
            ours = as_ours(error)
            span.set_attribute(attributes.RPC_STATUS, ours.code if ours else "INTERNAL")
            span.set_status(trace.StatusCode.ERROR)
            raise
