"""What is known of each video file's sound."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "media_sound",
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("audible", sa.Boolean(), nullable=False),
        sa.Column("levels", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("sha256"),
    )
