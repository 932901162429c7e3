"""Requests, decisions, the outbox and request ids."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "reviews",
        sa.Column("seq", sa.Integer(), primary_key=True),
        sa.Column("review_id", sa.String(), nullable=False, unique=True),
        sa.Column("open_key", sa.String(), unique=True),
        sa.Column("campaign_id", sa.String(), nullable=False),
        sa.Column("question_id", sa.String(), nullable=False),
        sa.Column("question_hash", sa.String(), nullable=False),
        sa.Column("purpose", sa.Integer(), nullable=False),
        sa.Column("urgency", sa.Integer(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("action", sa.Integer(), nullable=False),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("due_ms", sa.BigInteger()),
        sa.Column("escalate_ms", sa.BigInteger()),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_index("reviews_by_rank", "reviews", ["state", "rank"])
    op.create_index("reviews_by_campaign", "reviews", ["campaign_id"])
    op.create_index("reviews_by_hash", "reviews", ["question_hash"])
    op.create_index("reviews_by_escalation", "reviews", ["escalate_ms"])
    op.create_table(
        "review_decisions",
        sa.Column("seq", sa.Integer(), primary_key=True),
        sa.Column("review_id", sa.String(), nullable=False, unique=True),
        sa.Column("question_hash", sa.String(), nullable=False),
        sa.Column("stands", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_index("review_decisions_by_hash", "review_decisions", ["question_hash"])
    op.create_table(
        "review_outbox",
        sa.Column("seq", sa.Integer(), primary_key=True),
        sa.Column("news", sa.String(), nullable=False),
        sa.Column("review", sa.LargeBinary(), nullable=False),
        sa.Column("span", sa.LargeBinary()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "review_request_ids",
        sa.Column("request_id", sa.String(), primary_key=True),
        sa.Column("payload_hash", sa.String(), nullable=False),
        sa.Column("response", sa.LargeBinary(), nullable=False),
    )
