"""A service's SQLite file."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine


def engines(path: Path) -> tuple[AsyncEngine, AsyncEngine]:
    """One to read with, and one to write with."""
    engine = create_async_engine(sa.URL.create("sqlite+aiosqlite", database=str(path)))
    sa.event.listen(engine.sync_engine, "connect", _configure)
    sa.event.listen(engine.sync_engine, "begin", _begin)
    # Taking the write lock up front keeps a read-then-write safe from other processes.
    return engine, engine.execution_options(begin="BEGIN IMMEDIATE")


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver would not begin a transaction before a read or a CREATE.
    cursor = connection.cursor()
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _begin(connection: sa.Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
