"""The doctor's checks of the history of operations, and of the files in which DBOS keeps workflows."""

from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from hardbank.services.ops import history
from hardbank.services.ops.doctor import database
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1.ops_pb2 import Check


def _of_workflows(config: HardbankSection) -> Iterator[Check]:
    for log in [] if config.database_url else sorted(config.home.absolute().glob("*workflows.db")):
        remedy = f"Stop hardbank, and delete {log}*. Campaigns go on from their own checkpoints."
        yield database.of_file(Subject("database", log.stem), log, remedy)


def _of_history(connection: sa.Connection, config: HardbankSection) -> Iterator[Check]:
    if restore := history.unfinished_restore(connection):
        yield Subject("database", "restore").failed(
            f"restore {restore.operation_id} has not finished, and may have reached only some services",
            f"Unless it is still running, restore again, or restore backups/before-{restore.operation_id}.zip "
            "from the Orchestrator's home.",
        )


MAINTENANCE = MaintenanceSpec([replace(history.STORE, examine=_of_history)], examine=_of_workflows)
