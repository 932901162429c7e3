"""A service's database. Concurrent writes share one commit."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from hardbank.shared import disks
from hardbank.shared.batching import Batcher
from hardbank.shared.database import failures, sqlite, sqlite_rows
from hardbank.shared.database.migrate import migrate
from hardbank.shared.database.sqlite_rows import Rows
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import DiskFullError, UnavailableError
from hardbank.shared.memo import Memo

T = TypeVar("T")
Work = Callable[[sa.Connection], T]

_RECONNECT_SECONDS = 30  # Long enough for a restart, so that an answer that was paid for is not thrown away.
_RETRY_SECONDS = 0.2
_TRY_ROOM = "CREATE TABLE hardbank_room AS SELECT generate_series(1, 30000)"  # About 1 MB. It is rolled back.


class Transaction(Protocol):
    def __call__(self, work: Work[T], /) -> Awaitable[T]: ...


class Pool(Protocol):
    async def run(self, work: Work[T]) -> T:
        """Runs `work` in a transaction, which is rolled back unless `work` commits it."""

    def transaction(self) -> AbstractAsyncContextManager[Transaction]:
        """The same, for one that lasts over several pieces of work."""

    async def close(self) -> None: ...


class Database:
    """Work may run in another thread, so it must leave the event loop alone."""

    def __init__(self, reader: Pool, writer: Pool, label: str, folder: Path | None = None) -> None:
        """`folder` holds its file, if it has one."""
        self.timeout = 0.0  # How long to wait for a server that cannot be reached.
        self._reader = reader
        self._writer = writer
        self._label = label
        self._folder = folder
        self._was_full = False
        self._writes: Batcher[Work[Any], Any] = Batcher(self._commit, max_items=64)

    async def read(self, work: Work[T]) -> T:
        """Runs `work` on one snapshot. It may run more than once."""
        return await self._retrying(partial(self._reader.run, work), self.timeout)

    async def write(self, work: Work[T]) -> T:
        """Runs `work` whole or not at all, and returns once that is durable. It may run more than once."""
        result: T = await self._writes.submit(work)
        return result

    async def ping(self) -> None:
        """Fails as soon as the database does, or is full. The wait allows for a pooled connection gone stale."""
        await self._retrying(partial(self._reader.run, lambda db: db.scalar(sa.select(1))), _RETRY_SECONDS)
        if self._folder and disks.is_full(self._folder):
            raise failures.full(self._label)
        if self._was_full and not self._folder:  # A server does not say how much room it has.
            await self._retrying(partial(self._writer.run, lambda db: db.exec_driver_sql(_TRY_ROOM)), _RETRY_SECONDS)
            self._was_full = False

    async def close(self) -> None:
        self.timeout = 0
        await self._writes.flush()
        await self._reader.close()
        await self._writer.close()

    async def _commit(self, batch: list[Work[Any]]) -> list[Any]:
        try:
            return await self._retrying(partial(self._writer.run, partial(self._write, batch)), self.timeout)
        except Exception as error:
            self._was_full |= isinstance(error, DiskFullError)
            if len(batch) == 1 or isinstance(error, UnavailableError):
                return [error] * len(batch)
        return [(await self._commit([work]))[0] for work in batch]  # One failure must not undo the others.

    def _write(self, batch: list[Work[Any]], connection: sa.Connection) -> list[Any]:
        results = [work(connection) for work in batch]
        try:
            connection.commit()
        except sa.exc.DBAPIError as error:  # It may have gone through, so only the caller can safely repeat it.
            raise failures.as_ours(error, self._label) from error
        return results

    async def _retrying(self, attempt: Callable[[], Awaitable[T]], timeout: float) -> T:
        until = time.monotonic() + timeout
        while True:
            try:
                return await attempt()
            except sa.exc.DBAPIError as error:
                if not (failures.is_outage(error) and time.monotonic() < until):
                    raise failures.as_ours(error, self._label) from error
            await asyncio.sleep(_RETRY_SECONDS)


class LazyDatabase:
    """A database that opens on first use, since most commands never need it. `resources` closes it."""

    def __init__(self, opening: Callable[[], AbstractAsyncContextManager[Database]], resources: AsyncExitStack) -> None:
        self._opened: Memo[None, Database] = Memo(lambda _: resources.enter_async_context(opening()), 1)

    async def read(self, work: Work[T]) -> T:
        return await (await self._opened.get(None)).read(work)

    async def write(self, work: Work[T]) -> T:
        return await (await self._opened.get(None)).write(work)

    async def ping(self) -> None:
        await (await self._opened.get(None)).ping()


@asynccontextmanager
async def open_database(
    storage: Storage, name: str, versions: Path, tables: sa.MetaData | None = None
) -> AsyncIterator[Database]:
    """Opens the tables called `name`, and brings them up to the newest of the migrations in `versions`."""
    database = Database(*pools_of(storage, name), None if storage.url else storage.home)
    try:
        await database.write(lambda connection: migrate(connection, name, versions, tables))
        database.timeout = _RECONNECT_SECONDS  # A wrong URL has been reported at once.
        yield database
    finally:
        await database.close()


def pools_of(storage: Storage, name: str) -> tuple[Pool, Pool, str]:
    """One to read with, one to write with, and what messages call the database."""
    if storage.url:
        from hardbank.shared.database import postgres

        return *postgres.pools(storage.url, name), postgres.label(storage.url)
    path = storage.home / f"{name}.db"
    return *sqlite.pools(path), str(path)


def insert_all(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Inserts rows that all have the same columns, two or more."""
    if rows and connection.dialect.name == "sqlite":
        sqlite_rows.insert(connection, table, rows, only_new=False)
    elif rows:
        connection.execute(table.insert(), rows)


def insert_new(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """The same, for those whose keys are not yet taken."""
    if rows and connection.dialect.name == "sqlite":
        sqlite_rows.insert(connection, table, rows, only_new=True)
    elif rows:
        connection.execute(_insert_new(connection.dialect.name, table), rows)


def update_all(connection: sa.Connection, table: sa.Table, rows: Rows, *, was: tuple[str, int]) -> None:
    """Changes the rows with these primary keys, which must all differ, where a column still has the value `was`."""
    keys: Sequence[str] = table.primary_key.columns.keys()
    if rows and connection.dialect.name == "sqlite":
        sqlite_rows.update(connection, table, rows, keys, was)
    elif rows:
        query = table.update().where(*(table.c[key] == sa.bindparam(f"for_{key}") for key in keys))
        named = [{f"for_{name}" if name in keys else name: value for name, value in row.items()} for row in rows]
        connection.execute(query.where(table.c[was[0]] == was[1]), named)


@cache
def _insert_new(dialect: str, table: sa.Table) -> Any:
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table).on_conflict_do_nothing()
