"""A service's database. Concurrent writes share one commit."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from hardbank.shared.batching import Batcher
from hardbank.shared.database.migrate import migrate
from hardbank.shared.errors import HardbankError

T = TypeVar("T")
Work = Callable[[sa.Connection], T]


class Database:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        # Taking the write lock up front keeps a read-then-write safe from other processes.
        self._writer = engine.execution_options(begin="BEGIN IMMEDIATE")
        self._writes: Batcher[Work[Any], Any] = Batcher(self._commit, max_items=64)

    async def read(self, work: Work[T]) -> T:
        """Runs `work` on one snapshot."""
        try:
            async with self._engine.connect() as connection:
                return await connection.run_sync(work)
        except sa.exc.DBAPIError as error:
            raise self._failure(error) from error

    async def write(self, work: Work[T]) -> T:
        """Runs `work` whole or not at all, and returns once that is durable. It may run more than once."""
        result: T = await self._writes.submit(work)
        return result

    async def close(self) -> None:
        await self._writes.flush()
        await self._engine.dispose()

    async def _commit(self, batch: list[Work[Any]]) -> list[Any]:
        try:
            async with self._writer.begin() as connection:
                return await connection.run_sync(lambda inner: [work(inner) for work in batch])
        except Exception as error:
            if len(batch) == 1:
                return [self._failure(error) if isinstance(error, sa.exc.DBAPIError) else error]
        return [(await self._commit([work]))[0] for work in batch]  # One failure must not undo the others.

    def _failure(self, error: sa.exc.DBAPIError) -> HardbankError:
        return HardbankError(f"the database {self._engine.url.database} failed: {error.orig}", reason="DATABASE")


@asynccontextmanager
async def open_database(home: Path, name: str, versions: Path) -> AsyncIterator[Database]:
    """Opens the file `name`.db, and brings it up to the newest of the migrations in `versions`."""
    engine = create_async_engine(sa.URL.create("sqlite+aiosqlite", database=str(home / f"{name}.db")))
    sa.event.listen(engine.sync_engine, "connect", _configure)
    sa.event.listen(engine.sync_engine, "begin", _begin)
    database = Database(engine)
    try:
        await database.write(lambda connection: migrate(connection, name, versions))
        yield database
    finally:
        await database.close()


def insert_new(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, object]]) -> None:
    """Inserts the rows whose keys are not yet taken."""
    if rows:
        connection.execute(sqlite.insert(table).on_conflict_do_nothing(), rows)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver would not begin a transaction before a read or a CREATE.
    cursor = connection.cursor()
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _begin(connection: sa.Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
