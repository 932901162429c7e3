"""What a process hands to each service that it starts."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from hardbank.shared.config import HardbankSection
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.audit import Audit
from hardbank.shared.telemetry.export import Exporter


@dataclass(frozen=True)
class Host:
    server: grpc.aio.Server
    peers: Peers
    exporter: Exporter
    home: Path
    config: HardbankSection
    # A server, and not a command that started the services for its own use.
    long_lived: bool
    # Run once the server answers, and before it stops doing so.
    when_ready: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    when_stopping: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    gauges: dict[metrics.Gauge, metrics.Reader] = field(default_factory=dict)

    def audit(self, service: str) -> Audit:
        audit = Audit(service, self.exporter, self.peers.verdict_store.Record)
        self.when_stopping.append(audit.flush)
        return audit
