"""The history of operations. It is in no backup, so that a restore cannot erase its own record."""

from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from hardbank.shared.database import leases
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.errors import NotFoundError, PreconditionError
from hardbank.shared.maintenance.actions import NAMES
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.paging import Page
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.ops_pb2 import Operation

_START_SECONDS = 30

metadata = sa.MetaData()
STORE = Store("operations", {"operations": Path(__file__).parent / "migrations"}, [metadata])

requests = requests_table("operation_requests", metadata)

operations = STORE.message_table(
    "operations",
    sa.Column("operation_id", sa.String, nullable=False, unique=True),
    sa.Column("action", sa.Integer, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    # Until then it counts as running even if it has no workflow yet. Seconds, by the database's clock.
    sa.Column("alive_until", sa.Double, nullable=False),
)
_columns = operations.c
_RUNNING = _columns.state == pb.OPERATION_STATE_RUNNING


def begin(connection: sa.Connection, operation: Operation) -> Operation:
    for other in _where(connection, _RUNNING):
        raise PreconditionError(
            f"{NAMES[other.action]} is running, as {other.operation_id}, and one operation runs at a time",
            reason="OPERATION_RUNNING",
        )
    row = {"operation_id": operation.operation_id, "action": operation.action, **_changing(operation)}
    connection.execute(operations.insert().values(**row, alive_until=leases.now(connection) + _START_SECONDS))
    return operation


def save(connection: sa.Connection, operation: Operation) -> None:
    this = _columns.operation_id == operation.operation_id
    connection.execute(operations.update().where(this).values(_changing(operation)))


def running(connection: sa.Connection) -> dict[str, bool]:
    """The ids of the operations that are stored as running, each with whether it should have a workflow by now."""
    query = sa.select(_columns.operation_id, _columns.alive_until < leases.now(connection)).where(_RUNNING)
    return {row[0]: row[1] for row in connection.execute(query)}


def set_interrupted(connection: sa.Connection, operation_id: str | None = None) -> None:
    """Ends that operation, or with no id every operation, if it is still stored as running."""
    for operation in _where(connection, _RUNNING):
        if operation_id in (None, operation.operation_id):
            operation.state, operation.summary = pb.OPERATION_STATE_INTERRUPTED, "The process that ran it stopped."
            save(connection, operation)


def get(connection: sa.Connection, operation_id: str) -> Operation:
    for operation in _where(connection, _columns.operation_id == operation_id):
        return operation
    raise NotFoundError(f'there is no operation "{operation_id[:100]}"', reason="NO_SUCH_OPERATION")


def list_operations(connection: sa.Connection, page: Page) -> tuple[list[Operation], str]:
    return page.read(connection, sa.select(_columns.seq, _columns.body), _columns.seq, Operation, newest_first=True)


def unfinished_restore(connection: sa.Connection) -> Operation | None:
    for operation in _where(connection, _columns.action == pb.ACTION_RESTORE):
        if operation.partly_restored:
            return operation
        if operation.state == pb.OPERATION_STATE_SUCCEEDED and not operation.options.dry_run:
            break
    return None


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Iterator[Operation]:
    """The newest first."""
    query = sa.select(_columns.body).where(*conditions).order_by(_columns.seq.desc())
    return map(Operation.FromString, connection.scalars(query).all())


def _changing(operation: Operation) -> dict[str, object]:
    return {"state": operation.state, "body": operation.SerializeToString()}
