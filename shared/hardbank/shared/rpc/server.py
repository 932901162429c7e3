"""A gRPC server with health, reflection, typed errors and the caller's trace context."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.shared.rpc.channels import SIZE_OPTIONS
from hardbank.shared.rpc.status import abort, as_ours
from hardbank.shared.telemetry.context import called_from
from hardbank.shared.telemetry.export import Exporter

_log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]


class Server:
    def __init__(self, exporter: Exporter | None = None) -> None:
        # With port reuse on, a second server would silently share the first one's port.
        options = [("grpc.so_reuseport", 0), *SIZE_OPTIONS]
        self.grpc = grpc.aio.server(interceptors=[_Boundary(exporter)], options=options)
        self._health: Any = health.aio.HealthServicer()

    def bind(self, address: str) -> str:
        """Returns the address, with the port that was chosen if it was 0."""
        try:
            port = self.grpc.add_insecure_port(address)
        except RuntimeError as error:
            raise PreconditionError(f"cannot listen on {address}; is it in use?", reason="ADDRESS_IN_USE") from error
        return address if address.startswith("unix:") else f"{address.rpartition(':')[0]}:{port}"

    async def start(self, services: Sequence[str]) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], self.grpc)
        for service in ("", *services):
            await self._health.set(service, health_pb2.HealthCheckResponse.SERVING)
        await self.grpc.start()

    async def stop(self, grace: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self.grpc.stop(grace)


def handler_for(client_streams: bool | None, server_streams: bool | None) -> tuple[str, Callable[..., Any]]:
    """The name of an RPC's shape, such as "unary_stream", and gRPC's maker of handlers for it."""
    shape = "_".join("stream" if streams else "unary" for streams in (client_streams, server_streams))
    return shape, getattr(grpc, f"{shape}_rpc_method_handler")


class _Boundary(grpc.aio.ServerInterceptor):
    """Every call to a service of ours passes through here."""

    def __init__(self, exporter: Exporter | None) -> None:
        self._exporter = exporter

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler = await continuation(handler_call_details)
        method = handler_call_details.method.lstrip("/")
        if handler is None or not method.startswith("hardbank."):
            return handler
        shape, make = handler_for(handler.request_streaming, handler.response_streaming)
        guard = self._guard_stream if handler.response_streaming else self._guard_unary
        return make(guard(method, getattr(handler, shape)), handler.request_deserializer, handler.response_serializer)

    def _guard_unary(self, method: str, serve: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
        async def guarded(request: Any, context: Context) -> Any:
            try:
                with called_from(context.invocation_metadata(), method, self._exporter):
                    return await serve(request, context)
            except Exception as error:
                await _refuse(method, context, error)

        return guarded

    def _guard_stream(self, method: str, serve: Callable[..., AsyncIterator[Any]]) -> Callable[..., Any]:
        async def guarded(request: Any, context: Context) -> None:
            responses: Any = serve(request, context)
            try:
                with called_from(context.invocation_metadata(), method, self._exporter):
                    try:
                        async for response in responses:
                            await context.write(response)
                    finally:
                        await responses.aclose()  # When the caller goes away, the work stops now.
            except Exception as error:
                if not context.cancelled():
                    await _refuse(method, context, error)

        return guarded


async def _refuse(method: str, context: Context, error: Exception) -> None:
    ours = as_ours(error)
    if ours is None:
        _log.error("%s failed", method, exc_info=error)
        ours = HardbankError(f"{method} failed with {type(error).__name__}: {error}")
    await abort(context, ours)
