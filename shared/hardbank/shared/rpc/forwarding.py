"""Forwards calls to a service in another process, so that callers need only one address."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf import descriptor_pool

from hardbank.shared.access.callers import current_caller
from hardbank.shared.access.guard import on_behalf_of
from hardbank.shared.rpc.server import Context, handler_for


def forward(server: grpc.aio.Server, service: str, channel: grpc.aio.Channel) -> None:
    handlers = {}
    for method in descriptor_pool.Default().FindServiceByName(service).methods:
        shape, make = handler_for(method.client_streaming, method.server_streaming)
        call = getattr(channel, shape)(f"/{service}/{method.name}")
        handlers[method.name] = make(_relay_stream(call) if method.server_streaming else _relay_unary(call))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])


def _metadata() -> tuple[tuple[str, str | bytes], ...]:
    """Names the caller, in place of its token, so that the service behind applies the same rules."""
    return (on_behalf_of(current_caller()),)


def _relay_unary(call: Any) -> Callable[..., Any]:
    async def relay(request: Any, context: Context) -> Any:
        return await call(request, timeout=context.time_remaining(), metadata=_metadata())

    return relay


def _relay_stream(call: Any) -> Callable[..., Any]:
    async def relay(request: Any, context: Context) -> AsyncIterator[Any]:
        responses = call(request, timeout=context.time_remaining(), metadata=_metadata())
        try:
            async for response in responses:
                yield response
        finally:
            responses.cancel()

    return relay
