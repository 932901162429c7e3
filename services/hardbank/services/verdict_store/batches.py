"""The record of batches at vendors. A call is in at most one, and only while it has no reply."""

from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from hardbank.services.verdict_store import tables
from hardbank.shared.calls.spending import total
from hardbank.shared.database import leases
from hardbank.shared.errors import NotFoundError
from hardbank.shared.rpc.paging import MAX_PAGE_SIZE, Page
from hardbank.v1.batch_pb2 import BATCH_STATE_COLLECTED, BATCH_STATE_SENDING, Batch, BatchLine
from hardbank.v1.model_pb2 import Spend

_batches, _lines = tables.batches.c, tables.batch_lines.c


def add(connection: sa.Connection, batch: Batch, lines: Sequence[BatchLine], lifetime: float) -> bool:
    """Stores a batch that is about to be sent, unless one of its calls is in another or has its reply."""
    if connection.scalar(sa.select(_batches.seq).where(_batches.batch_id == batch.batch_id)):
        return True
    keys, paid = [line.key for line in lines], tables.model_calls.c
    groups = [keys[at : at + MAX_PAGE_SIZE] for at in range(0, len(keys), MAX_PAGE_SIZE)]
    own = _lines.campaign_id == batch.campaign_id
    for group in groups:
        out = sa.select(_lines.key).where(own, _lines.key.in_(group), _lines.batch_id != "")
        answered = sa.select(paid.campaign_id).where(paid.key.in_(group))
        if connection.scalar(out.limit(1)) or batch.campaign_id in connection.scalars(answered).all():
            return False
    for group in groups:
        connection.execute(tables.batch_lines.delete().where(own, _lines.key.in_(group)))
    batch.state = BATCH_STATE_SENDING
    connection.execute(tables.batches.insert(), _row(batch, leases.now(connection) + lifetime))
    _add_lines(connection, batch, lines)
    return True


def update(connection: sa.Connection, batch: Batch, failed: Sequence[BatchLine], lifetime: float) -> Batch:
    """Moves a batch on, and gives it as it now stands. When it is collected, only its failed lines stay."""
    stored = get(connection, batch.batch_id)
    if batch.state < stored.state or batch.state == stored.state != BATCH_STATE_SENDING:
        return stored
    if stored.state < BATCH_STATE_COLLECTED <= batch.state:
        connection.execute(tables.batch_lines.delete().where(_lines.batch_id == batch.batch_id))
        _add_lines(connection, batch, failed)
    row = _row(batch, leases.now(connection) + lifetime)
    connection.execute(tables.batches.update().where(_batches.batch_id == batch.batch_id).values(row))
    return batch


def get(connection: sa.Connection, batch_id: str) -> Batch:
    if (body := connection.scalar(sa.select(_batches.body).where(_batches.batch_id == batch_id))) is None:
        raise NotFoundError(f"there is no batch {batch_id}")
    return Batch.FromString(body)


def list_batches(connection: sa.Connection, campaign_id: str, page: Page) -> tuple[list[Batch], str]:
    own = _batches.campaign_id == campaign_id
    found, token = page.read(connection, sa.select(_batches.seq, _batches.body).where(own), _batches.seq, Batch)
    heard = sa.select(_batches.batch_id).where(own, _batches.sending_until > leases.now(connection))
    alive = set(connection.scalars(heard))
    for batch in found:
        batch.sender_alive = batch.batch_id in alive
    return found, token


def list_lines(connection: sa.Connection, batch_id: str, page: Page) -> tuple[list[BatchLine], str]:
    query = sa.select(_lines.seq, _lines.body).where(_lines.batch_id == batch_id)
    return page.read(connection, query, _lines.seq, BatchLine)


def find_lines(connection: sa.Connection, campaign_id: str, keys: Sequence[str]) -> list[BatchLine]:
    if not keys:
        return []
    query = sa.select(_lines.body).where(_lines.campaign_id == campaign_id, _lines.key.in_(keys))
    return [BatchLine.FromString(body) for body in connection.scalars(query)]


def forget_failures(connection: sa.Connection, campaign_id: str) -> None:
    """Gives failed calls all their tries again, and forgets how much the vendor would not queue."""
    connection.execute(tables.batch_lines.delete().where(_lines.campaign_id == campaign_id, _lines.batch_id == ""))
    for body in connection.scalars(sa.select(_batches.body).where(_batches.campaign_id == campaign_id)).all():
        if (batch := Batch.FromString(body)).too_many_tokens:
            batch.too_many_tokens = False
            connection.execute(tables.batches.update().where(_batches.batch_id == batch.batch_id).values(_row(batch)))


def reserved_by_campaign(connection: sa.Connection, campaign_id: str) -> Spend:
    """What its batches that are out will use."""
    return total(batch.reserved for batch in _out(connection, _batches.campaign_id == campaign_id))


def reserved_by_profile_today(connection: sa.Connection, profile: str) -> Spend:
    """Only today's count, or a batch that nobody collects would use up the daily caps for good."""
    today, out = datetime.now(UTC).date(), _out(connection, _batches.profile == profile)
    return total(batch.reserved for batch in out if batch.create_time.ToDatetime().date() >= today)


def _out(connection: sa.Connection, whose: sa.ColumnElement[bool]) -> list[Batch]:
    query = sa.select(_batches.body).where(whose, _batches.state < BATCH_STATE_COLLECTED)
    return [Batch.FromString(body) for body in connection.scalars(query)]


def _row(batch: Batch, until: float = 0) -> dict[str, object]:
    sending_until = until if batch.state == BATCH_STATE_SENDING else 0
    return tables.row(batch, "batch_id", "campaign_id", "profile", "state", sending_until=sending_until)


def _add_lines(connection: sa.Connection, batch: Batch, lines: Sequence[BatchLine]) -> None:
    if rows := [tables.row(line, "key", "batch_id", campaign_id=batch.campaign_id) for line in lines]:
        connection.execute(tables.batch_lines.insert(), rows)
