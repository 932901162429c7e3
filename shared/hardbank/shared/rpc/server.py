"""A gRPC server with health, reflection, access control, typed errors and the caller's trace context."""

import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health_pb2_grpc

from hardbank.shared import wording
from hardbank.shared.access.addresses import without_queries
from hardbank.shared.access.callers import SERVICE, called_by, current_caller
from hardbank.shared.access.guard import Guard
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.shared.rpc import health, reflection
from hardbank.shared.rpc.channels import SERVER_OPTIONS
from hardbank.shared.rpc.latest import may_say_latest, resolve_latest
from hardbank.shared.rpc.load import Load
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import abort, as_ours
from hardbank.shared.telemetry import journal
from hardbank.shared.telemetry.context import called_from
from hardbank.shared.telemetry.export import Exporter

_log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]

# Probes carry no token, and reflection tells only what the published protos do.
_OPEN_SERVICES = (health.SERVICE_NAME, *reflection.SERVICE_NAMES)


class Server:
    def __init__(self, interceptor: "Interceptor") -> None:
        self.grpc = grpc.aio.server(interceptors=[interceptor], options=SERVER_OPTIONS)
        # For each call, gRPC would wait afresh on a task for every registered method. The generic handlers suffice.
        self.grpc.add_registered_method_handlers = lambda *_: None  # type: ignore[method-assign]
        self._health: health.Health | None = None

    def bind(self, address: str, tls: grpc.ServerCredentials | None = None) -> str:
        """Returns the address, with the port that was chosen if it was 0."""
        try:
            port = self.grpc.add_secure_port(address, tls) if tls else self.grpc.add_insecure_port(address)
        except RuntimeError as error:
            raise PreconditionError(f"cannot listen on {address}; is it in use?", reason="ADDRESS_IN_USE") from error
        return address if address.startswith("unix:") else f"{address.rpartition(':')[0]}:{port}"

    async def start(
        self,
        services: Mapping[str, Sequence[health.Probe]],
        own: Sequence[health.Probe],
        databases: Sequence[health.Probe] = (),
    ) -> None:
        """Starts serving. The probes must pass for each service, and for the process, to be ready."""
        self._health = health.Health({"": own, **services}, databases)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        reflection.add_reflection(self.grpc, [*services, *_OPEN_SERVICES])
        await self.grpc.start()

    def leave(self) -> None:
        """Reports the server as not ready from now on, though it still answers."""
        if self._health:
            self._health.leave()

    async def stop(self, grace: float) -> None:
        self.leave()
        await self.grpc.stop(grace)


def handler_for(client_streams: bool | None, server_streams: bool | None) -> tuple[str, Callable[..., Any]]:
    """The name of an RPC's shape, such as "unary_stream", and gRPC's maker of handlers for it."""
    shape = "_".join("stream" if streams else "unary" for streams in (client_streams, server_streams))
    return shape, getattr(grpc, f"{shape}_rpc_method_handler")


@dataclass
class Interceptor(grpc.aio.ServerInterceptor):
    """The server interceptor: access control, load limit, trace and errors, for all but health and reflection."""

    guard: Guard
    load: Load
    peers: Peers
    exporter: Exporter

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler = await continuation(handler_call_details)
        method = handler_call_details.method.lstrip("/")
        if handler is None or method.partition("/")[0] in _OPEN_SERVICES:
            return handler
        shape, make = handler_for(handler.request_streaming, handler.response_streaming)
        serve = getattr(handler, shape)
        serve = partial(_write_all if handler.response_streaming else _answer, serve)
        guarded = self._guarded(method, serve, streams=shape != "unary_unary")
        return make(guarded, handler.request_deserializer, handler.response_serializer)

    def _guarded(self, method: str, serve: Callable[..., Awaitable[Any]], *, streams: bool) -> Callable[..., Any]:
        async def guarded(request: Any, context: Context) -> Any:
            received: Any = context.invocation_metadata() or ()
            metadata = {key: value for key, value in received}  # noqa: C416 (aio metadata is no list of pairs)
            try:
                caller, secret_hash = await self.guard.admit(method, request, metadata, context.peer())
                counted = nullcontext() if caller == SERVICE else self.load.taking(method)
                with (
                    counted,
                    called_by(caller),
                    called_from(metadata, method, self.exporter),
                    wording.as_asked(metadata),
                ):
                    if may_say_latest(caller, method):
                        await resolve_latest(self.peers, request)
                    if secret_hash is None or not streams:
                        return await serve(request, context)
                    async with self.guard.until_revoked(secret_hash):
                        return await serve(request, context)
            except Exception as error:
                if not (streams and context.cancelled()):
                    with called_from(metadata, method, None):  # For the log line's trace id.
                        await _refuse(method, context, error)

        return guarded


def _for_caller(response: Any) -> Any:
    """A response that is only forwarded is bytes, and the process that made it has seen to it."""
    return response if current_caller() == SERVICE else without_queries(response)


async def _answer(serve: Callable[..., Awaitable[Any]], request: Any, context: Context) -> Any:
    return _for_caller(await serve(request, context))


async def _write_all(serve: Callable[..., AsyncGenerator[Any]], request: Any, context: Context) -> None:
    async with aclosing(serve(request, context)) as responses:  # When the caller goes away, the work stops now.
        async for response in responses:
            try:
                await context.write(_for_caller(response))
            except grpc.aio.InternalError:  # The caller went away in the middle of this message.
                return


async def _refuse(method: str, context: Context, error: Exception) -> None:
    ours = as_ours(error)
    if ours is None:
        _log.error("%s failed", method, exc_info=error)
        ours = HardbankError(f"{method} failed with {type(error).__name__}: {error}")
    journal.rpc_failed(method, ours)
    await abort(context, ours)
