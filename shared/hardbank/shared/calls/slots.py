"""A limit on calls at once that holds across processes.

Each process leases a share of the slots from VerdictStore in the background, so a call costs no round trip.
"""

import asyncio
import contextvars
import time
import uuid
from collections import deque
from contextlib import suppress

import grpc

from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.verdict_store_pb2 import LeaseSlotsRequest

_SETTLED_SECONDS = 0.4
_UNSETTLED_SECONDS = 0.05  # While slots are on their way from one holder to another.
_RPC_SECONDS = 60
_TRUSTED = 0.8  # Of a lease's lifetime.


class LeasedSlots:
    """A semaphore over all processes. Callers take turns in the order in which they came."""

    def __init__(self, peers: Peers, pool: str, limit: int) -> None:
        self._store = peers.verdict_store
        self._request = LeaseSlotsRequest(pool=pool, holder_id=uuid.uuid4().hex, limit=limit)
        self._in_use = 0
        self._granted = 0
        self._granted_until = 0.0
        self._peak = 0  # Of the demand since the last renewal, because it dips between one call and the next.
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._more_wanted = asyncio.Event()
        self._renewer: asyncio.Task[None] | None = None

    async def __aenter__(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._peak = max(self._peak, self._demand())
        if self._peak > self._request.wanted:
            self._more_wanted.set()
        if self._renewer is None or self._renewer.done():
            self._renewer = asyncio.create_task(self._keep_renewing(), context=contextvars.Context())
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.exception() is None:  # Its turn came just as it was cancelled.
                await self.__aexit__()
            elif turn in self._waiting:
                self._waiting.remove(turn)
            raise

    async def __aexit__(self, *_: object) -> None:
        self._in_use -= 1
        self._admit()

    def _demand(self) -> int:
        return min(self._in_use + len(self._waiting), self._request.limit)

    def _admit(self) -> None:
        while self._waiting and self._in_use < self._granted and time.monotonic() < self._granted_until:
            if not (turn := self._waiting.popleft()).done():
                self._in_use += 1
                turn.set_result(None)

    async def _keep_renewing(self) -> None:
        """Renews the lease until it is given back, or cannot be."""
        while True:
            self._more_wanted.clear()
            try:
                pause = await self._renew()
            except grpc.RpcError as error:
                self._granted, pause = 0, _SETTLED_SECONDS
                while self._waiting:
                    if not (turn := self._waiting.popleft()).done():
                        turn.set_exception(from_rpc_error(error))
            except grpc.aio.UsageError:  # The process is stopping.
                return
            if not (self._request.wanted or self._demand()):
                return
            await asyncio.sleep(_UNSETTLED_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._more_wanted.wait()

    async def _renew(self) -> float:
        """Renews the lease, and gives the seconds until the next renewal."""
        request, asked = self._request, time.monotonic()
        request.wanted, self._peak = self._peak, self._demand()
        self._granted = min(self._granted, request.wanted)
        request.held = max(self._in_use, self._granted)  # The most that it may use before the answer comes.
        lease = await self._store.LeaseSlots(request, timeout=_RPC_SECONDS)
        lifetime = lease.lifetime.ToNanoseconds() / 1e9
        self._granted, self._granted_until = lease.granted, asked + lifetime * _TRUSTED
        self._admit()
        moving = lease.granted < lease.share or request.held > max(lease.share, self._in_use)
        return 0 if moving else _SETTLED_SECONDS
