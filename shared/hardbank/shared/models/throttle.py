"""How many calls an endpoint gets at once. There is no limit until it throttles one."""

import asyncio
import math
import time
from collections import deque

_BACK_OFF = 0.75
_CALM_ROUNDS = 8  # Probing can cost every caller a Retry-After, so a lowered limit first stays for a while.
_GROWTH = 0.25  # For each success, so by a quarter each round.


class Throttle:
    """An adaptive limit on calls in flight, which take turns in the order in which they came."""

    def __init__(self) -> None:
        self.limit = math.inf
        self.successes = 0
        self._in_flight = 0
        self._grows_after = 0
        self._last_success = -math.inf
        self._resume_at = -math.inf
        self._alarm: asyncio.TimerHandle | None = None
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self, since: float, max_wait: float) -> bool:
        """Takes a place, for `leave` to give back. False once no call has succeeded for `max_wait` seconds."""
        if not self._waiting and self._has_room():
            self._in_flight += 1
            return True
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            while not turn.done() and (left := self.time_left(since, max_wait)) > 0:
                await asyncio.wait([turn], timeout=left)
        except BaseException:
            if not turn.cancel():  # Its turn came just as it was cancelled.
                self.leave()
            raise
        return not turn.cancel()

    def leave(self) -> None:
        self._in_flight -= 1
        if self._waiting:
            self._admit()

    def time_left(self, since: float, max_wait: float) -> float:
        return max(since, self._last_success) + max_wait - time.monotonic()

    def succeeded(self) -> None:
        self.successes += 1
        self._last_success = time.monotonic()
        if self.successes > self._grows_after:
            self.limit += _GROWTH

    def throttled(self, pause: float) -> None:
        """Call before `leave`. As the refusals of a burst come in, the limit sinks to the calls that were taken."""
        self.limit = min(self.limit, max(int(self._in_flight * _BACK_OFF), 1))
        self._grows_after = self.successes + _CALM_ROUNDS * int(self.limit)
        self._resume_at = max(self._resume_at, time.monotonic() + pause)

    def _has_room(self) -> bool:
        return self._in_flight + 1 <= self.limit and time.monotonic() >= self._resume_at

    def _admit(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if (pause := self._resume_at - time.monotonic()) > 0:
            self._alarm = asyncio.get_running_loop().call_later(pause, self._admit)
            return
        while self._waiting and self._has_room():
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)
