"""One store's part of a restore.

The rows first go into a temporary SQLite file, at the backup's revision. There the constraints check them and the
migrations bring them up to date, before the store itself is touched.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from hardbank.services.ops.backups import rows
from hardbank.shared.database.engine import Transaction
from hardbank.shared.database.migrate import known_revisions, migrate
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import InvalidInputError, UnavailableError
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import Store, all_rows, is_backed_up
from hardbank.v1 import maintenance_pb2 as pb
from hardbank.v1.maintenance_pb2 import LoadStoreRequest, LoadStoreResponse
from hardbank.v1.ops_pb2 import OperationResult

_PREPARED_MINUTES = 30  # The small stores wait for the largest.

Expect = Callable[..., Awaitable[LoadStoreRequest]]


async def load(
    store: Store, storage: Storage, revisions: Mapping[str, str], expect: Expect
) -> AsyncGenerator[LoadStoreResponse]:
    """`expect` gives the caller's next message, which must be for one of the steps that it is given."""
    async with _staging(store, storage) as staged:
        parsers = await staged(partial(_create, store, revisions))
        yield LoadStoreResponse()
        while (message := await expect(pb.LOAD_STEP_DATA, pb.LOAD_STEP_CHECK)).step == pb.LOAD_STEP_DATA:
            yield LoadStoreResponse(result=await staged(partial(_fill, parsers, message)))
        for parser in parsers.values():
            parser.finish()
        await staged(store.migrate)
        yield LoadStoreResponse()
        await expect(pb.LOAD_STEP_PREPARE)
        async with store.connected(storage) as pools, pools.writer.transaction() as live:
            yield LoadStoreResponse(result=await _replace(store, staged, live))
            try:
                await asyncio.wait_for(expect(pb.LOAD_STEP_COMMIT), 60 * _PREPARED_MINUTES)
            except TimeoutError:
                raise UnavailableError(f"no word came to commit within {_PREPARED_MINUTES} minutes") from None
            await live(sa.Connection.commit)
    yield LoadStoreResponse()


@asynccontextmanager
async def _staging(store: Store, storage: Storage) -> AsyncIterator[Transaction]:
    temporary = replace(store, name=f"restoring-{store.name}")

    def clear() -> None:
        for path in storage.home.glob(f"{temporary.name}.db*"):
            path.unlink(missing_ok=True)

    clear()  # What a killed process left.
    try:
        async with temporary.connected(Storage(storage.home)) as pools, pools.writer.transaction() as staged:
            yield staged
    finally:
        clear()


def _create(store: Store, revisions: Mapping[str, str], connection: sa.Connection) -> dict[str, rows.Parser]:
    known = {ledger: known_revisions(versions) for ledger, versions in store.migrations.items()}
    if any(revision not in known.get(ledger, ()) for ledger, revision in revisions.items()):
        message = f"the backup's {store.name} tables are from a newer hardbank; upgrade first"
        raise InvalidInputError(message, reason="NEWER_BACKUP")
    if store.name not in revisions:
        raise InvalidInputError(f"the backup names no revision of its {store.name} tables", reason="BAD_BACKUP")
    if all(revisions.get(ledger) == known[ledger][-1] for ledger in known):
        store.migrate(connection)
        return {table.name: rows.Parser(table) for table in store.tables}
    for ledger, revision in revisions.items():
        migrate(connection, ledger, store.migrations[ledger], to=revision)
    found = sa.MetaData()
    found.reflect(connection)
    return {name: rows.Parser(table) for name, table in found.tables.items() if is_backed_up(name)}


def _fill(parsers: Mapping[str, rows.Parser], message: LoadStoreRequest, connection: sa.Connection) -> OperationResult:
    if (parser := parsers.get(message.table)) is None:
        raise InvalidInputError(f"the backup has an unknown table, {message.table[:100]}", reason="BAD_BACKUP")
    if found := parser.feed(message.data):
        try:
            _insert(parser.table, found, connection)
        except sa.exc.IntegrityError as error:
            raise InvalidInputError(f"the backup's rows cannot be used: {error.orig}", reason="BAD_BACKUP") from None
    return OperationResult(counts={"rows": len(found)})


async def _replace(store: Store, staged: Transaction, live: Transaction) -> OperationResult:
    result = OperationResult()
    await live(_allow_a_long_wait)
    await live(store.migrate)
    if store.is_local and await live(
        lambda db: any(db.scalar(sa.select(each.select().exists())) for each in store.tables)
    ):
        results.note(result, f"kept_{store.name}", "This installation's own tokens stay, in place of the backup's.")
        return result
    await live(store.before_restore)
    for table in store.tables:
        await _replace_rows(table, staged, live)
    await live(lambda db: store.after_restore(db, result))
    return result


async def _replace_rows(table: sa.Table, staged: Transaction, live: Transaction) -> None:
    await live(lambda db: db.execute(table.delete()).close())
    cursor = await staged(partial(all_rows, table))
    while found := await staged(lambda _: [row._asdict() for row in cursor.fetchmany()]):
        await live(partial(_insert, table, found))
    await live(partial(_advance_sequence, table))


def _insert(table: sa.Table, found: list[dict[str, Any]], connection: sa.Connection) -> None:
    connection.execute(table.insert(), found)


def _allow_a_long_wait(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{_PREPARED_MINUTES}min'")


def _advance_sequence(table: sa.Table, connection: sa.Connection) -> None:
    """Never backwards, because a rollback does not undo this."""
    if connection.dialect.name == "postgresql" and (column := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
        last = sa.select(sa.func.max(column)).scalar_subquery()
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.greatest(last, sa.func.nextval(sequence)))))
