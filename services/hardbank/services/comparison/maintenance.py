"""Comparison's part in maintenance."""

from pathlib import Path

import sqlalchemy as sa

from hardbank.services.comparison import store
from hardbank.shared.maintenance.stores import MaintenanceSpec, Store
from hardbank.v1.ops_pb2 import OperationResult

_MIGRATIONS = Path(__file__).parent / "migrations"


def _disown(connection: sa.Connection, result: OperationResult) -> None:
    """The replica that was writing a row at the backup may still be alive, and long done with it."""
    for table in (store.analyses, store.comparisons):
        connection.execute(table.update().values(replica_id=""))


MAINTENANCE = MaintenanceSpec(
    [Store("comparison", {"comparison": _MIGRATIONS}, [store.metadata], after_restore=_disown)]
)
