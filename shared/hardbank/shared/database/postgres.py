"""A service's tables on PostgreSQL, which is made to treat them as SQLite does, so that one store serves both."""

import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGTypeCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGDialectAsync_psycopg
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from hardbank.shared.errors import InvalidInputError

T = TypeVar("T")

_CONNECTIONS = 5
# A server that has vanished is noticed in about half a minute. The URL can override each of these.
_CONNECTING = {
    "application_name": "hardbank",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# A replica that hangs while it holds the write lock loses it after this long.
_IDLE_WRITER = "30s"


class _Text(sa.String):
    """PostgreSQL's text cannot hold a NUL, so that is escaped, in a way that keeps the order."""

    render_bind_cast = True  # As for the driver's own string type.

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], Any]:
        return lambda text: text and text.replace("\1", "\1\2").replace("\0", "\1\1")

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Callable[[Any], Any]:
        return _unescaped


def _unescaped(text: object) -> object:
    if not isinstance(text, str) or "\1" not in text:
        return text
    return "\0".join(part.replace("\1\2", "\1") for part in text.split("\1\1"))


class _Integer(sa.BigInteger):
    """Makes a key a BIGSERIAL. A value is sent with no cast, which would cut it to 32 bits."""


class _Types(PGTypeCompiler):
    """Integers have 64 bits, and text sorts by its bytes, whatever the server's locale."""

    def visit_integer(self, type_: sa.Integer, **options: Any) -> str:
        return "BIGINT"

    def visit_string(self, type_: sa.String, **options: Any) -> str:
        return 'VARCHAR COLLATE "C"' if isinstance(options.get("type_expression"), sa.Column) else "VARCHAR"


class Dialect(PGDialectAsync_psycopg):
    supports_statement_cache = True
    colspecs = {**PGDialectAsync_psycopg.colspecs, sa.String: _Text, sa.Integer: _Integer}  # noqa: RUF012
    type_compiler_cls = _Types

    @classmethod
    def get_async_dialect_cls(cls, url: sa.URL) -> type["Dialect"]:
        return cls


registry.register("postgresql.hardbank", __name__, "Dialect")


def parse(url: str) -> sa.URL:
    parsed = None
    with suppress(sa.exc.ArgumentError, ValueError):  # Its message would show the password.
        parsed = sa.make_url(url)
    if not (parsed and parsed.database) or "@" in (parsed.host or ""):
        raise InvalidInputError(
            "database_url must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE. In a password, write @ as %40",
            reason="BAD_CONFIG",
        )
    return parsed.set(drivername="postgresql", query={**_CONNECTING, **parsed.query})


def label(url: str) -> str:
    """Names the database without its secrets."""
    parsed = parse(url)
    place = parsed.host or parsed.query.get("host", "")
    return f"{parsed.database} at {place}" + (f":{parsed.port}" if parsed.port else "")


class Pool:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine

    async def run(self, work: Callable[[sa.Connection], T]) -> T:
        async with self._engine.connect() as connection:
            return await connection.run_sync(work)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Callable[..., Any]]:
        async with self._engine.connect() as connection:
            await connection.begin()
            yield connection.run_sync

    async def close(self) -> None:
        await self._engine.dispose()


def pools(url: str, name: str) -> tuple[Pool, Pool]:
    """One to read a snapshot with, and one to write with. A service's replicas write one at a time."""
    address = parse(url).set(drivername="postgresql+hardbank")
    reader = create_async_engine(
        address, isolation_level="REPEATABLE READ", pool_size=_CONNECTIONS - 1, max_overflow=0, pool_timeout=None
    )
    # Each statement takes a new snapshot, and so sees what the lock's last holder wrote.
    writer = create_async_engine(address, isolation_level="READ COMMITTED", pool_size=1, max_overflow=0)
    lock = (
        f"SELECT set_config('idle_in_transaction_session_timeout', '{_IDLE_WRITER}', true), "
        f"pg_advisory_xact_lock({zlib.crc32(b'hardbank') >> 1}, {zlib.crc32(name.encode()) >> 1})"
    )
    sa.event.listen(writer.sync_engine, "begin", lambda connection: connection.exec_driver_sql(lock))
    return Pool(reader), Pool(writer)
