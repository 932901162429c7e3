"""Sends shards to AgentGate.

Shards overlap: the next goes out while the last still has questions open, so a slow question holds up no other.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing

from hardbank.services.orchestrator.campaign.work import Work
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard

SHARD_SIZE = 200


class Feeder:
    def __init__(self, work: Work, on_progress: Callable[[JudgeShardResponse], Awaitable[None]] | None = None) -> None:
        self._work = work
        self._on_progress = on_progress
        self._sent = work.progress.done
        self._moved = asyncio.Event()
        self._fault: Exception | None = None

    async def feed(self, shards: AsyncIterator[Shard]) -> None:
        """Has the shards judged. A fault drains the others before it is raised, so their calls in flight are kept."""
        async with asyncio.TaskGroup() as judging:
            try:
                await self._send(shards, judging)
            except Exception as error:
                self._fail(error)
        if self._fault:
            raise self._fault

    async def _send(self, shards: AsyncIterator[Shard], judging: asyncio.TaskGroup) -> None:
        work = self._work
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
