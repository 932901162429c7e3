"""The stage that sends a round's open questions to AgentGate."""

from collections.abc import AsyncIterator
from functools import partial

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.feeder import SHARD_SIZE, Feeder
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import reviews
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.rpc.paging import pages
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PENDING_REVIEW, VERDICT_KIND_UNDECIDED
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest


async def run(work: Work) -> Event:
    tally = await sources.tally(work.peers, work.campaign)
    if any(cell.verdict == VERDICT_KIND_PENDING_REVIEW for cell in tally.cells) and await reviews.settle(work):
        tally = await sources.tally(work.peers, work.campaign)
    work.progress.total = sum(cell.count for cell in tally.cells if cell.verdict == VERDICT_KIND_UNDECIDED)
    await Feeder(work, partial(_hold_for_review, work)).feed(_shards(work))
    work.note.say(
        f"The gates of round {work.campaign.checkpoint.round} took "
        f"{work.progress.done:,} of {names.counted(work.progress.total, 'open question')}."
    )
    return lifecycle.gated


async def _hold_for_review(work: Work, response: JudgeShardResponse) -> None:
    """Files the requests at once, so that people can start while the round goes on."""
    await reviews.hold(work, [name for name, kind in response.verdicts.items() if kind == VERDICT_KIND_PENDING_REVIEW])


async def _shards(work: Work) -> AsyncIterator[Shard]:
    request = ListEntriesRequest(
        campaign_id=work.campaign.campaign_id, verdict=VERDICT_KIND_UNDECIDED, page_size=SHARD_SIZE
    )
    async for page in pages(work.peers.verdict_store.ListEntries, request):
        if page.entries:
            yield sources.shard(work.campaign, page.entries)
