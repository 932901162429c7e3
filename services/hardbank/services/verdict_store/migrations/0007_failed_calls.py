"""The running totals also count the requests that failed."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table in ("spending", "profile_spending"):
        op.add_column(table, sa.Column("failed_calls", sa.BigInteger(), nullable=False, server_default="0"))
