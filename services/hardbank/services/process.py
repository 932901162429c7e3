"""Runs some or all of the services behind one gRPC server."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pathlib import Path

from hardbank.shared import names
from hardbank.shared.config import HardbankSection
from hardbank.shared.rpc.channels import is_loopback
from hardbank.shared.rpc.forwarding import forward
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.server import Server
from hardbank.shared.telemetry.export import Exporter
from hardbank.shared.wiring import Host

_GRACE_SECONDS = 2


@asynccontextmanager
async def running(
    services: Sequence[str], listen: str, elsewhere: Mapping[str, str], config: HardbankSection, *, long_lived: bool
) -> AsyncIterator[str]:
    """Yields the address to call. `elsewhere` has the addresses of the services that other processes run."""
    async with AsyncExitStack() as stack:
        exporter = Exporter()
        stack.callback(exporter.close)
        server = Server(exporter)
        address = _reachable(server.bind(listen))
        peers = Peers({**elsewhere, **dict.fromkeys(services, address)})
        stack.push_async_callback(peers.close)
        local_only = is_loopback(listen.rpartition(":")[0]) or listen.startswith("unix:")
        host = Host(server.grpc, peers, exporter, Path(config.home).absolute(), config, local_only, long_lived)
        for service in services:
            module = import_module(f"hardbank.services.{service.replace('-', '_')}.servicer")
            await stack.enter_async_context(module.serve(host))
        forwarded = _forwarded(services, local_only)
        for service in forwarded:
            forward(server.grpc, names.SERVICES[service], peers.channels[service])
        await server.start([names.SERVICES[service] for service in (*services, *forwarded)])
        stack.push_async_callback(server.stop, _GRACE_SECONDS)
        for stop in reversed(host.when_stopping):
            stack.push_async_callback(stop)
        await asyncio.gather(*(ready() for ready in host.when_ready))
        yield address


def _forwarded(services: Sequence[str], local_only: bool) -> list[str]:
    """The Orchestrator's port answers for the others. Beyond loopback, not for those that call out to models."""
    if names.ORCHESTRATOR not in services:
        return []
    wanted = names.SERVICES if local_only else (names.VERDICT_STORE, names.MATERIALS)
    return [service for service in wanted if service not in services]


def _reachable(address: str) -> str:
    host, _, port = address.rpartition(":")
    return f"127.0.0.1:{port}" if host in ("0.0.0.0", "[::]") else address
