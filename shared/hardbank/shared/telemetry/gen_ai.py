"""Spans and metrics of model calls. OpenTelemetry's gen_ai.* names are not yet stable, so they all stand here."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace

from hardbank.shared.errors import HardbankError
from hardbank.shared.models.types import Chat, Completion, Image, Message, ToolCall
from hardbank.shared.telemetry import attributes, metrics
from hardbank.shared.telemetry.context import current_subject
from hardbank.shared.telemetry.export import Exporter

_SETTINGS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "seed": "gen_ai.request.seed",
    "max_tokens": "gen_ai.request.max_tokens",
    "max_completion_tokens": "gen_ai.request.max_tokens",
}
_FINISH_REASONS = {"finished": "stop", "truncated": "length", "refused": "content_filter", "unfinished": "error"}


class ChatSpans:
    """Makes one model's spans. A span covers a call with all its retries."""

    def __init__(
        self, exporter: Exporter, service: str, provider: str, model: str, host: str, port: int, operation: str = "chat"
    ) -> None:
        self._tracer = exporter.tracer(service) if exporter.active else trace.NoOpTracer()
        self._labels = (operation, provider, metrics.model_label(model))
        self._with_content = exporter.with_content
        self._name = f"{operation} {model}"
        self._constant: dict[str, Any] = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "server.address": host,
            "server.port": port,
        }

    @contextmanager
    def chat(self, chat: Chat) -> Iterator[trace.Span]:
        span = self._tracer.start_span(self._name, kind=trace.SpanKind.CLIENT, attributes=self._asked(chat))
        started, error_type = time.monotonic(), ""
        try:
            yield span
        except BaseException as error:
            error_type = error.reason if isinstance(error, HardbankError) else type(error).__name__
            span.set_attribute("error.type", error_type)
            span.set_status(trace.StatusCode.ERROR, str(error) if self._with_content else None)
            raise
        finally:
            metrics.MODEL_DURATION.observe(time.monotonic() - started, *self._labels, error_type)
            span.end()

    def retried(self, span: trace.Span, why: str) -> None:
        metrics.MODEL_RETRIES.add(*self._labels)
        # A server's error can quote the question.
        span.add_event("retry", {"hardbank.retry.cause": why} if self._with_content else None)

    def count_tokens(self, completion: Completion) -> None:
        metrics.MODEL_TOKENS.observe(completion.input_tokens, *self._labels, "input")
        metrics.MODEL_TOKENS.observe(completion.output_tokens, *self._labels, "output")

    def answered(self, span: trace.Span, completion: Completion) -> None:
        self.count_tokens(completion)
        if not span.is_recording():
            return
        reason = "tool_calls" if completion.tool_calls else _FINISH_REASONS[completion.ending]
        values: dict[str, Any] = {
            _SETTINGS[name]: value for name, value in completion.sent.items() if name in _SETTINGS
        }
        values |= {
            "gen_ai.response.model": completion.model,
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.usage.input_tokens": completion.input_tokens,
            "gen_ai.usage.output_tokens": completion.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": completion.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": completion.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": completion.reasoning_tokens,
            "hardbank.usage.estimated": completion.usage_estimated,
        }
        if completion.response_id:
            values["gen_ai.response.id"] = completion.response_id
        if self._with_content:
            reply = _message(Message("assistant", (completion.text,), tuple(completion.tool_calls)))
            values["gen_ai.output.messages"] = json.dumps([reply | {"finish_reason": reason}])
        span.set_attributes(values)

    def _asked(self, chat: Chat) -> dict[str, Any]:
        subject = current_subject()
        ids = {attributes.CAMPAIGN_ID: subject.campaign_id, attributes.QUESTION_ID: subject.question_id}
        values = self._constant | {name: value for name, value in ids.items() if value}
        values["gen_ai.output.type"] = "json" if chat.schema else "text"
        if self._with_content:
            values["gen_ai.input.messages"] = json.dumps([_message(message) for message in chat.messages])
        return values


def _message(message: Message) -> dict[str, Any]:
    parts = [_part(part, message.tool_call_id) for part in message.parts if part]
    return {"role": message.role, "parts": [*parts, *map(_call, message.tool_calls)]}


def _part(part: str | Image, tool_call_id: str) -> dict[str, Any]:
    if isinstance(part, Image):  # Frames would swamp a collector.
        return {"type": "image", "mime_type": part.media_type, "bytes": len(part.data)}
    if tool_call_id:
        return {"type": "tool_call_response", "id": tool_call_id, "response": part}
    return {"type": "text", "content": part}


def _call(call: ToolCall) -> dict[str, Any]:
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
