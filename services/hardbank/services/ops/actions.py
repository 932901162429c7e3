"""The actions that prune, check and reindex. Ops finds out what is in use, and each service does the work."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from hardbank.services.ops.calls import each_replica, stub_of
from hardbank.services.ops.runner import Job
from hardbank.shared import names
from hardbank.shared.domain.campaigns import spec_of
from hardbank.shared.domain.images import carried
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.actions import require_none_at_work
from hardbank.shared.maintenance.archive import STORES
from hardbank.shared.names import counted
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import campaign_pb2
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.maintenance_pb2 import MaintainRequest
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest, ListSchedulesRequest
from hardbank.v1.review_pb2 import ListReviewsRequest

_ENDED = (
    campaign_pb2.CAMPAIGN_STATE_COMPLETED,
    campaign_pb2.CAMPAIGN_STATE_CANCELLED,
    campaign_pb2.CAMPAIGN_STATE_EXPIRED,
)


@dataclass(frozen=True)
class Actions:
    peers: Peers

    async def run(self, job: Job) -> str:
        actions = {
            pb.ACTION_PRUNE_SPANS: self._prune_spans,
            pb.ACTION_PRUNE_FRAMES: self._prune_frames,
            pb.ACTION_CHECK_MATERIALS: self._check_materials,
            pb.ACTION_PRUNE_MATERIALS: self._prune_materials,
            pb.ACTION_REINDEX: self._reindex,
        }
        return await actions[job.operation.action](job.operation)

    async def _prune_spans(self, operation: pb.Operation) -> str:
        """A trail goes whole or not at all, and never while its campaign could go on."""
        before = time.time_ns() - operation.options.older_than.ToNanoseconds()
        for campaign in await _campaigns(self.peers):
            if campaign.state in _ENDED and campaign.update_time.ToNanoseconds() < before:
                await self._ask(operation, names.VERDICT_STORE, campaign_ids=[campaign.campaign_id])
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
        await self._ask(operation, names.MATERIALS, **await self._in_use())
        await self._ask(operation, names.VERDICT_STORE, image_sha256s=await self._images_of_reviews())
        found = [
            counted(count, name.replace("_", " ").removesuffix("s"))
            for name, count in sorted(operation.result.counts.items())
            if count and name != "orphaned_bytes"
        ]
        return f"Found {', '.join(found)}." if found else "Found nothing orphaned, missing or stale."

    async def _prune_materials(self, operation: pb.Operation) -> str:
        if not operation.options.dry_run:  # One that captions makes materials that its row does not name yet.
            await require_no_campaign_at_work(self.peers)
        await self._ask(operation, names.MATERIALS, **await self._in_use())
        await self._ask(operation, names.VERDICT_STORE, image_sha256s=await self._images_of_reviews())
        counts = operation.result.counts
        rows = f"{counted(counts['orphaned_sets'], 'set')}, {counted(counts['orphaned_materials'], 'material')}"
        if images := counts.get("orphaned_images"):
            rows += f", {counted(images, 'image')}"
        files = f"{counted(counts['orphaned_videos'], 'video file')} ({names.size(counts['orphaned_bytes'])})"
        return f"{_deleted(operation)} {rows} and {files}."

    async def _reindex(self, operation: pb.Operation) -> str:
        for service in dict.fromkeys(STORES.values()):
            await self._ask(operation, service)
        counts = operation.result.counts
        made, deleted = counted(counts["embeddings_made"], "embedding"), counts["embeddings_deleted"]
        return f"Rebuilt the indexes of {counted(counts['tables'], 'table')}. Made {made}, and deleted {deleted:,}."

    async def _in_use(self) -> dict[str, Collection[str]]:
        """The sets are read last, so that a campaign has the least time to start unseen."""
        listing = pages(self.peers.review.ListReviews, ListReviewsRequest())
        loose = {each.entry.material_id async for page in listing for each in page.reviews if not each.campaign_id}
        schedules = pages(self.peers.orchestrator.ListSchedules, ListSchedulesRequest())
        sets = {each.evaluate.material_set_id async for page in schedules for each in page.schedules}
        for each in await _campaigns(self.peers):
            sets |= {each.material_set_id, spec_of(each).material_set_id}
        return {"material_ids": loose - {""}, "material_set_ids": sets - {""}}

    async def _images_of_reviews(self) -> set[str]:
        """A flag outlives its campaign, and a review may have had none."""
        listing = pages(self.peers.review.ListReviews, ListReviewsRequest())
        return {
            image.sha256 async for page in listing for each in page.reviews for image in carried(each.entry.question)
        }

    async def _ask(self, operation: pb.Operation, service: str, **fields: Any) -> None:
        request = MaintainRequest(service=service, action=operation.action, options=operation.options, **fields)
        response = await stub_of(self.peers, service).Maintain(request)
        results.merge(operation.result, response.result)


async def require_no_campaign_at_work(peers: Peers) -> None:
    require_none_at_work(await _campaigns(peers))


async def _campaigns(peers: Peers) -> list[Campaign]:
    listing = pages(peers.orchestrator.ListCampaigns, ListCampaignsRequest())
    return [campaign async for page in listing for campaign in page.campaigns]


def _deleted(operation: pb.Operation) -> str:
    return "Would delete" if operation.options.dry_run else "Deleted"
