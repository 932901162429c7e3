"""Rows that last only while their holder renews them. Time is the database's, so replicas' clocks need not agree."""

import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

RENEWALS_A_LEASE = 5

_POSTGRES_NOW = sa.text("SELECT CAST(extract(epoch FROM clock_timestamp()) AS double precision)")


def leases_table(name: str, metadata: sa.MetaData, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("holder", sa.String, primary_key=True),
        sa.Column("until", sa.Double, nullable=False),
        *columns,
    )


def now(connection: sa.Connection) -> float:
    """In seconds since 1970."""
    return time.time() if connection.dialect.name == "sqlite" else float(connection.scalar(_POSTGRES_NOW))


def renew(connection: sa.Connection, table: sa.Table, holder: str, seconds: float, **values: Any) -> float:
    """Renews or takes the holder's lease, and removes those that have run out. Gives the time.

    A holder that comes late may have been kept away by an outage that kept the others away too, so they get more time.
    """
    at, columns = now(connection), table.c
    own = connection.scalar(sa.select(columns.until).where(columns.holder == holder))
    row: Mapping[str, Any] = {"until": at + seconds, **values}
    if own is None:
        connection.execute(table.insert().values(holder=holder, **row))
    else:
        if own - at < seconds / 2:
            connection.execute(table.update().where(columns.until < at + seconds).values(until=at + seconds))
        connection.execute(table.update().where(columns.holder == holder).values(row))
    connection.execute(table.delete().where(columns.until < at))
    return at


def release(connection: sa.Connection, table: sa.Table, holder: str) -> None:
    connection.execute(table.delete().where(table.c.holder == holder))
