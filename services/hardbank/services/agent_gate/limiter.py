"""What the shards of one campaign share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from weakref import WeakSet


class DrainingError(Exception):
    """The shard is draining, so the question stays as it was."""


class Draining(asyncio.Event):
    """Once it is set, its shard begins no more calls."""

    fault: Exception | None = None

    def fail(self, error: Exception) -> None:
        self.fault = self.fault or error
        self.set()


class CampaignLimiter:
    def __init__(self, slots: AbstractAsyncContextManager[None]) -> None:
        self.shards: WeakSet[Draining] = WeakSet()
        self.failures_in_a_row = 0
        self._slots = slots

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """For the solver's calls and the writer's together.

        A fault drains every shard before the slot passes on, or the next call would be paid for and lost too.
        """
        async with self._slots:
            try:
                yield
            except DrainingError:
                raise
            except Exception as error:
                for shard in self.shards:
                    shard.fail(error)
                raise
