"""The webhooks' part in maintenance. Their tables join the Orchestrator's store."""

from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from hardbank.services.webhooks import store
from hardbank.services.webhooks.destinations import AllowList
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1.ops_pb2 import Check, OperationResult


def _dispatch_again(connection: sa.Connection, result: OperationResult) -> None:
    """A backup holds no workflows."""
    connection.execute(store.deliveries.update().values(has_workflow=False))


def _secrets(connection: sa.Connection) -> list[str]:
    live = connection.scalar(sa.select(sa.func.count(store.webhooks.c.secret)))
    return [f"the address and the signing secret of {names.counted(live, 'webhook')}"] if live else []


def _examine(config: HardbankSection) -> Iterator[Check]:
    if allowed := config.webhook_allow:
        detail = f"allows {names.counted(len(allowed), 'destination')}"
        yield Subject("config", "webhook_allow").trying(lambda: AllowList(allowed), detail, "Correct that entry.")


MAINTENANCE = MaintenanceSpec([replace(store.STORE, after_restore=_dispatch_again, secrets=_secrets)], examine=_examine)
