"""Runs some or all of the services behind one gRPC server."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from hardbank.services.access.servicer import Access
from hardbank.services.ops.process_servicer import Maintenance
from hardbank.shared import names
from hardbank.shared.access import credentials
from hardbank.shared.access.guard import Guard
from hardbank.shared.access.remote import RemoteVerifier
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable.engine import Engine
from hardbank.shared.errors import PreconditionError
from hardbank.shared.rpc.channels import is_loopback
from hardbank.shared.rpc.forwarding import forward
from hardbank.shared.rpc.health import Probe, probe_of
from hardbank.shared.rpc.load import Load
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.private_socket import private_socket
from hardbank.shared.rpc.security import server_credentials
from hardbank.shared.rpc.server import Interceptor, Server
from hardbank.shared.telemetry.export import Exporter
from hardbank.shared.wiring import DRAIN_SECONDS, Host
from hardbank.v1.access_pb2_grpc import add_AccessServiceServicer_to_server
from hardbank.v1.maintenance_pb2_grpc import add_MaintenanceServiceServicer_to_server
from hardbank.v1.ops_pb2_grpc import add_OpsServiceServicer_to_server

_GRACE_SECONDS = 2
_BESIDE_ORCHESTRATOR = ("hardbank.v1.AccessService", "hardbank.v1.OpsService", "hardbank.v1.WebhookService")


class Addresses(NamedTuple):
    # The port, or the socket again when there is none.
    public: str
    # For this user alone, who needs no token there.
    socket: str


@asynccontextmanager
async def running(
    services: Sequence[str], listen: str | None, elsewhere: Mapping[str, str], config: HardbankSection
) -> AsyncIterator[Addresses]:
    """A server has a port to `listen` on, and a command has none. `elsewhere` says where the other services are."""
    storage, in_front = Storage.of(config), names.ORCHESTRATOR in services
    home = storage.home
    async with AsyncExitStack() as stack:
        exporter = Exporter()
        stack.callback(exporter.close)
        socket = stack.enter_context(private_socket(home if listen and in_front else None))
        key = _service_key(services, home)
        peers = Peers({**elsewhere, **dict.fromkeys(services, socket)}, config, key)
        stack.push_async_callback(peers.close)
        resources = await stack.enter_async_context(AsyncExitStack())
        access = Access(storage, resources, peers) if in_front else None
        on_loopback = listen is None or is_loopback(listen.rpartition(":")[0])
        if not on_loopback:
            await _require_secrets(str(listen), access)
        shared_home = None if credentials.given_service_key() or storage.url else home
        verifier = access or RemoteVerifier(peers.channels[names.ORCHESTRATOR], shared_home)
        guard = Guard(verifier, key, config.profiles, on_loopback=on_loopback, behind=not in_front)
        server = Server(Interceptor(guard, Load(config.max_requests), peers, exporter))
        public = _reachable(server.bind(listen, server_credentials(config))) if listen else socket
        server.bind(socket)
        replicated = bool(listen and (storage.url or names.SERVICES.keys() - services))
        long_lived = bool(listen)
        engine = Engine(storage, is_server=long_lived, has_orchestrator=in_front)
        host = Host(server.grpc, peers, exporter, storage, config, engine, resources, long_lived, replicated)
        if listen and config.metrics_port is not None:
            from hardbank.shared.telemetry import prometheus

            metrics_host = config.metrics_host or listen.rpartition(":")[0]
            await stack.enter_async_context(prometheus.serving(metrics_host, config.metrics_port, host.gauges))
        await _add_services(services, access, host)
        stack.push_async_callback(engine.close)
        for prepare in (engine.migrate, *host.before_serving):
            await prepare()
        await server.start(*_readiness(services, host), [ping for each in services for ping in host.probes[each]])
        stack.callback(host.gauges.clear)  # Before their databases close.
        _register_shutdown(server, host, stack, calls_itself=in_front or len(services) > 1)
        await asyncio.gather(*(ready() for ready in host.when_ready))
        yield Addresses(public, socket)


async def _add_services(services: Sequence[str], access: Access | None, host: Host) -> None:
    """The Orchestrator's server answers for every service."""
    for service in services:
        if service == names.ORCHESTRATOR:
            await _add_orchestrator(host)
        else:
            module = import_module(f"hardbank.services.{service.replace('-', '_')}.servicer")
            await module.add_to(host)
    add_MaintenanceServiceServicer_to_server(Maintenance(services, host.config), host.server)
    if access is None:
        return
    add_AccessServiceServicer_to_server(access, host.server)
    for service in names.SERVICES.keys() - services:
        forward(host.server, names.SERVICES[service], host.peers.channels[service])


