"""Comparison's tables. No figure is stored in them."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from hardbank.shared.database import replicas
from hardbank.shared.database.engine import Database, Work, open_database
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.database.leases import leases_table
from hardbank.shared.database.storage import Storage

T = TypeVar("T")

metadata = sa.MetaData()

requests = requests_table("comparison_requests", metadata)
replica_leases = leases_table("comparison_leases", metadata)


def _one_a_campaign(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("campaign_id", sa.String, primary_key=True),
        sa.Column("generation_id", sa.String, nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("replica_id", sa.String, nullable=False),  # Who is writing it, or wrote it.
        sa.Column("body", sa.LargeBinary, nullable=False),
    )


analyses = _one_a_campaign("analyses")
comparisons = _one_a_campaign("comparisons")

pins = sa.Table(
    "pins",
    metadata,
    sa.Column("plan_fingerprint", sa.String, primary_key=True),
    sa.Column("target", sa.String, nullable=False),
    sa.Column("campaign_id", sa.String, nullable=False),
)


class Store:
    """Opens on first use, since most commands never need it."""

    def __init__(self, storage: Storage, lease_seconds: float, resources: AsyncExitStack) -> None:
        self.replica_id = replicas.new_replica_id()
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
