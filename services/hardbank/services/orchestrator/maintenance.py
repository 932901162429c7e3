"""The Orchestrator's part in maintenance."""

from pathlib import Path

import sqlalchemy as sa

from hardbank.services.access import store as access
from hardbank.services.ops import checks, history
from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.webhooks import store as webhooks
from hardbank.shared import names
from hardbank.shared.domain.campaigns import AT_WORK, IDLE
from hardbank.shared.errors import PreconditionError
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import MaintenanceSpec, Store
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.ops_pb2 import OperationResult

_HERE = Path(__file__).parent
_NAMED = 5


def require_rest(connection: sa.Connection) -> None:
    if ids := [campaign.campaign_id for campaign in store.in_states(connection, AT_WORK)]:
        raise PreconditionError(
            f"{names.counted(len(ids), 'campaign')} must be paused first: {', '.join(ids[:_NAMED])}",
            reason="CAMPAIGNS_AT_WORK",
        )


def _settle(connection: sa.Connection, result: OperationResult) -> None:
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
    connection.execute(webhooks.deliveries.update().values(has_workflow=False))
    results.count(result, campaigns=connection.execute(sa.select(sa.func.count(store.campaigns.c.seq))).scalar_one())


def _tell_of_tokens(connection: sa.Connection, result: OperationResult) -> None:
    if connection.scalar(sa.select(access.tokens.select().exists())):
        results.note(result, "tokens", "This installation had no tokens. Callers on a port now need the backup's.")


MAINTENANCE = MaintenanceSpec(
    [
        Store(
            "orchestrator",
            {"orchestrator": _HERE / "migrations", "webhooks": _HERE.parent / "webhooks" / "migrations"},
            [store.metadata, webhooks.metadata],
            before_restore=require_rest,
            after_restore=_settle,
        ),
        Store(
            "access",
            {"access": _HERE.parent / "access" / "migrations"},
            [access.metadata],
            is_local=True,
            after_restore=_tell_of_tokens,
        ),
        Store(history.NAME, {history.NAME: history.MIGRATIONS}, [history.metadata], examine=checks.of_history),
    ],
    examine=checks.examine,
)
