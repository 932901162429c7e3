"""What a service says of its own tables, so that they can be dumped, replaced and checked."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database import failures
from hardbank.shared.database.engine import Database, Pool, open_database, pools_of
from hardbank.shared.database.migrate import migrate
from hardbank.shared.database.storage import Storage
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.ops_pb2 import Check, OperationResult

_ROWS_AT_ONCE = 500


class Pools(NamedTuple):
    reader: Pool
    writer: Pool  # Its transaction holds back every other writer of the store, in any process.


@dataclass(frozen=True)
class Store:
    """The tables that share a transaction."""

    name: str
    migrations: Mapping[str, Path]  # By the name of their ledger. The store's own comes first.
    metadata: Sequence[sa.MetaData]  # One for each of those.
    # Its SQLite file is made only with its first row, and a restore fills it only while it is empty.
    is_local: bool = False
    # The files that its rows refer to, by their name in a backup.
    files: Callable[[sa.Connection, HardbankSection], Mapping[str, Path]] = lambda connection, config: {}
    # The secrets in its rows, in words, for a backup to warn of.
    secrets: Callable[[sa.Connection], Sequence[str]] = lambda connection: ()
    # Both run in the transaction that replaces the rows.
    before_restore: Callable[[sa.Connection], None] = lambda connection: None
    after_restore: Callable[[sa.Connection, OperationResult], None] = lambda connection, result: None
    examine: Callable[[sa.Connection, HardbankSection], Iterable[Check]] = lambda connection, config: ()

    @property
    def tables(self) -> list[sa.Table]:
        return [table for each in self.metadata for table in each.sorted_tables if is_backed_up(table.name)]

    def message_table(self, name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
        """Defines a table of protobuf messages: `seq` numbers them, `body` holds each, and `columns` serve queries."""
        seq, body = sa.Column("seq", sa.Integer, primary_key=True), sa.Column("body", sa.LargeBinary, nullable=False)
        return sa.Table(name, self.metadata[0], seq, *columns, body)

    def file(self, storage: Storage) -> Path | None:
        return None if storage.url else storage.home / f"{self.name}.db"

    def migrate(self, connection: sa.Connection) -> None:
        for (ledger, versions), tables in zip(self.migrations.items(), self.metadata, strict=True):
            migrate(connection, ledger, versions, tables)

    def open(self, storage: Storage) -> AbstractAsyncContextManager[Database]:
        return open_database(storage, self.name, self.migrations[self.name], self.metadata[0])

    @asynccontextmanager
    async def connected(self, storage: Storage) -> AsyncIterator[Pools]:
        """Apart from the service's own connections, since these transactions span several calls."""
        reader, writer, label = pools_of(storage, self.name)
        try:
            yield Pools(reader, writer)
        except sa.exc.DBAPIError as error:
            raise failures.as_ours(error, label) from error
        finally:
            await reader.close()
            await writer.close()


Action = Callable[[MaintainRequest, HardbankSection, OperationResult], Awaitable[None]]


@dataclass(frozen=True)
class MaintenanceSpec:
    """A package's stores, actions and checks. One with more than a store has it as `maintenance.MAINTENANCE`."""

    stores: Sequence[Store] = ()
    actions: Mapping[int, Action] = field(default_factory=dict)  # By their number in ops.proto.
    examine: Callable[[HardbankSection], Iterable[Check]] = lambda config: ()


def is_backed_up(table: str) -> bool:
    return not table.endswith(("_leases", "_version"))


def all_rows(table: sa.Table, connection: sa.Connection) -> sa.CursorResult[Any]:
    """A cursor that holds only the rows that are fetched. `fetchmany` gives few of a table that has large ones."""
    return connection.execute(table.select().execution_options(yield_per=table.info.get("rows_at_once", _ROWS_AT_ONCE)))
