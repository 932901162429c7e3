"""What a process hands to each service that it starts."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import sqlalchemy as sa

from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.engine import Database
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable import replicas
from hardbank.shared.durable.engine import Engine
from hardbank.shared.rpc.health import Probe
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.audit import Audit
from hardbank.shared.telemetry.export import Exporter

DRAIN_SECONDS = 20  # How long calls in flight get when the process is told to stop.


@dataclass(frozen=True)
class Host:
    server: grpc.aio.Server
    peers: Peers
    exporter: Exporter
    storage: Storage
    config: HardbankSection
    engine: Engine
    # What is put here is closed once every service has stopped.
    resources: AsyncExitStack
    # A server, and not a command that started the services for its own use.
    long_lived: bool
    may_have_replicas: bool
    # Set when no campaign of this process needs the services any more.
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    # What must pass for each service to be ready, by its short name.
    probes: defaultdict[str, list[Probe]] = field(default_factory=lambda: defaultdict(list))
    # Run in order once every service is set up, and before the server answers. Nothing earlier may launch DBOS.
    before_serving: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    # Run once the server answers, and before it stops doing so.
    when_ready: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    when_stopping: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    gauges: dict[metrics.Gauge, metrics.Reader] = field(default_factory=dict)

    @property
    def home(self) -> Path:
        return self.storage.home

    async def database(self, service: str, opening: AbstractAsyncContextManager[Database]) -> Database:
        """Opens a service's database, without which that service is not ready."""
        database = await self.resources.enter_async_context(opening)
        self.probes[service].append(database.ping)
        return database

    def audit(self, service: str) -> Audit:
        audit = Audit(service, self.exporter, self.peers.verdict_store.Record)
        self.when_stopping.append(audit.flush)
        return audit

    def lease(self, database: Database, table: sa.Table) -> AbstractAsyncContextManager[None]:
        """Holds this replica's lease in a service's table, if the database is shared."""
        if not self.engine.is_shared:
            return nullcontext()
        return replicas.present(database, table, self.engine.replica_id, self.config.lease_seconds)
