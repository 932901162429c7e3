"""What the doctor checks of the Orchestrator."""

from collections.abc import Iterator

import sqlalchemy as sa

from hardbank.services.ops import history
from hardbank.services.ops.doctor import database
from hardbank.services.webhooks.destinations import AllowList
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.checks import Subject
from hardbank.v1.ops_pb2 import Check


def examine(config: HardbankSection) -> Iterator[Check]:
    if allowed := config.webhook_allow:
        detail = f"allows {names.counted(len(allowed), 'destination')}"
        yield Subject("config", "webhook_allow").trying(lambda: AllowList(allowed), detail, "Correct that entry.")
    if not config.database_url and (log := config.home.absolute() / "workflows.db").is_file():
        remedy = f"Stop hardbank, and delete {log}*. Campaigns go on from their own checkpoints."
        yield database.of_file(Subject("database", "workflows"), log, remedy)


def of_history(connection: sa.Connection, config: HardbankSection) -> Iterator[Check]:
    if restore := history.unfinished_restore(connection):
        yield Subject("database", "restore").failed(
            f"restore {restore.operation_id} has not finished, and may have reached only some services",
            f"Unless it is still running, restore again, or restore backups/before-{restore.operation_id}.zip "
            "from the Orchestrator's home.",
        )