async def _add_orchestrator(host: Host) -> None:
    """Connects the Orchestrator with the webhooks and ops, none of which imports another."""
    from hardbank.services.ops.servicer import Ops
    from hardbank.services.orchestrator import servicer as orchestrator
    from hardbank.services.orchestrator import store
    from hardbank.services.webhooks import campaign_events
    from hardbank.services.webhooks import servicer as webhooks

    # One database, so that a change to a campaign and the deliveries that report it are one commit.
    database = await host.resources.enter_async_context(store.STORE.open(host.storage))
    deliver = await webhooks.add_to(host, database)
    campaigns = store.Campaigns(database, on_change=campaign_events.enqueue, after_write=deliver)
    runner = await orchestrator.add_to(host, campaigns)
    operations = Ops(host, campaigns.alive, forget_runs=runner.forget_runs, after_restore=deliver)
    add_OpsServiceServicer_to_server(operations, host.server)


def _readiness(services: Sequence[str], host: Host) -> tuple[dict[str, list[Probe]], list[Probe]]:
    """For each service that the server answers for, and for the process: its own databases, and VerdictStore.

    No other peer counts, or one that is down would take every service out of a load balancer.
    """
    probes = host.probes
    for service in names.SERVICES.keys() - services:
        probes[service] = [probe_of(host.peers.channels[service], names.SERVICES[service])]
    needs = {service: list(dict.fromkeys(probes[service] + probes[names.VERDICT_STORE])) for service in services}
    answered = {names.SERVICES[service]: each for service, each in needs.items()}
    if names.ORCHESTRATOR in services:
        answered = {full: probes[service] for service, full in names.SERVICES.items()} | answered
        answered |= dict.fromkeys(_BESIDE_ORCHESTRATOR, needs[names.ORCHESTRATOR])
    answered["hardbank.v1.MaintenanceService"] = []
    return answered, list(dict.fromkeys(probe for each in needs.values() for probe in each))


def _register_shutdown(server: Server, host: Host, stack: AsyncExitStack, *, calls_itself: bool) -> None:
    """A lone service stops serving first, so callers use its replicas. Several stop last, as they call each other."""

    async def stop_serving(grace: float) -> None:
        host.stopping.set()
        await server.stop(grace)

    stack.push_async_callback(stop_serving, _GRACE_SECONDS)
    for stop in reversed(host.when_stopping):
        stack.push_async_callback(stop)
    if not calls_itself:
        stack.push_async_callback(stop_serving, DRAIN_SECONDS)
    stack.callback(server.leave)


def _service_key(services: Sequence[str], home: Path) -> str:
    if key := credentials.given_service_key():
        return key
    return credentials.service_key_of(home) if names.SERVICES.keys() - services else credentials.new_secret()


async def _require_secrets(listen: str, access: Access | None) -> None:
    if access and not await access.has_valid_tokens():
        raise PreconditionError(
            f"{listen} is beyond loopback, and this home has no valid token. "
            "Make one first: hardbank token create NAME --role admin",
            reason="NO_TOKENS",
        )
    if not (access or credentials.given_service_key()):
        raise PreconditionError(
            f"{listen} is beyond loopback, so this service needs {credentials.SERVICE_KEY_VARIABLE}, "
            "the same as the Orchestrator's, to check tokens",
            reason="NO_SERVICE_KEY",
        )


def _reachable(address: str) -> str:
    host, _, port = address.rpartition(":")
    return f"127.0.0.1:{port}" if host in ("0.0.0.0", "[::]") else address
