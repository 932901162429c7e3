"""The running totals also count the tokens that were read from a vendor's cache, and written to it."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("spending", "profile_spending"):
        for column in ("cache_read_tokens", "cache_write_tokens"):
            op.add_column(table, sa.Column(column, sa.BigInteger(), nullable=False, server_default="0"))
