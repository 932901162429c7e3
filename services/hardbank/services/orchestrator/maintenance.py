"""The Orchestrator's part in maintenance."""

from dataclasses import replace

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.shared import names
from hardbank.shared.access.addresses import models_in, query_of
from hardbank.shared.domain.campaigns import AT_WORK, IDLE
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.actions import require_none_at_work
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.evaluation_pb2 import Schedule
from hardbank.v1.ops_pb2 import OperationResult


def _refuse_if_at_work(connection: sa.Connection) -> None:
    require_none_at_work(store.in_states(connection, AT_WORK))


def _pause_restored(connection: sa.Connection, result: OperationResult) -> None:
    """A backup holds no workflows. Its campaigns wait to be resumed, so that no restore spends money unasked."""
    for campaign in store.in_states(connection, [*AT_WORK, *IDLE]):
        campaign.ClearField("idle_time")  # Or those of an old backup would expire at once.
        if campaign.state in AT_WORK or campaign.pause_cause in lifecycle.RESUMED_BY_A_SERVER:
            lifecycle.stop_if_asked(campaign)
            if campaign.state != pb.CAMPAIGN_STATE_CANCELLED:
                reason = "It was at work when the backup was made."
                lifecycle.become(campaign, pb.CAMPAIGN_STATE_PAUSED, reason, pb.PAUSE_CAUSE_REQUESTED)
                results.note(result, "paused", f"To go on: hardbank campaign resume {campaign.campaign_id}")
        store.put(connection, campaign)
    results.count(result, campaigns=connection.execute(sa.select(sa.func.count(store.campaigns.c.seq))).scalar_one())


def _secrets(connection: sa.Connection) -> list[str]:
    queries = {
        query_of(model.spec)
        for table, kind in ((store.campaigns, pb.Campaign), (store.schedules, Schedule))
        for body in connection.scalars(sa.select(table.c.body))
        for _, model in models_in(kind.FromString(body))
    } - {""}
    return [f"{names.counted(len(queries), 'agent URL')} with a query, where a key may be"] if queries else []


MAINTENANCE = MaintenanceSpec(
    [replace(store.STORE, before_restore=_refuse_if_at_work, after_restore=_pause_restored, secrets=_secrets)]
)
