"""Calls to the services' MaintenanceService."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

import grpc

from hardbank.shared.errors import HardbankError
from hardbank.shared.maintenance.archive import STORES
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.maintenance_pb2 import ExamineResponse, MaintainResponse
from hardbank.v1.maintenance_pb2_grpc import MaintenanceServiceStub

if TYPE_CHECKING:
    from hardbank.v1.maintenance_pb2_grpc import MaintenanceServiceAsyncStub

R = TypeVar("R", ExamineResponse, MaintainResponse)

_REPEATS = 8


def stub_of(peers: Peers, service: str) -> "MaintenanceServiceAsyncStub":
    return MaintenanceServiceStub(peers.channels[service])


async def each_replica(call: Callable[..., Awaitable[R]], request: Any, **options: Any) -> AsyncIterator[R]:
    """A channel takes its replicas in turn, so this asks until it has met only known ones for a while."""
    repeats = 0
    while repeats < _REPEATS:
        response = await call(request, **options)
        if response.process_id in request.seen_process_ids:
            repeats += 1
        else:
            repeats = 0
            request.seen_process_ids.append(response.process_id)
            yield response


class StoreStream:
    """A stream to one store's service, which stays with one replica. `calls` cancels it.

    Each message is answered before the next is sent, because writing to a stream that has failed loses its status.
    """

    def __init__(self, peers: Peers, store: str, method: str, calls: ExitStack) -> None:
        self._store = store
        self._call = getattr(stub_of(peers, STORES[store]), method)()
        calls.callback(self._call.cancel)

    async def send(self, message: object) -> None:
        try:
            await self._call.write(message)
        except (asyncio.InvalidStateError, grpc.RpcError):
            while await self.receive() is not None:  # Its status has the cause.
                pass
            raise self._broke_off() from None

    async def receive(self) -> Any:
        """None at the end."""
        response = await self._call.read()
        return None if response is grpc.aio.EOF else response

    async def answer(self) -> Any:
        if (response := await self.receive()) is None:
            raise self._broke_off()
        return response

    async def ask(self, message: object) -> Any:
        await self.send(message)
        return await self.answer()

    def _broke_off(self) -> HardbankError:
        return HardbankError(f"{STORES[self._store]} broke off its work on the {self._store} tables")
