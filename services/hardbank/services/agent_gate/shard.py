"""Judges the questions of a shard side by side."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping
from typing import Any

from hardbank.services.agent_gate.limiter import Draining, DrainingError
from hardbank.v1.verdict_pb2 import Verdict, VerdictKind

Judging = Callable[[], Coroutine[Any, Any, Verdict]]


async def judge_all(
    work: Mapping[str, Judging], draining: Draining
) -> AsyncGenerator[dict[str, VerdictKind.ValueType], None]:
    """Yields the verdicts as they are stored.

    A fault of our own drains the shard before it is raised, so that the calls in flight are not lost.
    """
    finished: asyncio.Queue[asyncio.Task[Verdict]] = asyncio.Queue()
    running = {asyncio.create_task(judging()): name for name, judging in work.items()}
    for task in running:
        task.add_done_callback(finished.put_nowait)
    try:
        while running:
            verdicts = {}
            for task in [await finished.get(), *(finished.get_nowait() for _ in range(finished.qsize()))]:
                name = running.pop(task)
                if (error := task.exception()) is None:
                    verdicts[name] = task.result().kind
                elif isinstance(error, Exception) and not isinstance(error, DrainingError):
                    draining.fail(error)
            if verdicts:
                yield verdicts
    finally:
        for task in running:
            task.cancel()
    if draining.fault:
        raise draining.fault
