"""Whether each service is ready, by gRPC's health check. The server in front asks those in other processes."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from hardbank.clients.console.services import Services
from hardbank.shared import names
from hardbank.shared.errors import HardbankError

_WAIT_SECONDS = 5


class Probe(NamedTuple):
    service: str
    seconds: float
    problem: str


def probe_all(services: Services) -> list[Probe]:
    with ThreadPoolExecutor(len(names.SERVICES)) as threads:
        return list(threads.map(partial(_probe, services), names.SERVICES))


def _probe(services: Services, service: str) -> Probe:
    start, problem = time.monotonic(), ""
    try:
        with services.calls() as stubs:
            found = stubs.health.Check(HealthCheckRequest(service=names.SERVICES[service]), timeout=_WAIT_SECONDS)
        if found.status != HealthCheckResponse.SERVING:
            problem = "it is stopped, or cannot reach what it depends on. The server's log has the cause"
    except HardbankError as error:
        problem = str(error)
    return Probe(service, time.monotonic() - start, problem)
