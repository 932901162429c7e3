"""Review's tables. A `body` is a protobuf message; the other columns are what queries need."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from hardbank.services.review import rules
from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.errors import NotFoundError
from hardbank.shared.hashing import digest
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.paging import Page, matching
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.review_pb2 import ListReviewsRequest, Review, ReviewCount, ReviewDecision

metadata = sa.MetaData()
STORE = Store("review", {"review": Path(__file__).parent / "migrations"}, [metadata])

requests = requests_table("review_request_ids", metadata)

reviews = STORE.message_table(
    "reviews",
    sa.Column("review_id", sa.String, nullable=False, unique=True),
    # Null once it is closed, so that the database itself refuses the same open request twice.
    sa.Column("open_key", sa.String, unique=True),
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("question_id", sa.String, nullable=False),
    sa.Column("question_hash", sa.String, nullable=False),
    sa.Column("purpose", sa.Integer, nullable=False),
    sa.Column("urgency", sa.Integer, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    sa.Column("action", sa.Integer, nullable=False),
    sa.Column("rank", sa.BigInteger, nullable=False),
    sa.Column("due_ms", sa.BigInteger),
    sa.Column("escalate_ms", sa.BigInteger),
    sa.Column("decision_seq", sa.BigInteger),
    sa.Index("reviews_by_rank", "state", "rank"),
    sa.Index("reviews_by_campaign", "campaign_id"),
    sa.Index("reviews_by_hash", "question_hash"),
    sa.Index("reviews_by_escalation", "escalate_ms"),
)

# Rows are only ever added.
decisions = STORE.message_table(
    "review_decisions",
    sa.Column("review_id", sa.String, nullable=False, unique=True),
    sa.Column("question_hash", sa.String, nullable=False),
    sa.Column("stands", sa.Boolean, nullable=False),
    sa.Index("review_decisions_by_hash", "question_hash"),
)

# Events that are not published yet. A row is committed with its change.
outbox = sa.Table(
    "review_outbox",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("news", sa.String, nullable=False),
    sa.Column("review", sa.LargeBinary, nullable=False),
    sa.Column("span", sa.LargeBinary),
    sqlite_autoincrement=True,
)

_columns = reviews.c
_OPEN = _columns.state == pb.REVIEW_STATE_OPEN
_HOLDING = sa.and_(_OPEN, _columns.purpose == pb.REVIEW_PURPOSE_HOLD)


def add(connection: sa.Connection, review: Review) -> None:
    names = {"campaign_id": review.campaign_id, "question_id": review.entry.question.question_id}
    row = {"review_id": review.review_id, "question_hash": review.entry.question_hash, **names}
    connection.execute(reviews.insert().values(**row, **_changing(review), rank=0))
    save(connection, review)


def save(connection: sa.Connection, review: Review) -> None:
    query = reviews.update().where(_columns.review_id == review.review_id)
    rank = _columns.seq + sa.literal(rules.rank(review), sa.BigInteger)
    place = sa.select(decisions.c.seq).where(decisions.c.review_id == review.decision.review_id).scalar_subquery()
    connection.execute(query.values(**_changing(review), rank=rank, decision_seq=place))


def reorder(connection: sa.Connection, priorities: Mapping[str, int]) -> None:
    """Sets open reviews' priorities. Their etags stay, or each decision would abort every other reviewer's."""
    rows = []
    for review in _where(connection, _columns.review_id.in_(list(priorities)), _OPEN):
        review.priority = priorities[review.review_id]
        rows.append({"of": review.review_id, "place": rules.rank(review), "body": review.SerializeToString()})
    query = reviews.update().where(_columns.review_id == sa.bindparam("of"))
    if rows:
        connection.execute(query.values(rank=_columns.seq + sa.bindparam("place", type_=sa.BigInteger)), rows)


def get(connection: sa.Connection, review_id: str) -> Review:
    for review in _where(connection, _columns.review_id == review_id):
        return review
    raise NotFoundError(f'there is no review "{review_id}"', reason="NO_SUCH_REVIEW")


def same_open(connection: sa.Connection, review: Review) -> Review | None:
    return next(iter(_where(connection, _columns.open_key == _open_key(review))), None)


def open_for_hash(connection: sa.Connection, question_hash: str) -> list[Review]:
    """The open reviews of a question, other than audits."""
    no_audit = _columns.purpose != pb.REVIEW_PURPOSE_AUDIT
    return _where(connection, _columns.question_hash == question_hash, _OPEN, no_audit)


def last_audit(connection: sa.Connection, review: Review) -> Review | None:
    same = (_columns.campaign_id == review.campaign_id, _columns.question_id == review.entry.question.question_id)
    audits = (_columns.question_hash == review.entry.question_hash, _columns.purpose == pb.REVIEW_PURPOSE_AUDIT)
    return next(reversed(_where(connection, *same, *audits)), None)


def open_in(connection: sa.Connection, campaign_id: str, purposes: Iterable[int]) -> list[Review]:
    return _where(connection, _columns.campaign_id == campaign_id, _OPEN, _columns.purpose.in_(purposes))


def claimed_by(connection: sa.Connection, reviewer: str) -> list[str]:
    """The ids of the open reviews that the reviewer has claimed."""
    found = map(Review.FromString, connection.scalars(sa.select(_columns.body).where(_OPEN)))
    return [review.review_id for review in found if review.claimed_by == reviewer]


def last_editor(connection: sa.Connection, review_ids: Sequence[str]) -> str:
    """Who made the last edit among the decisions on these reviews, which are in the order that they were applied."""
    for review_id in reversed(review_ids):
        for review in _where(connection, _columns.review_id == review_id, _columns.action == pb.REVIEW_ACTION_MODIFY):
            return review.decision.reviewer
    return ""


def held_campaigns(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(_columns.campaign_id).where(_HOLDING).distinct()))


def to_escalate(connection: sa.Connection, now: datetime, most: int) -> list[Review]:
    return _where(connection, _columns.escalate_ms <= _ms(now), most=most)


def list_reviews(connection: sa.Connection, request: ListReviewsRequest, now: datetime) -> tuple[list[Review], str]:
    rank = _rank_by_deadline() if request.by_deadline else _columns.rank
    wanted = matching(reviews, request, "campaign_id", "question_id", "state", "purpose", "urgency")
    if request.by_decision:  # One decision can close several reviews.
        rank = _columns.decision_seq * 2**29 + _columns.seq
        wanted.append(_columns.decision_seq.is_not(None))
    query = sa.select(rank, _columns.body).where(*wanted)
    if request.overdue:
        query = query.where(_OPEN, _columns.due_ms <= _ms(now))
    return Page(request).read(connection, query, rank, Review, newest_first=request.by_decision)


def count(connection: sa.Connection, campaign_id: str) -> list[ReviewCount]:
    groups = (_columns.purpose, _columns.urgency, _columns.state, _columns.action)
    query = sa.select(*groups, sa.func.count().label("count")).group_by(*groups).order_by(*groups)
    if campaign_id:
        query = query.where(_columns.campaign_id == campaign_id)
    return [ReviewCount(**row._asdict()) for row in connection.execute(query)]


def open_by_urgency(connection: sa.Connection, due_by: datetime | None) -> dict[int, int]:
    query = sa.select(_columns.urgency, sa.func.count()).where(_OPEN).group_by(_columns.urgency)
    if due_by:
        query = query.where(_columns.due_ms <= _ms(due_by))
    return dict(connection.execute(query).all())


def add_decision(connection: sa.Connection, decision: ReviewDecision, *, stands: bool) -> None:
    row = {"review_id": decision.review_id, "question_hash": decision.question_hash, "stands": stands}
    connection.execute(decisions.insert().values(**row, body=decision.SerializeToString()))


def standing(connection: sa.Connection, hashes: Iterable[str]) -> dict[str, ReviewDecision]:
    """The latest binding decision for each question hash."""
    columns = decisions.c
    query = sa.select(columns.question_hash, columns.body).where(columns.question_hash.in_(hashes), columns.stands)
    return {key: ReviewDecision.FromString(body) for key, body in connection.execute(query.order_by(columns.seq))}


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool], most: int | None = None) -> list[Review]:
    query = sa.select(_columns.body).where(*conditions).order_by(_columns.seq).limit(most)
    return [Review.FromString(body) for body in connection.scalars(query)]


def _rank_by_deadline() -> sa.ColumnElement[int]:
    """As rules.rank, with the deadline's second in the priority's 32 bits."""
    last = sa.literal(2**32 - 1, sa.BigInteger)
    second = sa.case((_columns.due_ms // 1000 < last, _columns.due_ms // 1000), else_=last)
    return _columns.rank // 2**61 * 2**61 + second * 2**29 + _columns.seq


def _open_key(review: Review) -> str:
    entry = review.entry
    is_audit = review.purpose == pb.REVIEW_PURPOSE_AUDIT
    return digest(review.campaign_id, entry.question.question_id, entry.question_hash, is_audit)


def _changing(review: Review) -> dict[str, object]:
    review.etag, review.overdue = "", False
    review.etag = digest(review)[:16]
    return {
        "open_key": _open_key(review) if review.state == pb.REVIEW_STATE_OPEN else None,
        "purpose": review.purpose,
        "urgency": review.urgency,
        "state": review.state,
        "action": review.decision.action,
        "due_ms": review.due_time.ToMilliseconds() or None,
        "escalate_ms": review.escalate_time.ToMilliseconds() or None,
        "body": review.SerializeToString(),
    }


def _ms(time: datetime) -> int:
    return int(time.timestamp() * 1000)
