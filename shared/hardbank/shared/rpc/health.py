"""gRPC health. The empty name and each service's own say whether it is ready; "liveness" that the process runs.

"connected" is for the services' own channels, which pass over a replica that has lost its database.
"""

import asyncio
import contextvars
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from hardbank.shared.errors import UnavailableError
from hardbank.shared.rpc.channels import CONNECTED
from hardbank.shared.rpc.status import as_ours

_log = logging.getLogger(__name__)

LIVENESS = "liveness"
SERVICE_NAME = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name
Probe = Callable[[], Awaitable[None]]  # Raises when what it looks at is not ready.

_PROBE_SECONDS = 2
_FRESH_SECONDS = 0.5  # Callers need no token, so they must not be able to load the database.
_WATCH_SECONDS = 1
_CUT_OFF_SECONDS = 25  # Just under a call's wait for the database, so that its next try goes to another replica.


def probe_of(channel: grpc.aio.Channel, service: str) -> Probe:
    async def probe() -> None:
        stub: Any = health_pb2_grpc.HealthStub(channel)
        if (await stub.Check(HealthCheckRequest(service=service))).status != HealthCheckResponse.SERVING:
            raise UnavailableError(f"{service} is not ready")

    return probe


async def problem_of(probes: Sequence[Probe]) -> str:
    """Why the first probe that fails did so. Empty when all pass."""
    probing = asyncio.create_task(_first_failure(probes))
    try:
        await asyncio.wait([probing], timeout=_PROBE_SECONDS)
    finally:
        probing.cancel()  # It is not waited for, since cancelling a query takes 10 s when the server is silent.
    if not probing.done():
        return f"what it depends on gave no answer in {_PROBE_SECONDS} s"
    error = probing.result()
    return str(as_ours(error) or repr(error)) if error else ""


async def _first_failure(probes: Sequence[Probe]) -> Exception | None:
    try:
        for probe in probes:
            await probe()
    except Exception as error:
        return error
    return None


class _Contact:
    """Whether the process's databases have answered lately. One that says that it is full has."""

    def __init__(self, pings: Sequence[Probe]) -> None:
        self._pings = pings
        self._pinging: asyncio.Task[None] | None = None
        self._unanswered_since: float | None = None

    def holds(self) -> bool:
        """Answers at once, from the earlier pings, and starts the next."""
        now = time.monotonic()
        if self._pinging is None or self._pinging.done():
            self._unanswered_since = self._unanswered_since or now
            self._pinging = asyncio.create_task(self._ping(), context=contextvars.Context())
        return now - (self._unanswered_since or now) < _CUT_OFF_SECONDS

    def close(self) -> None:
        self._pings = ()
        if self._pinging:
            self._pinging.cancel()

    async def _ping(self) -> None:
        if not isinstance(await _first_failure(self._pings), UnavailableError):
            self._unanswered_since = None
        await asyncio.sleep(_FRESH_SECONDS)


class Health(health_pb2_grpc.HealthServicer):
    """The health service. It probes only when asked, so an idle server does no work and a command pays nothing."""

    def __init__(self, probes: Mapping[str, Sequence[Probe]], databases: Sequence[Probe]) -> None:
        self._probes = probes
        self._contact = _Contact(databases)
        self._checks: dict[str, asyncio.Task[bool]] = {}
        self._fresh_until: dict[str, float] = {}
        self._problem = ""
        self._leaving = asyncio.Event()

    def leave(self) -> None:
        self._leaving.set()
        self._contact.close()

    async def Check(self, request: HealthCheckRequest, context: Any) -> HealthCheckResponse:
        response = await self._status(request.service)
        if response.status == HealthCheckResponse.SERVICE_UNKNOWN:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such service runs here")
        return response

    async def Watch(self, request: HealthCheckRequest, context: Any) -> AsyncIterator[HealthCheckResponse]:
        last = None
        while True:
            leaving = self._leaving.is_set()
            if (response := await self._status(request.service)) != last:
                yield (last := response)
            if request.service == CONNECTED:  # A process that is stopping is still called by the work that it drains.
                await asyncio.sleep(_WATCH_SECONDS)
                continue
            if leaving:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leaving.wait(), _WATCH_SECONDS)

    async def _status(self, service: str) -> HealthCheckResponse:
        if service in (LIVENESS, CONNECTED):
            serving = service == LIVENESS or self._contact.holds()
        elif service in self._probes:
            serving = not self._leaving.is_set() and await self._is_ready(service)
        else:
            return HealthCheckResponse(status=HealthCheckResponse.SERVICE_UNKNOWN)
        return HealthCheckResponse(status=HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING)

    async def _is_ready(self, service: str) -> bool:
        check = self._checks.get(service)
        if check is None or (check.done() and time.monotonic() > self._fresh_until[service]):
            check = self._checks[service] = asyncio.create_task(self._check(service), context=contextvars.Context())
        return await asyncio.shield(check)

    async def _check(self, service: str) -> bool:
        problem = await problem_of(self._probes[service])
        self._fresh_until[service] = time.monotonic() + _FRESH_SECONDS
        if not service and problem != self._problem:
            self._problem = problem
            _log.warning("%s", f"not ready, because {problem}" if problem else "ready again")
        return not problem
