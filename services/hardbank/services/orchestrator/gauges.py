"""The depths of the Orchestrator's queues."""

from collections import Counter
from functools import partial

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.services.webhooks.store import deliveries
from hardbank.shared import names
from hardbank.shared.database.engine import Database
from hardbank.shared.telemetry import metrics
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_RUNNING
from hardbank.v1.webhook_pb2 import DELIVERY_STATE_PENDING


def readers(database: Database) -> dict[metrics.Gauge, metrics.Reader]:
    queries = {
        metrics.CAMPAIGNS: _campaigns,
        metrics.QUEUED_QUESTIONS: _questions,
        metrics.PENDING_DELIVERIES: _pending,
    }
    return {gauge: partial(database.read, query) for gauge, query in queries.items()}


def _campaigns(connection: sa.Connection) -> metrics.Values:
    state = store.campaigns.c.state
    rows = connection.execute(sa.select(state, sa.func.count()).group_by(state))
    return {(names.STATES[each],): count for each, count in rows}


def _questions(connection: sa.Connection) -> metrics.Values:
    left: Counter[tuple[str, ...]] = Counter()
    for campaign in store.in_states(connection, [CAMPAIGN_STATE_RUNNING]):
        left[names.STAGES[campaign.checkpoint.stage],] += max(campaign.progress.total - campaign.progress.done, 0)
    return left


def _pending(connection: sa.Connection) -> metrics.Values:
    query = sa.select(sa.func.count()).where(deliveries.c.state == DELIVERY_STATE_PENDING)
    return {(): connection.execute(query).scalar_one()}
