"""The parent that a repaired question names."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("questions", sa.Column("repaired_from", sa.String(), nullable=True))
