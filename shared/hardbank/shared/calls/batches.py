"""The store of batches: a client of VerdictStore."""

from collections.abc import Sequence

from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.batch_pb2 import Batch, BatchLine


class BatchStore:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers

    async def create(self, batch: Batch, lines: Sequence[BatchLine]) -> float | None:
        """The seconds between two updates while it is being sent, or None when it must not be sent."""
        response = await self._peers.verdict_store.CreateBatch(pb.CreateBatchRequest(batch=batch, lines=lines))
        return response.renew_after.ToNanoseconds() / 1e9 if response.created else None

    async def update(self, batch: Batch, failed: Sequence[BatchLine] = ()) -> Batch:
        return (await self._peers.verdict_store.UpdateBatch(pb.UpdateBatchRequest(batch=batch, failed=failed))).batch

    async def of(self, campaign_id: str) -> list[Batch]:
        listing = pages(self._peers.verdict_store.ListBatches, pb.ListBatchesRequest(campaign_id=campaign_id))
        return [batch async for page in listing for batch in page.batches]

    async def lines(self, batch_id: str) -> list[BatchLine]:
        listing = pages(self._peers.verdict_store.ListBatchLines, pb.ListBatchLinesRequest(batch_id=batch_id))
        return [line async for page in listing for line in page.lines]
