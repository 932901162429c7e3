"""The actions that prune, check and reindex. The Orchestrator knows what is in use, and each service does the work."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from hardbank.services.ops.calls import each_replica, stub_of
from hardbank.services.ops.runner import Job
from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.maintenance import require_rest
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared import names
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.archive import STORES
from hardbank.shared.names import counted
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import campaign_pb2
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.evaluation_pb2 import Schedule
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.review_pb2 import ListReviewsRequest

_ENDED = (
    campaign_pb2.CAMPAIGN_STATE_COMPLETED,
    campaign_pb2.CAMPAIGN_STATE_CANCELLED,
    campaign_pb2.CAMPAIGN_STATE_EXPIRED,
)


@dataclass(frozen=True)
class Chores:
    campaigns: Campaigns
    peers: Peers

    async def run(self, job: Job) -> str:
        chores = {
            pb.ACTION_PRUNE_SPANS: self._prune_spans,
            pb.ACTION_PRUNE_FRAMES: self._prune_frames,
            pb.ACTION_CHECK_MATERIALS: self._check_materials,
            pb.ACTION_PRUNE_MATERIALS: self._prune_materials,
            pb.ACTION_REINDEX: self._reindex,
        }
        return await chores[job.operation.action](job.operation)

    async def _prune_spans(self, operation: pb.Operation) -> str:
        """A trail goes whole or not at all, and never while its campaign could go on."""
        before = time.time_ns() - operation.options.older_than.ToNanoseconds()
        for campaign in await self.campaigns.read(lambda db: store.in_states(db, _ENDED)):
            if campaign.update_time.ToNanoseconds() < before:
                await self._have_done(operation, names.VERDICT_STORE, campaign_ids=[campaign.campaign_id])
        counts = operation.result.counts
        return (
            f"{_deleted(operation)} {counted(counts['spans'], 'span')} of {counted(counts['campaigns'], 'campaign')}."
        )

    async def _prune_frames(self, operation: pb.Operation) -> str:
        """Each replica has a cache of its own."""
        request = MaintainRequest(service=names.MATERIALS, action=operation.action, options=operation.options)
        async for response in each_replica(stub_of(self.peers, names.MATERIALS).Maintain, request):
            results.merge(operation.result, response.result)
            results.count(operation.result, replicas=1)
        counts = operation.result.counts
        return f"{_deleted(operation)} {counted(counts['frames'], 'frame')} ({names.size(counts['bytes'])})."

    async def _check_materials(self, operation: pb.Operation) -> str:
        await self._have_done(operation, names.MATERIALS, **await self._in_use())
        found = [
            counted(count, name.replace("_", " ").removesuffix("s"))
            for name, count in sorted(operation.result.counts.items())
            if count and name != "orphaned_bytes"
        ]
        return f"Found {', '.join(found)}." if found else "Found nothing orphaned, missing or stale."

    async def _prune_materials(self, operation: pb.Operation) -> str:
        if not operation.options.dry_run:  # One that captions makes materials that its row does not name yet.
            await self.campaigns.read(require_rest)
        await self._have_done(operation, names.MATERIALS, **await self._in_use())
        counts = operation.result.counts
        rows = f"{counted(counts['orphaned_sets'], 'set')}, {counted(counts['orphaned_materials'], 'material')}"
        files = f"{counted(counts['orphaned_videos'], 'video file')} ({names.size(counts['orphaned_bytes'])})"
        return f"{_deleted(operation)} {rows} and {files}."

    async def _reindex(self, operation: pb.Operation) -> str:
        for service in dict.fromkeys(STORES.values()):
            await self._have_done(operation, service)
        counts = operation.result.counts
        made, deleted = counted(counts["embeddings_made"], "embedding"), counts["embeddings_deleted"]
        return f"Rebuilt the indexes of {counted(counts['tables'], 'table')}. Made {made}, and deleted {deleted:,}."

    async def _in_use(self) -> dict[str, Collection[str]]:
        """The sets are read last, so that a campaign has the least time to start unseen."""
        listing = pages(self.peers.review.ListReviews, ListReviewsRequest())
        loose = {each.entry.material_id async for page in listing for each in page.reviews if not each.campaign_id}
        sets = await self.campaigns.read(lambda db: set(_set_ids(db)))
        return {"material_ids": loose - {""}, "material_set_ids": sets - {""}}

    async def _have_done(self, operation: pb.Operation, service: str, **fields: Any) -> None:
        request = MaintainRequest(service=service, action=operation.action, options=operation.options, **fields)
        response = await stub_of(self.peers, service).Maintain(request)
        results.merge(operation.result, response.result)


def _set_ids(connection: sa.Connection) -> Iterator[str]:
    for campaign in map(Campaign.FromString, connection.scalars(sa.select(store.campaigns.c.body))):
        yield from (campaign.material_set_id, campaign.harden.material_set_id, campaign.evaluate.material_set_id)
    for schedule in map(Schedule.FromString, connection.scalars(sa.select(store.schedules.c.body))):
        yield schedule.evaluate.material_set_id


def _deleted(operation: pb.Operation) -> str:
    return "Would delete" if operation.options.dry_run else "Deleted"
