"""Writes analyses or comparisons as DBOS jobs. A campaign has one row: generating, then completed or failed.

The row also keeps a completed item while it is written again, so that a failure loses nothing.
"""

import asyncio
import logging
import uuid
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from hardbank.services.comparison import refusals, store
from hardbank.services.comparison.analysts.base import Findings
from hardbank.services.comparison.analysts.registry import Analysts
from hardbank.services.comparison.record import Record
from hardbank.shared import names
from hardbank.shared.database import failures
from hardbank.shared.database.engine import LazyDatabase
from hardbank.shared.database.idempotency import Request
from hardbank.shared.durable import replicas
from hardbank.shared.durable.engine import Engine, detached
from hardbank.shared.durable.jobs import Jobs
from hardbank.shared.durable.takeover import Watch
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Generation
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import GenerateAnalysisRequest, GenerateComparisonRequest

_log = logging.getLogger(__name__)
_WAIT_SECONDS = 30

M = TypeVar("M", Analysis, Comparison)


def _is_repeat(generation: Generation, trigger: pb.Trigger.ValueType) -> bool:
    """Whether an automatic request, made again after a crash, gets this generation and starts no other."""
    return trigger == pb.TRIGGER_AUTO and generation.status != pb.GENERATION_STATUS_NONE and not generation.interrupted


class GenerationJobs(ABC, Generic[M]):
    """What analyses and comparisons share: when one may be written, its job, and its row."""

    _table: sa.Table
    _kind: type[M]

    def __init__(self, engine: Engine, db: LazyDatabase, record: Record, analysts: Analysts) -> None:
        self._engine = engine
        self._db = db
        self._record = record
        self._analysts = analysts
        alive = partial(db.read, partial(replicas.alive, table=store.replica_leases))
        self._jobs = Jobs(engine, self._kind.__name__.lower(), self._run, alive, resumable=True)
        self._watch: Watch | None = None
        self._turn = asyncio.Lock()  # A job starts before its row is stored, and waits here for it.

    async def generate(self, request: GenerateAnalysisRequest | GenerateComparisonRequest) -> M:
        """Starts writing, and gives the item that is now stored."""
        once = Request(store.requests, request.request_id, digest(request), self._kind)
        if (earlier := await self._db.read(once.earlier)) is not None:
            return earlier
        campaign = await self._record.campaign(request.campaign_id)
        if _is_repeat((held := await self._latest(campaign.campaign_id)).generation, request.triggered_by):
            return held
        refusals.require_finished(campaign)
        generation = self._analysts.choose(campaign, request.analyst, request.triggered_by)
        item = self._kind(campaign_id=campaign.campaign_id, generation=generation)
        await self._prepare(item, campaign, request)
        while (stored := await detached(self._try_to_begin(item, once))) is None:
            pass
        return stored

    async def get(self, campaign_id: str, *, wait: bool = False) -> M:
        item = await self._latest(campaign_id, wait=wait)
        if item.generation.error and (kept := await self._db.read(partial(self._completed, campaign_id))):
            kept.failed_rewrite.CopyFrom(item.generation)
            return kept
        return item

    async def written(self, campaign_id: str) -> M:
        """The completed item, even while it is being written again, or else the latest try."""
        return await self._db.read(partial(self._completed, campaign_id)) or await self._latest(campaign_id)

    async def _latest(self, campaign_id: str, *, wait: bool = False) -> M:
        """One that is stored as generating, with no job running, is given as failed and interrupted."""
        item = await self._stored(campaign_id)
        if not _is_generating(item):
            return item
        if await self._jobs.is_running(_job_id(item)):
            if not wait:
                return item
            await self._jobs.wait(_job_id(item), _WAIT_SECONDS)
        elif await self._stored(campaign_id) == item:  # Or its job ended just now.
            _fail(item.generation, "the process that was writing it stopped", interrupted=True)
            return item
        return await self._latest(campaign_id)

    async def remove(self, campaign_id: str) -> None:
        async with self._turn:
            if _is_generating(item := await self._stored(campaign_id)):
                await self._jobs.cancel(_job_id(item))
            await self._db.write(lambda db: db.execute(self._table.delete().where(self._of(campaign_id))))

    async def recover(self) -> None:
        """A server also resumes rows that have no workflow: those of a backup, a command or an older version."""
        query = sa.select(self._table.c.body).where(self._table.c.status == pb.GENERATION_STATUS_GENERATING)
        for body in await self._db.read(lambda db: db.scalars(query).all()):
            await self._jobs.start(_job_id(self._kind.FromString(body)))
        if self._engine.is_shared:
            self._watch = Watch(self._jobs.take_over)

    async def close(self) -> None:
        if self._watch:
            await self._watch.close()
        await self._jobs.leave()

    async def _prepare(self, item: M, campaign: Campaign, request: Any) -> None:
        """Adds to a new item what its kind needs before it is written, or refuses it."""

    @abstractmethod
    async def _write(self, item: M) -> None:
        """Fills in the analyst's part of an item. It may run again for one generation, after an interruption."""

    async def _try_to_begin(self, item: M, once: Request[M]) -> M | None:
        """None if another replica changed the row meanwhile. The job starts first, so no new row is without one."""
        async with self._turn:
            generation, held = item.generation, await self._latest(item.campaign_id)
            alike = _baseline(held) == _baseline(item) and held.generation.model == generation.model
            if _is_repeat(held.generation, generation.triggered_by) or (_is_generating(held) and alike):
                return await self._db.write(lambda db: once.once(db, lambda: held))
            if _is_generating(held):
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
            await self._jobs.start(_job_id(item))
            return await self._db.write(partial(self._replace, held.generation, item, once))

    async def _run(self, job_id: str) -> None:
        async with self._turn:
            item = await self._stored(job_id.partition("/")[0])
        if _is_generating(item) and _job_id(item) == job_id:
            await self._generate(item)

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
        row = _row(item) if generation.error else _row(item) | {"kept": None}
        update = self._table.update().where(self._of(item.campaign_id), still_ours).values(row)
        await self._db.write(lambda db: db.execute(update))

    def _replace(self, seen: Generation, item: M, once: Request[M], connection: sa.Connection) -> M | None:
        def replace() -> M:
            old = self._completed(item.campaign_id, connection)
            kept = old.SerializeToString() if old and _baseline(old) == _baseline(item) else None
            connection.execute(self._table.delete().where(self._of(item.campaign_id)))
            row = {"campaign_id": item.campaign_id, "replica_id": self._engine.replica_id, "kept": kept, **_row(item)}
            connection.execute(self._table.insert().values(row))
            return item

        now = self._read(item.campaign_id, connection).generation
        unchanged = (now.start_time, now.end_time) == (seen.start_time, seen.end_time)
        return once.once(connection, replace) if unchanged else None

    async def _stored(self, campaign_id: str) -> M:
        return await self._db.read(partial(self._read, campaign_id))

    def _read(self, campaign_id: str, connection: sa.Connection) -> M:
        if (body := connection.scalar(sa.select(self._table.c.body).where(self._of(campaign_id)))) is None:
            return self._kind(campaign_id=campaign_id, generation=Generation(status=pb.GENERATION_STATUS_NONE))
        return self._kind.FromString(body)

    def _completed(self, campaign_id: str, connection: sa.Connection) -> M | None:
        columns = self._table.c
        body = sa.case((columns.status == pb.GENERATION_STATUS_COMPLETED, columns.body), else_=columns.kept)
        found = connection.scalar(sa.select(body).where(self._of(campaign_id)))
        return None if found is None else self._kind.FromString(found)

    def _of(self, campaign_id: str) -> sa.ColumnElement[bool]:
        return self._table.c.campaign_id == campaign_id


