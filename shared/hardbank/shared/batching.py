"""Lets concurrent callers share one round trip or one commit."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from google.protobuf.message import Message

T = TypeVar("T")
R = TypeVar("R")
M = TypeVar("M", bound=Message)

MESSAGE_BUDGET = 2 * 1024 * 1024  # Leaves room for one more item under gRPC's 4 MiB.
_PATIENCE_SECONDS = 0.01
_WOKEN_AT_ONCE = 8


class Batcher(Generic[T, R]):
    """Sends what arrives while one batch is under way as the next batch, so a lone item never waits.

    `send` returns one result an item. A result that is an exception is raised to that item's caller alone.
    """

    def __init__(
        self,
        send: Callable[[list[T]], Awaitable[Sequence[R | Exception]]],
        *,
        max_items: int = 500,
        weigh: Callable[[T], int] | None = None,
    ) -> None:
        self._send = send
        self._max_items = max_items
        self._weigh = weigh
        self._waiting: deque[tuple[T, asyncio.Future[R], bool]] = deque()
        self._due = 0  # How many of those must go without delay.
        self._alarm: asyncio.TimerHandle | None = None
        self._sender: asyncio.Task[None] | None = None

    def submit(self, item: T, *, can_wait: bool = False, paced: bool = False) -> asyncio.Future[R]:
        """The item is sent even if the caller stops waiting. One that `can_wait` does so briefly, to join another.

        Callers that are `paced` wake a few in each turn of the event loop, so the first do not wait for the last.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[R] = loop.create_future()
        self._waiting.append((item, future, paced))
        if not can_wait:
            self._send_waiting()
        elif self._alarm is None:
            self._alarm = loop.call_later(_PATIENCE_SECONDS, self._send_waiting)
        return future

    async def flush(self) -> None:
        if self._waiting:
            self._send_waiting()
        if self._sender is not None:
            await asyncio.shield(self._sender)

    def _send_waiting(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._due, self._alarm = len(self._waiting), None
        if self._sender is None or self._sender.done():
            # A batch serves many callers, so it runs in none of their contexts.
            self._sender = asyncio.create_task(self._send_all(), context=contextvars.Context())

    async def _send_all(self) -> None:
        while self._due > 0:
            batch = self._take()
            self._due -= len(batch)
            try:
                results = await self._send([item for item, _, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            woken = 0
            for (_, future, paced), result in zip(batch, results, strict=True):
                if paced and not (woken := woken + 1) % _WOKEN_AT_ONCE:
                    await asyncio.sleep(0)
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _take(self) -> list[tuple[T, asyncio.Future[R], bool]]:
        batch = []
        weight = 0
        for _ in range(min(len(self._waiting), self._max_items)):
            batch.append(waiting := self._waiting.popleft())
            if self._weigh and (weight := weight + self._weigh(waiting[0])) >= MESSAGE_BUDGET:
                break
        return batch


def chunks(messages: Iterable[M], max_items: int = 1000) -> Iterator[list[M]]:
    """Splits messages into lists that each fit in one gRPC message."""
    chunk: list[M] = []
    weight = 0
    for message in messages:
        chunk.append(message)
        weight += message.ByteSize()
        if len(chunk) == max_items or weight >= MESSAGE_BUDGET:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk
