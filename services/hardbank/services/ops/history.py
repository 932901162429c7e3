"""The history of operations. It is in no backup, so that a restore cannot erase its own record."""

from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from hardbank.shared.database import leases
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.errors import NotFoundError, PreconditionError
from hardbank.shared.maintenance.actions import NAMES
from hardbank.shared.rpc.paging import Page
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.ops_pb2 import Operation

NAME = "operations"
MIGRATIONS = Path(__file__).parent / "migrations"
LEASE_SECONDS = 30

metadata = sa.MetaData()

requests = requests_table("operation_requests", metadata)

operations = sa.Table(
    "operations",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("operation_id", sa.String, nullable=False, unique=True),
    sa.Column("action", sa.Integer, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    # While it runs, its process keeps moving this on. Seconds, by the database's clock.
    sa.Column("alive_until", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
_columns = operations.c
_RUNNING = _columns.state == pb.OPERATION_STATE_RUNNING


def begin(connection: sa.Connection, operation: Operation) -> None:
    close_dead(connection)
    for other in _where(connection, _RUNNING):
        raise PreconditionError(
            f"{NAMES[other.action]} is running, as {other.operation_id}, and one operation runs at a time",
            reason="OPERATION_RUNNING",
        )
    row = {"operation_id": operation.operation_id, "action": operation.action, **_changing(connection, operation)}
    connection.execute(operations.insert().values(row))


def save(connection: sa.Connection, operation: Operation) -> None:
    this = _columns.operation_id == operation.operation_id
    connection.execute(operations.update().where(this).values(_changing(connection, operation)))


def keep_alive(connection: sa.Connection, operation_id: str) -> bool:
    """False once another process has given it up for dead."""
    this = operations.update().where(_columns.operation_id == operation_id, _RUNNING)
    return bool(connection.execute(this.values(alive_until=leases.now(connection) + LEASE_SECONDS)).rowcount)


def close_dead(connection: sa.Connection, *, all_are_dead: bool = False) -> None:
    for operation in list(_where(connection, _RUNNING, sa.true() if all_are_dead else _is_dead(connection))):
        operation.state, operation.summary = pb.OPERATION_STATE_INTERRUPTED, "The process that ran it stopped."
        save(connection, operation)


def any_dead(connection: sa.Connection) -> bool:
    return any(_where(connection, _RUNNING, _is_dead(connection)))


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


def _is_dead(connection: sa.Connection) -> sa.ColumnElement[bool]:
    return _columns.alive_until < leases.now(connection)


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Iterator[Operation]:
    """The newest first."""
    query = sa.select(_columns.body).where(*conditions).order_by(_columns.seq.desc())
    return map(Operation.FromString, connection.scalars(query).all())


def _changing(connection: sa.Connection, operation: Operation) -> dict[str, object]:
    until = leases.now(connection) + LEASE_SECONDS
    return {"state": operation.state, "alive_until": until, "body": operation.SerializeToString()}
