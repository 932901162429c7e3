"""The trials of evaluation campaigns."""

from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.database.engine import insert_new
from hardbank.shared.rpc.paging import Page
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_store_pb2 import ListTrialsRequest

_columns = tables.trials.c


def add(connection: sa.Connection, trials: Sequence[Trial]) -> None:
    """Stores trials. One that is already stored keeps its first outcome."""
    rows = [tables.row(trial, "campaign_id", "plan_entry", "repeat", "question_id") for trial in trials]
    insert_new(connection, tables.trials, rows)


def drop(connection: sa.Connection, campaign_ids: Sequence[str]) -> None:
    for campaign_id in campaign_ids:
        connection.execute(tables.trials.delete().where(_columns.campaign_id == campaign_id))


def list_trials(connection: sa.Connection, request: ListTrialsRequest, page: Page) -> tuple[list[Trial], str]:
    query = sa.select(_columns.seq, _columns.body).where(_columns.campaign_id == request.campaign_id)
    if request.first_plan_entry:
        query = query.where(_columns.plan_entry >= request.first_plan_entry)
    if request.question_ids:
        query = query.where(_columns.question_id.in_(list(request.question_ids)))
    return page.read(connection, query, _columns.seq, Trial)
