"""Comparison's tables. No figure is stored in them."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from hardbank.shared.database.engine import Database, Work, open_database
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.database.leases import leases_table
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable import replicas

T = TypeVar("T")

metadata = sa.MetaData()

requests = requests_table("comparison_requests", metadata)
replica_leases = leases_table("comparison_leases", metadata)


def _generations_table(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("campaign_id", sa.String, primary_key=True),
        sa.Column("generation_id", sa.String, nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("replica_id", sa.String, nullable=False),  # The replica that began it.
        sa.Column("body", sa.LargeBinary, nullable=False),
    )


analyses = _generations_table("analyses")
comparisons = _generations_table("comparisons")

pins = sa.Table(
    "pins",
    metadata,
    sa.Column("plan_fingerprint", sa.String, primary_key=True),
    sa.Column("target", sa.String, nullable=False),
    sa.Column("campaign_id", sa.String, nullable=False),
)


class Store:
    """Comparison's database. It opens on first use, since most commands never need it."""

    def __init__(self, storage: Storage, replica_id: str, lease_seconds: float, resources: AsyncExitStack) -> None:
        self.replica_id = replica_id
        self.is_shared = bool(storage.url)
        self._storage = storage
        self._lease_seconds = lease_seconds
        self._resources = resources
        self._opening = asyncio.Lock()
        self._database: Database | None = None

    async def read(self, work: Work[T]) -> T:
        return await (await self._open()).read(work)

    async def write(self, work: Work[T]) -> T:
        return await (await self._open()).write(work)

    async def alive(self) -> set[str]:
        return await self.read(lambda db: replicas.alive(db, replica_leases))

    async def ping(self) -> None:
        if self._database or self.is_shared:
            await (await self._open()).ping()

    async def _open(self) -> Database:
        async with self._opening:
            if self._database is None:
                opening = open_database(self._storage, "comparison", Path(__file__).parent / "migrations", metadata)
                database = await self._resources.enter_async_context(opening)
                if self.is_shared:
                    presence = replicas.present(database, replica_leases, self.replica_id, self._lease_seconds)
                    await self._resources.enter_async_context(presence)
                self._database = database
            return self._database
