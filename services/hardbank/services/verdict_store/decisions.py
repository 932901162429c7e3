"""The stored audit trail."""

from collections.abc import Iterable

import sqlalchemy as sa

from hardbank.services.verdict_store import entries, tables
from hardbank.shared.database.engine import insert_new
from hardbank.shared.rpc.paging import Page
from hardbank.shared.telemetry.audit import ended_at
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.verdict_store_pb2 import ListDecisionsRequest

_columns = tables.decisions.c


def add(connection: sa.Connection, decisions: Iterable[Decision]) -> None:
    rows = [
        {
            "campaign_id": decision.campaign_id,
            "question_id": decision.question_id,
            "span_id": decision.span_id,
            "round": decision.round,
            "end_ns": ended_at(decision),
            "body": decision.SerializeToString(),
        }
        for decision in decisions
    ]
    insert_new(connection, tables.decisions, rows)


def list_decisions(connection: sa.Connection, request: ListDecisionsRequest, page: Page) -> tuple[list[Decision], str]:
    query = sa.select(_columns.body).where(_columns.campaign_id == request.campaign_id)
    if request.question_id:
        its_round = entries.get(connection, request.campaign_id, request.question_id).round
        query = query.where(_columns.question_id.in_([request.question_id, ""]), _columns.round == its_round)
    if request.only_own:
        query = query.where(_columns.question_id == request.question_id)
    listed = page.after or 0
    # To save a sort, SQLite would walk the whole campaign's trail by time. A sum keeps it off that index.
    time = _columns.end_ns + 0 if request.question_id or request.only_own else _columns.end_ns
    query = query.order_by(time, _columns.span_id).offset(listed).limit(page.fetch)
    decisions = [Decision.FromString(body) for body in connection.scalars(query)]
    for order, decision in enumerate(decisions, listed + 1):
        decision.order = order
    return page.cut([(decision.order, decision) for decision in decisions])