def _job_id(item: Analysis | Comparison) -> str:
    return f"{item.campaign_id}/{item.generation.generation_id}"


def _is_generating(item: Analysis | Comparison) -> bool:
    return item.generation.status == pb.GENERATION_STATUS_GENERATING


def _baseline(item: Analysis | Comparison) -> str:
    return item.baseline_campaign_id if isinstance(item, Comparison) else ""


def _fail(generation: Generation, error: str, *, interrupted: bool) -> None:
    generation.status, generation.error, generation.interrupted = pb.GENERATION_STATUS_FAILED, error, interrupted


def _row(item: Analysis | Comparison) -> dict[str, object]:
    generation = item.generation
    return {"generation_id": generation.generation_id, "status": generation.status, "body": item.SerializeToString()}


class Analyses(GenerationJobs[Analysis]):
    """Writes a campaign's analysis."""

    _table, _kind = store.analyses, Analysis

    async def _write(self, analysis: Analysis) -> None:
        campaign = await self._record.campaign(analysis.campaign_id)
        async with self._analysts.writing("write_analysis", campaign, analysis.generation) as (analyst, job, note):
            question = partial(self._record.question, campaign.campaign_id)
            findings = Findings(await self._record.metrics(campaign), await self._record.trials(campaign), question)
            analysis.MergeFrom(await analyst.analyse(job, findings))
            note.say(f"{analyst.info.name} found {names.counted(len(analysis.problems), 'problem')}.")
