"""The tokens' part in maintenance."""

from pathlib import Path

import sqlalchemy as sa

from hardbank.services.access import store
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import MaintenanceSpec, Store
from hardbank.v1.ops_pb2 import OperationResult

_MIGRATIONS = Path(__file__).parent / "migrations"


def _note_tokens(connection: sa.Connection, result: OperationResult) -> None:
    if connection.scalar(sa.select(store.tokens.select().exists())):
        results.note(result, "tokens", "This installation had no tokens. Callers on a port now need the backup's.")


MAINTENANCE = MaintenanceSpec(
    [Store("access", {"access": _MIGRATIONS}, [store.metadata], is_local=True, after_restore=_note_tokens)]
)
