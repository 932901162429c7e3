"""The record of paid calls: a solver's attempts and a writer's results."""

from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.database.engine import insert_new
from hardbank.shared.rpc.paging import Page, matching
from hardbank.v1.verdict_pb2 import OUTCOME_ERROR, Attempt, WriterCall
from hardbank.v1.verdict_store_pb2 import CallCounts, FindCallsRequest, FindCallsResponse, ListAttemptsRequest


def add_attempts(connection: sa.Connection, attempts: Sequence[Attempt]) -> None:
    fields = ("record_id", "campaign_id", "key", "question_id", "truncated")
    rows = [
        tables.row(attempt, *fields, failed=attempt.outcome == OUTCOME_ERROR, reused=bool(attempt.reused_from))
        for attempt in attempts
    ]
    insert_new(connection, tables.attempts, rows)


def add_writer_calls(connection: sa.Connection, calls: Sequence[WriterCall]) -> None:
    rows = [
        tables.row(
            call,
            "campaign_id",
            "key",
            reused=bool(call.reused_from),
            for_mirror=call.HasField("mirror"),
            declined=not (call.mirror.HasField("mirror") or call.questions.questions),
        )
        for call in calls
    ]
    insert_new(connection, tables.writer_calls, rows)


def find(connection: sa.Connection, request: FindCallsRequest) -> FindCallsResponse:
    found = FindCallsResponse()
    for body in _best(connection, tables.attempts, request.attempt_keys, request):
        attempt = found.attempts.add()
        attempt.ParseFromString(body)
        attempt.ClearField("reply")
    for body in _best(connection, tables.writer_calls, request.writer_call_keys, request):
        found.writer_calls.add().ParseFromString(body)
    for body in _best(connection, tables.model_calls, request.model_call_keys, request):
        found.model_calls.add().ParseFromString(body)
    return found


def list_attempts(connection: sa.Connection, request: ListAttemptsRequest, page: Page) -> tuple[list[Attempt], str]:
    columns = tables.attempts.c
    query = sa.select(columns.seq, columns.body).where(columns.campaign_id == request.campaign_id)
    query = query.where(*matching(tables.attempts, request, "question_id"))
    return page.read(connection, query, columns.seq, Attempt)


def tally(connection: sa.Connection, campaign_id: str) -> CallCounts:
    attempt, call = tables.attempts.c, tables.writer_calls.c
    of_solver = sa.select(
        sa.func.count().filter(~attempt.reused, ~attempt.failed).label("attempts_made"),
        sa.func.count().filter(attempt.reused).label("attempts_reused"),
        sa.func.count().filter(attempt.failed).label("attempts_failed"),
        sa.func.count().filter(attempt.truncated, ~attempt.reused).label("attempts_truncated"),
    ).where(attempt.campaign_id == campaign_id)
    of_writer = sa.select(
        sa.func.count().filter(~call.reused).label("writer_calls_made"),
        sa.func.count().filter(call.reused).label("writer_calls_reused"),
        sa.func.count().filter(call.for_mirror, ~call.declined).label("mirrors_written"),
        sa.func.count().filter(call.for_mirror, call.declined).label("mirrors_declined"),
    ).where(call.campaign_id == campaign_id)
    solver, writer = (connection.execute(query).one()._asdict() for query in (of_solver, of_writer))
    return CallCounts(**solver, **writer)


def _best(connection: sa.Connection, table: sa.Table, keys: Sequence[str], request: FindCallsRequest) -> list[bytes]:
    """For each key the campaign's own call, or else, with reuse, the newest that any campaign paid for."""
    if not keys:
        return []
    own = table.c.campaign_id == request.campaign_id
    usable = ~table.c.failed if "failed" in table.c else sa.true()
    paid = ~table.c.reused if "reused" in table.c else sa.true()
    # An `own` that stood alone would draw the planner to the campaign's index, and so to a scan of the campaign.
    allowed = sa.or_(own, sa.and_(sa.literal(request.reuse), paid))
    query = sa.select(table.c.key, table.c.body).where(table.c.key.in_(keys), usable, allowed)
    return list({key: body for key, body in connection.execute(query.order_by(own, table.c.seq))}.values())  # noqa: C416
