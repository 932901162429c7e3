"""Calibrations, stored with the content of their banks."""

from collections.abc import Sequence

import sqlalchemy as sa

from hardbank.services.verdict_store import banks, tables
from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS
from hardbank.shared.rpc.paging import Page
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.verdict_store_pb2 import ListCalibrationItemsRequest

_columns = tables.calibrations.c
_items = tables.calibration_items.c


def add(connection: sa.Connection, calibration: Calibration, items: Sequence[ItemCalibration]) -> None:
    bank, made_by = banks.get(connection, calibration.bank_id), calibration.campaign_id
    _delete(connection, made_by)
    calibration.create_time.GetCurrentTime()
    row = tables.row(calibration, made_by=made_by, bank_name=bank.name, content_hash=bank.content_hash)
    # Only what was answered counts, so that a calibration made in an outage displaces no real one.
    models = sum(bool(each.accuracy.count) for each in calibration.models)
    sizes = {"models": models, "questions": sum(bool(item.answered) for item in items)}
    connection.execute(tables.calibrations.insert(), row | sizes)
    ranked = sorted(enumerate(items), key=lambda each: (not each[1].HasField("suspicion"), -each[1].suspicion))
    rows = [
        tables.row(item, "question_id", made_by=made_by, position=position, suspicion_rank=rank)
        for rank, (position, item) in enumerate(ranked)
    ]
    if rows:
        connection.execute(tables.calibration_items.insert(), rows)


def of_campaign(connection: sa.Connection, campaign_id: str) -> Calibration | None:
    body = connection.scalar(sa.select(_columns.body).where(_columns.made_by == campaign_id))
    return None if body is None else Calibration.FromString(body)


def of_bank(connection: sa.Connection, bank: Bank) -> Calibration | None:
    """The one that stands for the bank. A trial on a few questions or models does not displace a fuller one."""
    same = _columns.content_hash == bank.content_hash
    merits = (_columns.models >= LEAST_TO_FIND_BAD_KEYS, same, _columns.questions, _columns.seq)
    query = sa.select(_columns.body).where(sa.or_(same, _columns.bank_name == bank.name))
    body = connection.scalar(query.order_by(*(merit.desc() for merit in merits)).limit(1))
    return None if body is None else Calibration.FromString(body)


def list_items(connection: sa.Connection, request: ListCalibrationItemsRequest) -> tuple[list[ItemCalibration], str]:
    cursor = _items.suspicion_rank if request.by_suspicion else _items.position
    query = sa.select(cursor, _items.body).where(_items.made_by == request.campaign_id)
    if request.question_ids:
        query = query.where(_items.question_id.in_(list(request.question_ids)))
    return Page(request).read(connection, query, cursor, ItemCalibration)


def forget(connection: sa.Connection, campaign_id: str) -> None:
    """Deletes a campaign's calibration, unless it stands for its bank."""
    own = of_campaign(connection, campaign_id)
    if own is not None and own != of_bank(connection, banks.get(connection, own.bank_id)):
        _delete(connection, campaign_id)


def _delete(connection: sa.Connection, campaign_id: str) -> None:
    for table in (tables.calibrations, tables.calibration_items):
        connection.execute(table.delete().where(table.c.made_by == campaign_id))
