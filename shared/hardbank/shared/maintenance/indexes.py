"""Rebuilds a store's indexes."""

from functools import partial

import sqlalchemy as sa

from hardbank.shared.database.storage import Storage
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import Store
from hardbank.v1.ops_pb2 import OperationResult


async def reindex(store: Store, storage: Storage, result: OperationResult) -> None:
    """A commit for each table, so that writers wait for no more than one."""
    if (path := store.file(storage)) and not path.exists():
        return
    async with store.open(storage) as database:
        for table in store.tables:
            await database.write(partial(_reindex, table))
            results.count(result, tables=1)


def _reindex(table: sa.Table, connection: sa.Connection) -> None:
    verb = "REINDEX TABLE" if connection.dialect.name == "postgresql" else "REINDEX"
    connection.exec_driver_sql(f"{verb} {connection.dialect.identifier_preparer.format_table(table)}")
