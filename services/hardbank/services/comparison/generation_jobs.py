"""The life of what an analyst writes, one for each campaign: generating, then completed or failed."""

import asyncio
import contextvars
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

import sqlalchemy as sa

from hardbank.services.comparison import store
from hardbank.services.comparison.store import Store
from hardbank.shared.database import failures
from hardbank.shared.database.idempotency import Request
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Generation

_log = logging.getLogger(__name__)
_WAIT_SECONDS = 30
_POLL_SECONDS = 0.25  # For what another replica is writing.
_ADOPT_SECONDS = 5

M = TypeVar("M", Analysis, Comparison)


def stands(generation: Generation, trigger: pb.Trigger.ValueType) -> bool:
    """Whether the chain, asking again after a crash, must leave this one alone."""
    return trigger == pb.TRIGGER_AUTO and generation.status != pb.GENERATION_STATUS_NONE and not generation.interrupted


class GenerationJobs(Generic[M]):
    """`write` fills in the analyst's part of an item. It may run again for one generation, after an interruption."""

    def __init__(self, db: Store, table: sa.Table, kind: type[M], write: Callable[[M], Awaitable[None]]) -> None:
        self._db = db
        self._table = table
        self._kind: type[M] = kind
        self._write: Callable[[M], Awaitable[None]] = write
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._adopter: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()  # Keeps a row and its task in step.

    async def get(self, campaign_id: str, *, wait: bool = False) -> M:
        until = time.monotonic() + _WAIT_SECONDS * wait
        while True:
            async with self._turn:
                item = await self._db.read(partial(self._current, campaign_id, campaign_id in self._tasks))
            if item.generation.status != pb.GENERATION_STATUS_GENERATING or (left := until - time.monotonic()) <= 0:
                return item
            task = self._tasks.get(campaign_id)
            await (asyncio.wait([task], timeout=left) if task else asyncio.sleep(_POLL_SECONDS))

    async def earlier(self, once: Request[M]) -> M | None:
        return await self._db.read(lambda db: once.earlier(db, store.requests))

    async def begin(self, item: M, once: Request[M]) -> M:
        """Takes the item with its analyst and trigger set. Gives the one that is now on the shelf."""
        async with self._turn:
            shelve = partial(self._shelve, item, once, item.campaign_id in self._tasks)
            held, is_new = await self._db.write(shelve)
            if is_new:
                self._start(held)
        return held

    async def remove(self, campaign_id: str) -> None:
        async with self._turn:
            if task := self._tasks.get(campaign_id):
                task.cancel()
                await asyncio.wait([task])
            await self._db.write(lambda db: db.execute(self._table.delete().where(self._of(campaign_id))))

    async def recover(self) -> None:
        """A server goes on with what the last process was writing, and with what any replica leaves from now on."""
        await self._adopt()
        if self._db.is_shared:
            self._adopter = asyncio.create_task(self._keep_adopting())

    async def close(self) -> None:
        for task in (tasks := [*self._tasks.values(), *filter(None, [self._adopter])]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_adopting(self) -> None:
        while True:
            await asyncio.sleep(_ADOPT_SECONDS)
            with suppress(HardbankError):
                await self._adopt()

    async def _adopt(self) -> None:
        columns = self._table.c
        async with self._turn:
            left = sa.and_(
                columns.status == pb.GENERATION_STATUS_GENERATING,
                columns.campaign_id.not_in(list(self._tasks)),
                ~self._is_elsewhere(),
            )
            claim = self._table.update().where(left).values(replica_id=self._db.replica_id).returning(columns.body)
            if await self._db.read(lambda db: db.scalar(sa.select(sa.exists().where(left)))):
                for body in await self._db.write(lambda db: db.scalars(claim).all()):
                    self._start(self._kind.FromString(body))

    def _is_elsewhere(self) -> sa.ColumnElement[bool]:
        """Whether another replica, which is alive, has the row."""
        holder = store.replica_leases.c.holder
        return self._table.c.replica_id.in_(sa.select(holder).where(holder != self._db.replica_id))

    def _current(self, campaign_id: str, is_here: bool, connection: sa.Connection) -> M:
        """A row that is generating with no task or replica behind it was left by a process that stopped."""
        row = connection.execute(
            sa.select(self._table.c.body, self._is_elsewhere()).where(self._of(campaign_id))
        ).first()
        if row is None:
            return self._kind(campaign_id=campaign_id, generation=Generation(status=pb.GENERATION_STATUS_NONE))
        item = self._kind.FromString(row[0])
        if item.generation.status == pb.GENERATION_STATUS_GENERATING and not (is_here or row[1]):
            _fail(item.generation, "the process that was writing it stopped", interrupted=True)
        return item

    def _shelve(self, item: M, once: Request[M], is_here: bool, connection: sa.Connection) -> tuple[M, bool]:
        """Gives what is on the shelf, and whether it is new. One commit, so that two replicas cannot both begin."""
        if (earlier := once.earlier(connection, store.requests)) is not None:
            return earlier, False
        generation, held = item.generation, self._current(item.campaign_id, is_here, connection)
        alike = _baseline(held) == _baseline(item) and held.generation.model == generation.model
        generating = held.generation.status == pb.GENERATION_STATUS_GENERATING
        if stands(held.generation, generation.triggered_by) or (generating and alike):
            return once.once(connection, store.requests, lambda: held), False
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
        return once.once(connection, store.requests, lambda: self._replace(connection, item)), True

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
            _fail(generation, str(failure), interrupted=failure.reason in ("UNREACHABLE", failures.UNREACHABLE))
        generation.end_time.GetCurrentTime()
        still_ours = self._table.c.generation_id == generation.generation_id
        update = self._table.update().where(self._of(item.campaign_id), still_ours).values(_row(item))
        await self._db.write(lambda db: db.execute(update))

    def _replace(self, connection: sa.Connection, item: M) -> M:
        connection.execute(self._table.delete().where(self._of(item.campaign_id)))
        row = {"campaign_id": item.campaign_id, "replica_id": self._db.replica_id, **_row(item)}
        connection.execute(self._table.insert().values(row))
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
