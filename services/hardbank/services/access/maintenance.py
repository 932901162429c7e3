"""The tokens' part in maintenance."""

from dataclasses import replace

import sqlalchemy as sa

from hardbank.services.access import store
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1.ops_pb2 import OperationResult


def _note_tokens(connection: sa.Connection, result: OperationResult) -> None:
    if connection.scalar(sa.select(store.tokens.select().exists())):
        results.note(result, "tokens", "This installation had no tokens. Callers on a port now need the backup's.")


MAINTENANCE = MaintenanceSpec([replace(store.STORE, after_restore=_note_tokens)])
