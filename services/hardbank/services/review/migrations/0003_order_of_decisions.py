"""Gives each decided request the place of its decision, so that they can be listed in that order."""

import sqlalchemy as sa
from alembic import op

from hardbank.v1.review_pb2 import REVIEW_STATE_DECIDED, Review

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("reviews", sa.Column("decision_seq", sa.BigInteger()))
    connection = op.get_bind()
    reviews = sa.table("reviews", *map(sa.column, ("seq", "state", "decision_seq")), sa.column("body", sa.LargeBinary))
    decisions = sa.table("review_decisions", sa.column("seq"), sa.column("review_id"))
    decided = sa.select(reviews.c.seq, reviews.c.body).where(reviews.c.state == REVIEW_STATE_DECIDED)
    for seq, body in connection.execute(decided).all():
        place = sa.select(decisions.c.seq).where(decisions.c.review_id == Review.FromString(body).decision.review_id)
        connection.execute(reviews.update().where(reviews.c.seq == seq).values(decision_seq=place.scalar_subquery()))
