"""A service's SQLite file."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from hardbank.shared import disks

T = TypeVar("T")

_READERS = 4
_CACHE_KIB = 24 * 1024  # Holds the indexes by hash of 100,000 calls, where each write lands on another page.


class Pool:
    """Runs each transaction whole in a thread. aiosqlite would change threads three times a statement."""

    def __init__(self, engine: sa.Engine, begin: str, size: int) -> None:
        self._engine = engine
        self._begin = begin
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="sqlite")

    async def run(self, work: Callable[[sa.Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Callable[..., Any]]:
        """In a thread of its own, so that it is rolled back only after any work that was cancelled has ended."""
        thread, opened = ThreadPoolExecutor(1, thread_name_prefix="sqlite"), ExitStack()

        def run(work: Callable[..., T], *arguments: object) -> "asyncio.Future[T]":
            return asyncio.get_running_loop().run_in_executor(thread, work, *arguments)

        try:
            connection = await run(lambda: opened.enter_context(self._engine.connect()))
            await run(connection.exec_driver_sql, self._begin)
            yield lambda work: run(work, connection)
        finally:
            closing = run(opened.close)
            thread.shutdown(wait=False)
            await asyncio.shield(closing)

    async def close(self) -> None:
        self._engine.dispose()

    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        with self._engine.connect() as connection:
            connection.exec_driver_sql(self._begin)
            return work(connection)


def pools(path: Path) -> tuple[Pool, Pool]:
    """One to read with, and one to write with."""
    connect = connector(path)
    # The writer has its own connection, since SQLite empties one's cache of pages whenever another has written.
    reader, writer = (
        sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, pool_size=size) for size in (_READERS, 1)
    )
    for engine in (reader, writer):
        sa.event.listen(engine, "connect", _configure)
    sa.event.listen(writer, "connect", lambda opened, _: opened.execute(f"PRAGMA cache_size=-{_CACHE_KIB}").close())
    # Taking the write lock up front keeps a read-then-write safe from other processes.
    return Pool(reader, "BEGIN", _READERS), Pool(writer, "BEGIN IMMEDIATE", 1)


def connector(path: Path) -> Callable[[], sqlite3.Connection]:
    """Gives connections to the file, whatever characters its path has.

    SQLite keeps the index of its write-ahead log in a file that processes map into memory. Machines cannot share that,
    and a full disk has no room for it. There the index stays in this process, which then locks all others out.
    """
    is_alone = disks.is_on_a_network(path.parent) or disks.is_full(path.parent)
    uri = path.absolute().as_uri() + "?vfs=unix-excl" * is_alone
    return partial(sqlite3.connect, uri, uri=True, check_same_thread=False)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver would not begin a transaction before a read or a CREATE.
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL"):
        connection.execute(f"PRAGMA {pragma}").close()
