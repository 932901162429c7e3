"""Tracers, and the OTLP export that the standard OTEL_* variables ask for."""

import os
from typing import TYPE_CHECKING

from opentelemetry.trace import Tracer

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.telemetry import attributes

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor

_QUEUE_SIZE = 65536  # The SDK's 2,048 would drop spans of a fast campaign.


class Exporter:
    """A process's span exporter. OpenTelemetry's SDK loads only if it is `active`."""

    def __init__(self) -> None:
        self._processor = _otlp_processor() if _asked_for() else None
        self._tracers: dict[str, Tracer] = {}
        self.active = self._processor is not None
        self.with_content = self.active and _is_true("HARDBANK_TRACE_CONTENT")

    def tracer(self, service: str) -> Tracer:
        if service not in self._tracers:
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.sampling import ALWAYS_ON

            names = {attributes.SERVICE_NAME: service, attributes.SERVICE_NAMESPACE: "hardbank"}
            provider = TracerProvider(ALWAYS_ON, Resource.create(names), shutdown_on_exit=False)
            if self._processor:
                provider.add_span_processor(self._processor)
            self._tracers[service] = provider.get_tracer("hardbank")
        return self._tracers[service]

    def close(self) -> None:
        if self._processor:
            self._processor.shutdown()


def _is_true(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("true", "1")


def _otlp_setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _asked_for() -> bool:
    if _is_true("OTEL_SDK_DISABLED"):
        return False
    exporters = os.environ.get("OTEL_TRACES_EXPORTER")
    return "otlp" in exporters if exporters else bool(_otlp_setting("ENDPOINT"))


def _otlp_processor() -> "SpanProcessor":
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

    exporter: SpanExporter
    protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        exporter = over_grpc.OTLPSpanExporter()
    elif protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        exporter = over_http.OTLPSpanExporter()
    else:
        raise InvalidInputError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}; use grpc or http/protobuf")
    return BatchSpanProcessor(exporter, None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _QUEUE_SIZE)
