"""What a stage is given to work with."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from hardbank.services.orchestrator.campaign import shard_stream
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.audit import Audit, Note
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard
from hardbank.v1.campaign_pb2 import Campaign, Progress

T = TypeVar("T")
Judge = Callable[["Work", Shard], AsyncGenerator[JudgeShardResponse, None]]


def judge_here(work: "Work", shard: Shard) -> AsyncGenerator[JudgeShardResponse, None]:
    return shard_stream.judge(work.peers, shard, work.stopping)


@dataclass
class Work:
    """The context of one stage. A stage can run again after a crash, so all that it stores is safe to repeat."""

    campaign: Campaign
    peers: Peers
    audit: Audit
    note: Note
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    progress: Progress = field(default_factory=Progress)
    judge: Judge = field(default=judge_here)

    async def side_by_side(self, calls: Sequence[Callable[[], Awaitable[T]]]) -> list[T | None]:
        """Makes the calls within the concurrency limit. After a stop or a failure, those not begun give None.

        A failure is raised only when the calls in flight have ended, since they are being paid for.
        """
        slots = asyncio.Semaphore(self.campaign.limits.concurrency)
        failures: list[Exception] = []

        async def in_turn(call: Callable[[], Awaitable[T]]) -> T | None:
            async with slots:
                try:
                    return None if failures or self.stopping.is_set() else await call()
                except Exception as error:
                    failures.append(error)
                    return None

        results = await asyncio.gather(*map(in_turn, calls))
        if failures:
            raise failures[0]
        return results
