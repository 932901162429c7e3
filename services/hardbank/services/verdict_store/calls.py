"""The record of paid calls, and the running totals of their cost, which are read before every capped call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter

import sqlalchemy as sa

from hardbank.services.verdict_store import batches, tables
from hardbank.shared.calls.spending import FAILED_KEY, total
from hardbank.shared.database.engine import insert_new
from hardbank.shared.domain import reuse
from hardbank.shared.rpc.paging import Page, matching
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_pb2 import OUTCOME_ERROR, Attempt, ModelCall, WriterCall
from hardbank.v1.verdict_store_pb2 import (
    CallCounts,
    FindCallsRequest,
    FindCallsResponse,
    GetSpendRequest,
    ListAttemptsRequest,
    QuestionSpend,
)

_AMOUNTS = [field.name for field in Spend.DESCRIPTOR.fields]
_amounts_of = attrgetter(*_AMOUNTS)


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
    found = FindCallsResponse(batch_lines=batches.find_lines(connection, request.campaign_id, request.batch_line_keys))
    for attempt in map(Attempt.FromString, _best(connection, tables.attempts, request.attempt_keys, request)):
        if attempt.campaign_id == request.campaign_id or not reuse.was_empty(attempt):
            if not reuse.needs_rereading(attempt):
                attempt.ClearField("reply")
            found.attempts.append(attempt)
    for call in map(WriterCall.FromString, _best(connection, tables.writer_calls, request.writer_call_keys, request)):
        if call.campaign_id == request.campaign_id or not reuse.was_malformed(call):
            found.writer_calls.append(call)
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
    given = {"keys": list(keys), "campaign": request.campaign_id, "reuse": request.reuse}
    return list(dict(connection.execute(_best_last(table), given).all()).values())


@cache
def _best_last(table: sa.Table) -> sa.Select[str, bytes]:
    own = table.c.campaign_id == sa.bindparam("campaign")
    usable = ~table.c.failed if "failed" in table.c else sa.true()
    paid = ~table.c.reused if "reused" in table.c else sa.true()
    # An `own` that stood alone would draw the planner to the campaign's index, and so to a scan of the campaign.
    allowed = sa.or_(own, sa.and_(sa.bindparam("reuse", type_=sa.Boolean), paid))
    query = sa.select(table.c.key, table.c.body).where(table.c.key.in_(sa.bindparam("keys")), usable, allowed)
    return query.order_by(own, table.c.seq)


class _Totals:
    """A table of running totals under a key of two columns."""

    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._keys = [column.name for column in table.primary_key]
        self._add = (
            table.update()
            .where(*(table.c[name] == sa.bindparam(f"for_{name}") for name in self._keys))
            .values({name: table.c[name] + sa.bindparam(f"for_{name}") for name in _AMOUNTS})
        )

    def add(self, connection: sa.Connection, spent: Iterable[tuple[tuple[str, str], Sequence[float]]]) -> None:
        """Takes each charge's key, and its _AMOUNTS."""
        charges: dict[tuple[str, str], list[Sequence[float]]] = defaultdict(list)
        for key, amounts in spent:
            charges[key].append(amounts)
        for key, parts in charges.items():
            sums = map(sum, zip(*parts, strict=True))
            row = dict(zip((*self._keys, *_AMOUNTS), (*key, *sums), strict=True))
            if not connection.execute(self._add, {f"for_{name}": value for name, value in row.items()}).rowcount:
                connection.execute(self._table.insert(), row)


_BY_CAMPAIGN = _Totals(tables.spending)
_BY_PROFILE = _Totals(tables.profile_spending)
_CHARGED = sa.select(tables.model_calls.c.campaign_id, tables.model_calls.c.key).where(
    tables.model_calls.c.key.in_(sa.bindparam("keys"))
)


def charge(connection: sa.Connection, calls: Sequence[ModelCall]) -> None:
    """Adds calls to the totals. A call that is already stored is not charged again."""
    if not calls:
        return
    new = {(call.campaign_id, call.key): call for call in calls}
    for campaign_id, key in connection.execute(_CHARGED, {"keys": [key for _, key in new]}):
        new.pop((campaign_id, key), None)
    insert_new(connection, tables.model_calls, [tables.row(call, "campaign_id", "key") for call in new.values()])
    spent, day = [(call, _amounts_of(call.spend)) for call in new.values()], _today()
    _BY_CAMPAIGN.add(connection, (((call.campaign_id, call.role), amounts) for call, amounts in spent))
    _BY_PROFILE.add(connection, (((call.profile, day), amounts) for call, amounts in spent if call.profile))


def spend_by_role(connection: sa.Connection, campaign_id: str) -> dict[str, Spend]:
    rows = connection.execute(tables.spending.select().where(tables.spending.c.campaign_id == campaign_id)).mappings()
    return {row["role"]: Spend(**{name: row[name] for name in _AMOUNTS}) for row in rows}


def spend_by_question(connection: sa.Connection, request: GetSpendRequest) -> list[QuestionSpend]:
    """Without the checks of a server. They are not made for every question, though one may have set them off."""
    found: dict[str, QuestionSpend] = {}
    wanted, columns = set(request.question_ids), tables.model_calls.c
    for body in connection.scalars(sa.select(columns.body).where(columns.campaign_id == request.campaign_id)):
        call = ModelCall.FromString(body)
        if call.question_id in wanted and call.role != "preflight" and request.role in ("", call.role):
            used = found.setdefault(call.question_id, QuestionSpend(question_id=call.question_id))
            used.spend.CopyFrom(total([used.spend, call.spend]))
            used.batch_cost += call.batch_cost if call.HasField("batch_cost") else call.spend.cost
            used.seconds += call.latency.ToNanoseconds() / 1e9
    return list(found.values())


def last_failure(connection: sa.Connection, campaign_id: str) -> str:
    """It reads back from the newest call, so it is quick just after a failure."""
    columns = tables.model_calls.c
    query = sa.select(columns.body).where(columns.campaign_id == campaign_id, columns.key.startswith(FAILED_KEY))
    return ModelCall.FromString(connection.scalar(query.order_by(columns.seq.desc()).limit(1)) or b"").failure


def spend_of_profile_today(connection: sa.Connection, profile: str) -> Spend:
    table = tables.profile_spending
    row = connection.execute(table.select().where(table.c.profile == profile, table.c.day == _today())).first()
    return Spend(**{name: getattr(row, name) for name in _AMOUNTS}) if row else Spend()


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
