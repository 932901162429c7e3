"""Analyses, comparisons, pinned baselines and request ids."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for name in ("analyses", "comparisons"):
        op.create_table(
            name,
            sa.Column("campaign_id", sa.String(), nullable=False),
            sa.Column("generation_id", sa.String(), nullable=False),
            sa.Column("status", sa.Integer(), nullable=False),
            sa.Column("replica_id", sa.String(), nullable=False),
            sa.Column("body", sa.LargeBinary(), nullable=False),
            sa.PrimaryKeyConstraint("campaign_id"),
        )
    op.create_table(
        "pins",
        sa.Column("plan_fingerprint", sa.String(), nullable=False),
        sa.Column("target", sa.String(), nullable=False),
        sa.Column("campaign_id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("plan_fingerprint"),
    )
    op.create_table(
        "comparison_requests",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("payload_hash", sa.String(), nullable=False),
        sa.Column("response", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("request_id"),
    )
    op.create_table(
        "comparison_leases",
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("holder"),
    )
