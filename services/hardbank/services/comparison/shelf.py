"""The life of what an analyst writes, one for each campaign: generating, then completed or failed."""

import asyncio
import contextvars
import logging
import uuid
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import sqlalchemy as sa

from hardbank.services.comparison import store
from hardbank.services.comparison.store import Store
from hardbank.shared.database.idempotency import Request
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Generation

_log = logging.getLogger(__name__)
_WAIT_SECONDS = 30

M = TypeVar("M", Analysis, Comparison)


def stands(generation: Generation, trigger: pb.Trigger.ValueType) -> bool:
    """Whether the chain, asking again after a crash, must leave this one alone."""
    return trigger == pb.TRIGGER_AUTO and generation.status != pb.GENERATION_STATUS_NONE and not generation.interrupted


class Shelf(Generic[M]):
    """`write` fills in the analyst's part of an item. It may run again for one generation, after an interruption."""

    def __init__(self, db: Store, table: sa.Table, kind: type[M], write: Callable[[M], Awaitable[None]]) -> None:
        self._db = db
        self._table = table
        self._kind: type[M] = kind
        self._write: Callable[[M], Awaitable[None]] = write
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()  # Keeps a row and its task in step.

    async def get(self, campaign_id: str, *, wait: bool = False) -> M:
        if wait and (task := self._tasks.get(campaign_id)):
            await asyncio.wait([task], timeout=_WAIT_SECONDS)
        async with self._turn:
            return await self._current(campaign_id)

    async def earlier(self, once: Request[M]) -> M | None:
        return await self._db.read(lambda db: once.earlier(db, store.requests))

    async def begin(self, item: M, once: Request[M]) -> M:
        """Takes the item with its analyst and trigger set. Gives the one that is now on the shelf."""
        generation = item.generation
        async with self._turn:
            if (earlier := await self.earlier(once)) is not None:
                return earlier
            held = await self._current(item.campaign_id)
            alike = _baseline(held) == _baseline(item) and held.generation.model == generation.model
            generating = held.generation.status == pb.GENERATION_STATUS_GENERATING
            if stands(held.generation, generation.triggered_by) or (generating and alike):
                return await self._db.write(lambda db: once.once(db, store.requests, lambda: held))
            if generating:
                raise PreconditionError(
                    f"another {self._kind.__name__.lower()} of {item.campaign_id} is being written. "
                    "Wait for it to end, and then ask again",
                    reason="ALREADY_GENERATING",
                )
            # The id names the model's call, so going on under the same one finds a reply that was stored.
            goes_on = held.generation.interrupted and alike
            generation.generation_id = held.generation.generation_id if goes_on else uuid.uuid4().hex
            generation.status = pb.GENERATION_STATUS_GENERATING
            generation.start_time.GetCurrentTime()
            await self._db.write(lambda db: once.once(db, store.requests, lambda: self._replace(db, item)))
            self._start(item)
        return item

    async def remove(self, campaign_id: str) -> None:
        async with self._turn:
            if task := self._tasks.get(campaign_id):
                task.cancel()
                await asyncio.wait([task])
            await self._db.write(lambda db: db.execute(self._table.delete().where(self._of(campaign_id))))

    async def recover(self) -> None:
        """A server goes on with what the last process was writing."""
        query = sa.select(self._table.c.body).where(self._table.c.status == pb.GENERATION_STATUS_GENERATING)
        async with self._turn:
            for item in map(self._kind.FromString, await self._db.read(lambda db: db.scalars(query).all())):
                if item.campaign_id not in self._tasks:
                    self._start(item)

    async def close(self) -> None:
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _current(self, campaign_id: str) -> M:
        """A row that is generating with no task behind it was left by a process that stopped."""
        alive = campaign_id in self._tasks
        body = await self._db.read(lambda db: db.scalar(sa.select(self._table.c.body).where(self._of(campaign_id))))
        if body is None:
            return self._kind(campaign_id=campaign_id, generation=Generation(status=pb.GENERATION_STATUS_NONE))
        item = self._kind.FromString(body)
        if item.generation.status == pb.GENERATION_STATUS_GENERATING and not alive:
            _fail(item.generation, "the process that was writing it stopped", interrupted=True)
        return item

    def _start(self, item: M) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            if self._tasks.get(item.campaign_id) is task:
                del self._tasks[item.campaign_id]
            if not task.cancelled() and (error := task.exception()):
                _log.error("what was written about %s was not stored: %s", item.campaign_id, error)

        own = self._kind.FromString(item.SerializeToString())
        self._tasks[item.campaign_id] = task = asyncio.create_task(self._generate(own), context=contextvars.Context())
        task.add_done_callback(forget)

    async def _generate(self, item: M) -> None:
        generation = item.generation
        try:
            await self._write(item)
            generation.status = pb.GENERATION_STATUS_COMPLETED
        except Exception as error:
            if (failure := as_ours(error)) is None:
                _log.error("writing about %s failed", item.campaign_id, exc_info=error)
                failure = HardbankError(repr(error))
            _fail(generation, str(failure), interrupted=failure.reason == "UNREACHABLE")
        generation.end_time.GetCurrentTime()
        still_ours = self._table.c.generation_id == generation.generation_id
        update = self._table.update().where(self._of(item.campaign_id), still_ours).values(_row(item))
        await self._db.write(lambda db: db.execute(update))

    def _replace(self, connection: sa.Connection, item: M) -> M:
        connection.execute(self._table.delete().where(self._of(item.campaign_id)))
        connection.execute(self._table.insert().values(campaign_id=item.campaign_id, **_row(item)))
        return item

    def _of(self, campaign_id: str) -> sa.ColumnElement[bool]:
        return self._table.c.campaign_id == campaign_id


def _baseline(item: Analysis | Comparison) -> str:
    return item.baseline_campaign_id if isinstance(item, Comparison) else ""


def _fail(generation: Generation, error: str, *, interrupted: bool) -> None:
    generation.status, generation.error, generation.interrupted = pb.GENERATION_STATUS_FAILED, error, interrupted


def _row(item: Analysis | Comparison) -> dict[str, object]:
    generation = item.generation
    return {"generation_id": generation.generation_id, "status": generation.status, "body": item.SerializeToString()}
