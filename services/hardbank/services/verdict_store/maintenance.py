"""VerdictStore's part in maintenance."""

import time
from functools import partial

import sqlalchemy as sa

from hardbank.services.verdict_store import images, tables
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.storage import Storage
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.ops_pb2 import ACTION_CHECK_MATERIALS, ACTION_PRUNE_MATERIALS, ACTION_PRUNE_SPANS, OperationResult

_SPANS_PER_COMMIT = 5000  # Running campaigns write between two of these.
_columns = tables.decisions.c


async def _prune_spans(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    async with tables.STORE.open(Storage.of(config)) as database:
        for campaign_id in request.campaign_ids:
            if spans := await database.read(partial(_count, campaign_id)):
                while not request.options.dry_run and await database.write(partial(_delete_oldest, campaign_id)):
                    pass
                results.count(result, campaigns=1, spans=spans)


def _count(campaign_id: str, connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_columns.campaign_id == campaign_id)).scalar_one()


def _delete_oldest(campaign_id: str, connection: sa.Connection) -> bool:
    """Deletes one batch of old rows, and says whether any may be left."""
    own = _columns.campaign_id == campaign_id
    last = connection.scalar(
        sa.select(_columns.end_ns).where(own).order_by(_columns.end_ns).offset(_SPANS_PER_COMMIT).limit(1)
    )
    connection.execute(tables.decisions.delete().where(own, sa.true() if last is None else _columns.end_ns <= last))
    return last is not None


async def _orphaned_images(request: MaintainRequest, config: HardbankSection, result: OperationResult) -> None:
    """They are found and deleted in one transaction, so no bank can come to use one in between."""
    before = time.time() - request.options.older_than.ToNanoseconds() / 1e9
    deletes = request.action == ACTION_PRUNE_MATERIALS and not request.options.dry_run

    def find(connection: sa.Connection) -> dict[str, int]:
        sizes = images.orphans(connection, request.image_sha256s, before)
        images.delete(connection, sizes if deletes else ())
        return sizes

    async with tables.STORE.open(Storage.of(config)) as database:
        if sizes := await (database.write if deletes else database.read)(find):
            results.count(result, orphaned_images=len(sizes), orphaned_bytes=sum(sizes.values()))


MAINTENANCE = MaintenanceSpec(
    [tables.STORE],
    {
        ACTION_PRUNE_SPANS: _prune_spans,
        ACTION_CHECK_MATERIALS: _orphaned_images,
        ACTION_PRUNE_MATERIALS: _orphaned_images,
    },
)
