"""Judges the questions of a shard side by side."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from typing import Any

from hardbank.services.agent_gate.limiter import Draining, DrainingError
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse

Judging = Callable[[], Coroutine[Any, Any, JudgeShardResponse]]


async def judge_all(work: Iterable[Judging], draining: Draining) -> AsyncGenerator[JudgeShardResponse, None]:
    """Yields the verdicts as they are stored.

    A fault of our own drains the shard before it is raised, so that the calls in flight are not lost.
    """
    finished: asyncio.Queue[asyncio.Task[JudgeShardResponse]] = asyncio.Queue()
    running = {asyncio.create_task(judging()) for judging in work}
    for task in running:
        task.add_done_callback(finished.put_nowait)
    try:
        while running:
            progress = JudgeShardResponse()
            for task in [await finished.get(), *(finished.get_nowait() for _ in range(finished.qsize()))]:
                running.remove(task)
                if (error := task.exception()) is None:
                    progress.MergeFrom(task.result())
                elif isinstance(error, Exception) and not isinstance(error, DrainingError):
                    draining.fail(error)
            if progress.verdicts:
                yield progress
    finally:
        for task in running:
            task.cancel()
    if draining.fault:
        raise draining.fault
