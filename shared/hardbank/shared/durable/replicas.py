"""Which processes of one service are alive, where they share a database."""

import asyncio
import contextvars
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import sqlalchemy as sa

from hardbank.shared.database import leases
from hardbank.shared.database.engine import Database
from hardbank.shared.errors import HardbankError

_log = logging.getLogger(__name__)


def new_replica_id() -> str:
    """New at each start, so that nothing of a dead process is taken for the work of a live one."""
    return f"{socket.gethostname()[:60]}-{secrets.token_hex(4)}"


def alive(connection: sa.Connection, table: sa.Table) -> set[str]:
    return set(connection.scalars(sa.select(table.c.holder)))


@asynccontextmanager
async def present(database: Database, table: sa.Table, replica_id: str, lease_seconds: float) -> AsyncIterator[None]:
    """Counts this process as alive. It is counted out at once when it leaves, and after the lease when it dies."""

    async def renew() -> None:
        await database.write(lambda db: leases.renew(db, table, replica_id, lease_seconds))

    async def keep() -> None:
        while True:
            await asyncio.sleep(lease_seconds / leases.RENEWALS_A_LEASE)
            try:
                await renew()
            except HardbankError as error:
                _log.warning("replica %s could not renew its lease: %s", replica_id, error)

    await renew()
    keeper = asyncio.create_task(keep(), context=contextvars.Context())
    try:
        yield
    finally:
        keeper.cancel()
        database.timeout = 0
        with suppress(HardbankError):
            await database.write(lambda db: leases.release(db, table, replica_id))
