"""VerdictStore's tables. A `body` is a protobuf message; the other columns are what queries need."""

from pathlib import Path

import sqlalchemy as sa
from google.protobuf.message import Message

from hardbank.shared.database.idempotency import requests_table
from hardbank.shared.database.leases import leases_table
from hardbank.shared.maintenance.stores import Store

metadata = sa.MetaData()
STORE = Store("verdict_store", {"verdict_store": Path(__file__).parent / "migrations"}, [metadata])

requests = requests_table("verdict_store_requests", metadata)

banks = STORE.message_table(
    "banks",
    sa.Column("bank_id", sa.String, nullable=False, unique=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.UniqueConstraint("name", "version"),
)

questions = sa.Table(
    "questions",
    metadata,
    sa.Column("bank_id", sa.String, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("question_id", sa.String, nullable=False),
    # Short hashes of identity.content and identity.MARKS. A written question has no marks: it is no old one renamed.
    sa.Column("content", sa.BigInteger, nullable=False),
    sa.Column("wording", sa.BigInteger),
    sa.Column("options", sa.BigInteger),
    sa.Column("repaired_from", sa.String),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

images = sa.Table(
    "images",
    metadata,
    sa.Column("sha256", sa.String, primary_key=True),
    sa.Column("media_type", sa.String, nullable=False),
    sa.Column("stored_at", sa.BigInteger, nullable=False),  # Unix seconds.
    sa.Column("data", sa.LargeBinary, nullable=False),
    info={"rows_at_once": 8},
)

predictions = sa.Table(
    "predictions",
    metadata,
    sa.Column("predictions_id", sa.String, primary_key=True),
    sa.Column("question_id", sa.String, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# `made_by` is a campaign. A calibration can outlive it, so PurgeCampaign must not find a `campaign_id` here.
calibrations = STORE.message_table(
    "calibrations",
    sa.Column("made_by", sa.String, nullable=False, unique=True),
    sa.Column("bank_name", sa.String, nullable=False),
    sa.Column("content_hash", sa.String, nullable=False),
    sa.Column("models", sa.Integer, nullable=False),
    sa.Column("questions", sa.Integer, nullable=False),
)

calibration_items = sa.Table(
    "calibration_items",
    metadata,
    sa.Column("made_by", sa.String, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("question_id", sa.String, nullable=False),
    sa.Column("suspicion_rank", sa.Integer, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("calibration_items_by_question", "made_by", "question_id"),
    sa.Index("calibration_items_by_suspicion", "made_by", "suspicion_rank"),
)

# Each question of a campaign, with its current verdict.
entries = sa.Table(
    "entries",
    metadata,
    sa.Column("campaign_id", sa.String, primary_key=True),
    sa.Column("question_id", sa.String, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("task_type", sa.String, nullable=False),
    sa.Column("searchable", sa.String, nullable=False),
    sa.Column("verdict", sa.Integer, nullable=False),
    sa.Column("grade", sa.Integer, nullable=False),
    sa.Column("kept", sa.Boolean, nullable=False),
    sa.Column("verdict_body", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("entries_by_position", "campaign_id", "position", unique=True),
)

# Every verdict that a gate gave, the superseded ones included.
rulings = STORE.message_table(
    "rulings",
    sa.Column("record_id", sa.String, nullable=False, unique=True),
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("question_id", sa.String, nullable=False),
)

# Each entry, with its verdict, as it stood before a person's decision replaced it.
earlier_entries = STORE.message_table(
    "earlier_entries",
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("question_id", sa.String, nullable=False),
    sa.Index("earlier_entries_by_question", "campaign_id", "question_id"),
)

attempts = STORE.message_table(
    "attempts",
    sa.Column("record_id", sa.String, nullable=False, unique=True),
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("key", sa.String, nullable=False),
    sa.Column("question_id", sa.String, nullable=False),
    sa.Column("failed", sa.Boolean, nullable=False),
    sa.Column("reused", sa.Boolean, nullable=False),
    sa.Column("truncated", sa.Boolean, nullable=False),
    sa.Index("attempts_by_key", "key"),
    sa.Index("attempts_by_question", "campaign_id", "question_id"),
)

writer_calls = STORE.message_table(
    "writer_calls",
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("key", sa.String, nullable=False),
    sa.Column("reused", sa.Boolean, nullable=False),
    sa.Column("for_mirror", sa.Boolean, nullable=False),
    sa.Column("declined", sa.Boolean, nullable=False),
    sa.Index("writer_calls_by_key", "key"),
    sa.UniqueConstraint("campaign_id", "key"),
)

model_calls = STORE.message_table(
    "model_calls",
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("key", sa.String, nullable=False),
    sa.UniqueConstraint("key", "campaign_id"),
)

batches = STORE.message_table(
    "batches",
    sa.Column("batch_id", sa.String, nullable=False, unique=True),
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("profile", sa.String, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    sa.Column("sending_until", sa.Double, nullable=False),
    sa.Index("batches_by_campaign", "campaign_id", "state"),
    sa.Index("batches_by_profile", "profile", "state"),
)

batch_lines = STORE.message_table(
    "batch_lines",
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("key", sa.String, nullable=False),
    sa.Column("batch_id", sa.String, nullable=False),
    sa.UniqueConstraint("campaign_id", "key"),
    sa.Index("batch_lines_by_batch", "batch_id", "seq"),
)

spending = sa.Table(
    "spending",
    metadata,
    sa.Column("campaign_id", sa.String, primary_key=True),
    sa.Column("role", sa.String, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
    sa.Column("cache_read_tokens", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("cache_write_tokens", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("failed_calls", sa.BigInteger, nullable=False, server_default="0"),
)

# What each profile has used in each UTC day, over all campaigns.
profile_spending = sa.Table(
    "profile_spending",
    metadata,
    sa.Column("profile", sa.String, primary_key=True),
    sa.Column("day", sa.String, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
    sa.Column("cache_read_tokens", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("cache_write_tokens", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("failed_calls", sa.BigInteger, nullable=False, server_default="0"),
)

slot_leases = leases_table(
    "slot_leases",
    metadata,
    sa.Column("pool", sa.String, nullable=False),
    sa.Column("wanted", sa.Integer, nullable=False),
    sa.Column("held", sa.Integer, nullable=False),
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("campaign_id", sa.String, primary_key=True),
    sa.Column("question_id", sa.String, primary_key=True),
    sa.Column("span_id", sa.String, primary_key=True),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("end_ns", sa.BigInteger, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("decisions_by_time", "campaign_id", "end_ns", "span_id"),
)

trials = STORE.message_table(
    "trials",
    sa.Column("campaign_id", sa.String, nullable=False),
    sa.Column("plan_entry", sa.Integer, nullable=False),
    sa.Column("repeat", sa.Integer, nullable=False),
    sa.Column("question_id", sa.String, nullable=False),
    sa.UniqueConstraint("campaign_id", "plan_entry", "repeat", "question_id"),
    sa.Index("trials_by_campaign", "campaign_id", "seq"),
)


def row(message: Message, *fields: str, **others: object) -> dict[str, object]:
    """A row with the message as its body, these fields of it in the columns of their names, and other columns."""
    for name in fields:
        others[name] = getattr(message, name)
    others["body"] = message.SerializeToString()
    return others
