"""Measures the bank when a round has ended: its shortcuts, its mix, and a held-out solver's accuracy."""

import asyncio

from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import findings, holdout
from hardbank.services.orchestrator.store import Event
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.verdicts import KEPT
from hardbank.shared.rpc.paging import pages
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest


async def assessed(work: Work, then: Event) -> Event:
    """The event that stores the figures, and then goes on as `then` does."""
    listing = pages(work.peers.verdict_store.ListEntries, ListEntriesRequest(campaign_id=work.campaign.campaign_id))
    entries = [entry async for page in listing for entry in page.entries]
    gated = [entry for entry in entries if entry.verdict.kind != pb.VERDICT_KIND_NOT_GATED]
    before = [entry for entry in gated if entry.origin == pb.ORIGIN_INPUT and not grading_error(entry.question)]
    after = [entry for entry in entries if entry.verdict.kind in KEPT]
    held = None
    if work.campaign.HasField("holdout") and (held := await holdout.measure(work, before, after)) is None:
        return lifecycle.stop_if_asked
    found = await asyncio.to_thread(findings.bank_findings, [e.question for e in before], [e.question for e in after])

    def event(campaign: Campaign) -> None:
        campaign.findings.CopyFrom(found)
        if held is not None:
            campaign.holdout_result.CopyFrom(held)
        then(campaign)

    return event
