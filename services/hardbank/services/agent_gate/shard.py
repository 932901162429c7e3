"""Judges a shard's questions side by side, within its campaign's limit on calls, and drains it after a fault."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any
from weakref import WeakSet

from hardbank.shared.models.errors import Deferred
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse

Judging = Callable[[], Coroutine[Any, Any, JudgeShardResponse]]
_PROGRESS_SECONDS = 0.1


class DrainingError(Exception):
    """The shard is draining, so the question stays as it was."""


class Draining(asyncio.Event):
    """Once it is set, its shard begins no more calls."""

    fault: Exception | None = None
    writing = 0  # Its calls to the writer, whose pace only MirrorGen knows.
    running: Collection[asyncio.Task[Any]] = ()

    def fail(self, error: Exception) -> None:
        self.fault = self.fault or error
        self.set()

    def cut_off(self) -> None:
        """Stops waiting for the calls in flight."""
        for task in self.running:
            task.cancel()

    async def cut_off_if_hung(self, hangs_after: Callable[[], float]) -> None:
        """`hangs_after` is read again and again, since each reply may change it."""
        began = time.monotonic()
        while self.writing or time.monotonic() - began < hangs_after():
            await asyncio.sleep(_PROGRESS_SECONDS)
        self.cut_off()


class CampaignLimiter:
    """What the shards of one campaign share. Entering it takes a slot, for a call to a solver or the writer."""

    def __init__(self, slots: AbstractAsyncContextManager[None], concurrency: int) -> None:
        self.open_groups = asyncio.Semaphore(2 * concurrency)  # Videos at once: enough to keep the slots full.
        self.first_calls: dict[Hashable, asyncio.Event] = {}  # For each model and video. It is set when that ends.
        self.shards: WeakSet[Draining] = WeakSet()
        self._slots = slots

    async def __aenter__(self) -> None:
        await self._slots.__aenter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        """A fault drains every shard before the slot passes on, or the next call would be paid for and lost too."""
        if isinstance(error, Exception) and not isinstance(error, DrainingError):
            for shard in self.shards:
                shard.fail(error)
        await self._slots.__aexit__(None, None, None)


async def judge_all(work: Iterable[Judging], draining: Draining) -> AsyncGenerator[JudgeShardResponse, None]:
    """Yields the verdicts as they are stored, ten times a second at most, and counts of those that wait for a batch.

    A fault of our own drains the shard before it is raised, so that the calls in flight are not lost.
    """
    progress, some_ended, all_ended = JudgeShardResponse(), asyncio.Event(), asyncio.Event()

    def end(task: asyncio.Task[JudgeShardResponse]) -> None:
        running.remove(task)
        if (error := DrainingError() if task.cancelled() else task.exception()) is None:
            progress.MergeFrom(task.result())
        elif isinstance(error, Deferred):
            progress.deferred += 1
        elif isinstance(error, Exception) and not isinstance(error, DrainingError):
            draining.fail(error)
        some_ended.set()
        if not running:
            all_ended.set()

    running = draining.running = {asyncio.create_task(judging()) for judging in work}
    for task in running:
        task.add_done_callback(end)
    try:
        while running or some_ended.is_set():
            await some_ended.wait()
            some_ended.clear()
            news, progress = progress, JudgeShardResponse()
            if news.verdicts or news.deferred:
                yield news
            if running:
                with suppress(TimeoutError):
                    await asyncio.wait_for(all_ended.wait(), _PROGRESS_SECONDS)
    finally:
        for task in running:
            task.cancel()
    if draining.fault:
        raise draining.fault
