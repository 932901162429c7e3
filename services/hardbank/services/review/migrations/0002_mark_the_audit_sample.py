"""Marks the requests of the audit samples, which version 0.1.0 told apart only by their reason."""

import sqlalchemy as sa
from alembic import op

from hardbank.v1.review_pb2 import REVIEW_PURPOSE_AUDIT, Review

revision = "0002"
down_revision = "0001"

_REASON = "It was kept, and was drawn at random to measure the bank's error rate."


def upgrade() -> None:
    connection = op.get_bind()
    reviews = sa.table("reviews", sa.column("seq"), sa.column("purpose"), sa.column("body", sa.LargeBinary))
    audits = sa.select(reviews.c.seq, reviews.c.body).where(reviews.c.purpose == REVIEW_PURPOSE_AUDIT)
    for seq, body in connection.execute(audits).all():
        if (review := Review.FromString(body)).reason == _REASON:
            review.sampled = True
            connection.execute(reviews.update().where(reviews.c.seq == seq).values(body=review.SerializeToString()))
