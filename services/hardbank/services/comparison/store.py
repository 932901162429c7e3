"""Comparison's tables."""

from pathlib import Path

import sqlalchemy as sa

from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.database.leases import leases_table
from hardbank.shared.maintenance.stores import Store

metadata = sa.MetaData()
STORE = Store("comparison", {"comparison": Path(__file__).parent / "migrations"}, [metadata])

requests = requests_table("comparison_requests", metadata)
replica_leases = leases_table("comparison_leases", metadata)


def _generations_table(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("campaign_id", sa.String, primary_key=True),
        sa.Column("generation_id", sa.String, nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("replica_id", sa.String, nullable=False),  # The replica that began it.
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("kept", sa.LargeBinary),  # The completed one that `body` is to replace, or failed to.
    )


analyses = _generations_table("analyses")
comparisons = _generations_table("comparisons")

pins = sa.Table(
    "pins",
    metadata,
    sa.Column("plan_fingerprint", sa.String, primary_key=True),
    sa.Column("target", sa.String, nullable=False),
    sa.Column("campaign_id", sa.String, nullable=False),
)

periods = sa.Table(
    "periods",
    metadata,
    sa.Column("campaign_id", sa.String, primary_key=True),
    sa.Column("target", sa.String, nullable=False),
    sa.Column("withdrawn", sa.Boolean, nullable=False),  # Its analysis was reset, so it is no baseline.
    sa.Column("metrics", sa.LargeBinary, nullable=False),
    sa.Column("gate", sa.LargeBinary),  # None on the accelerated line.
    sa.Index("periods_by_target", "target"),
)

# The paired figures of two finished campaigns, without the questions' ids.
period_changes = sa.Table(
    "period_changes",
    metadata,
    sa.Column("campaign_id", sa.String, primary_key=True),
    sa.Column("baseline_campaign_id", sa.String, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
