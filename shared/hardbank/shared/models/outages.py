"""Tells a model or an agent that has stopped answering from questions that always fail.

After a run of failures, calls are held back while one caller probes with requests that should work. If one does, the
calls go on. If none does for `outage_seconds`, the model gets no more calls in that stage.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from hardbank.shared.domain.trials import STOPPED_ANSWERING
from hardbank.shared.models.errors import NotAnsweringError

Probe = Callable[[int, float], Awaitable[None]]  # Takes its number, from 0, and its time-out. It reports how it went.

_SILENT_SECONDS = 60  # Calls that hang fail too slowly to be counted, so two failures in this long are enough.
_LEAST_PROBES = 3
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT = 1 / 15  # Of `outage_seconds`.
_LEAST_PROBE_SECONDS = 30
_SLOWER = 10  # A request hangs when it takes this many times as long as the slowest that worked.
_IDLE_SECONDS = 900  # Then it is forgotten, with the request that it holds.


class Breaker:
    """The health of one model, in one run of one stage."""

    def __init__(self, name: str, outage_seconds: float) -> None:
        self.known_good: Any = None  # The latest request that was answered.
        self.failures = 0  # In a row.
        self.weight = 0.0  # Of those.
        self.recoveries = 0  # Outages that have ended.
        self.last_success = time.monotonic()
        self._name = name
        self._outage_seconds = outage_seconds
        self._failing_since = 0.0
        self._slowest = 0.0
        self._cause = ""
        self._in_doubt = False
        self._in_outage = False
        self._given_up = ""
        self._probing = asyncio.Lock()

    @property
    def hangs_after(self) -> float:
        """The seconds after which a reply is no longer expected. Until one has come, any wait may be normal."""
        return _SLOWER * self._slowest or math.inf

    def succeeded(self, began: float) -> None:
        self.last_success = time.monotonic()
        self._slowest = max(self._slowest, self.last_success - began)
        self.recoveries += self._in_outage
        self.failures, self.weight = 0, 0
        self._in_doubt, self._in_outage, self._given_up = False, False, ""

    def failed(self, began: float, cause: str, weight: float) -> None:
        """Probing starts when the weights of the failures in a row add up to 1."""
        if not self.failures:
            self._failing_since = max(began, self.last_success)
        self.failures, self.weight, self._cause = self.failures + 1, self.weight + weight, cause
        if self.weight >= 1 or time.monotonic() - self._failing_since >= _SILENT_SECONDS:
            self.doubt()

    def doubt(self) -> None:
        """Has the next caller probe, unless there was only one failure."""
        self._in_doubt |= self.failures > 1

    async def wait(self, probe: Probe, timeout: float) -> bool:
        """Returns once calls may be made, and says whether it held this one. Raises NotAnsweringError if none may."""
        if not self._in_doubt:
            return False
        async with self._probing:
            if self._in_doubt and not self._given_up:
                await self._probe(probe, timeout)
            if self._given_up:
                raise NotAnsweringError(self._given_up)
        return True

    async def _probe(self, probe: Probe, timeout: float) -> None:
        timeout = min(timeout, max(_LEAST_PROBE_SECONDS, self.hangs_after))
        began, probes, wait = time.monotonic(), 0, _FIRST_WAIT_SECONDS
        while self._in_doubt:  # A call that was in flight may end it too.
            if probes >= _LEAST_PROBES and time.monotonic() - began >= self._outage_seconds:
                self._given_up = (
                    f"{self._name} {STOPPED_ANSWERING} {self.failures:,} requests in a row failed, over "
                    f"{time.monotonic() - self._failing_since:,.0f} s. The last: {self._cause.rstrip('.')}"
                )
                return
            await probe(probes, timeout)
            if self._in_doubt:
                self._in_outage, probes = True, probes + 1
                await asyncio.sleep(wait := min(wait, self._outage_seconds * _LONGEST_WAIT))
                wait *= 2


class Breakers:
    """One service's breakers."""

    def __init__(self, outage_seconds: float) -> None:
        self._outage_seconds = outage_seconds
        self._breakers: dict[tuple[str, object], tuple[Breaker, float]] = {}

    def get(self, stage_id: str, model: object, name: str) -> Breaker | None:
        """`model` is what tells it from the others. Work outside a stage has no breaker."""
        if not stage_id:
            return None
        now = time.monotonic()
        if found := self._breakers.get((stage_id, model)):
            breaker = found[0]
        else:
            self._breakers = {key: held for key, held in self._breakers.items() if now - held[1] < _IDLE_SECONDS}
            breaker = Breaker(name, self._outage_seconds)
        self._breakers[stage_id, model] = breaker, now
        return breaker

    def hangs_after(self, stage_id: str) -> float:
        """That of the stage's slowest model."""
        waits = (breaker.hangs_after for (stage, _), (breaker, _) in self._breakers.items() if stage == stage_id)
        return max(waits, default=math.inf)
