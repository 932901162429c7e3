"""Sends shards to AgentGate.

Shards overlap: the next goes out while the last still has questions open, so a slow question holds up no other.
With batches they are large and go one at a time instead, since each ends by sending what it has gathered.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from operator import countOf

from hardbank.services.orchestrator.campaign.work import StageDeferredError, Work
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED

SHARD_SIZE = 200
_BATCHED_SHARD_SIZE = 5000
_BATCHED_SHARD_BYTES = 16 * 1024 * 1024


class Feeder:
    def __init__(self, work: Work, on_progress: Callable[[JudgeShardResponse], Awaitable[None]] | None = None) -> None:
        self._work = work
        self._on_progress = on_progress
        self._sent = work.progress.done
        self._moved = asyncio.Event()
        self._deferred = 0
        self._fault: Exception | None = None

    async def feed(self, shards: AsyncIterator[Shard]) -> None:
        """Has the shards judged. A fault drains the others before it is raised, so their calls in flight are kept.

        Raises StageDeferredError when some questions wait for a batch.
        """
        async with asyncio.TaskGroup() as judging:
            try:
                await self._send(shards, judging)
            except Exception as error:
                self._fail(error)
        if self._fault:
            raise self._fault
        if self._work.stored_only or (self._deferred and not self._work.stopping.is_set()):
            raise StageDeferredError

    async def _send(self, shards: AsyncIterator[Shard], judging: asyncio.TaskGroup) -> None:
        work = self._work
        if work.campaign.limits.batch or work.stored_only:
            async for shard in _merged(shards):
                if work.stopping.is_set():
                    return
                shard.stored_only = work.stored_only
                await self._judge(shard)
            return
        backlog = 2 * work.campaign.limits.concurrency + SHARD_SIZE
        async for shard in shards:
            while self._sent - work.progress.done >= backlog and not work.stopping.is_set():
                self._moved.clear()
                await self._moved.wait()
            if work.stopping.is_set():
                return
            self._sent += len(shard.entries)
            judging.create_task(self._judge(shard))

    async def _judge(self, shard: Shard) -> None:
        try:
            async with aclosing(self._work.judge(self._work, shard)) as stream:
                async for response in stream:
                    self._work.progress.done += len(response.verdicts)
                    self._work.progress.failed += countOf(response.verdicts.values(), VERDICT_KIND_UNDECIDED)
                    self._work.left_out.update(response.left_out)
                    self._deferred += response.deferred
                    self._moved.set()
                    if self._on_progress:
                        await self._on_progress(response)
        except Exception as error:
            self._fail(error)
        finally:
            self._moved.set()

    def _fail(self, error: Exception) -> None:
        self._fault = self._fault or error
        self._work.stopping.set()


async def _merged(shards: AsyncIterator[Shard]) -> AsyncIterator[Shard]:
    """Joins shards that differ only in their questions."""
    whole, weight = None, 0
    async for shard in shards:
        weight += shard.ByteSize()
        if whole is None:
            whole = shard
        else:
            whole.entries.extend(shard.entries)
            whole.trials.extend(shard.trials)
        if len(whole.entries) >= _BATCHED_SHARD_SIZE or weight >= _BATCHED_SHARD_BYTES:
            yield whole
            whole, weight = None, 0
    if whole is not None:
        yield whole
