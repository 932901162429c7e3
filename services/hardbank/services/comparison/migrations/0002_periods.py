"""Each period's figures and verdict, and the analysis or comparison that is kept while it is written again."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("analyses", "comparisons"):
        op.add_column(name, sa.Column("kept", sa.LargeBinary(), nullable=True))
    op.create_table(
        "periods",
        sa.Column("campaign_id", sa.String(), nullable=False),
        sa.Column("target", sa.String(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("metrics", sa.LargeBinary(), nullable=False),
        sa.Column("gate", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("campaign_id"),
    )
    op.create_index("periods_by_target", "periods", ["target"])
    op.create_table(
        "period_changes",
        sa.Column("campaign_id", sa.String(), nullable=False),
        sa.Column("baseline_campaign_id", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("campaign_id", "baseline_campaign_id"),
    )
