"""The stage that rebuilds the final bank from the stored verdicts."""

import asyncio
from functools import partial

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import events, findings, holdout, report, reviews
from hardbank.services.orchestrator.store import Event
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.verdicts import KEPT
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.verdict_store_pb2 import PublishBankRequest


async def run(work: Work) -> Event:
    campaign, number = work.campaign, work.campaign.checkpoint.round
    if await reviews.settle(work) and not work.stopping.is_set():
        work.note.say(f"Reviews sent questions back to the gates before round {number} was published.")
        return events.reopened
    request = PublishBankRequest(campaign_id=campaign.campaign_id, input_bank_id=campaign.input_bank.bank_id)
    bank = (await work.peers.verdict_store.PublishBank(request)).bank
    tally = await sources.tally(work.peers, campaign)
    this_round = report.funnel(cell for cell in tally.cells if cell.round == number)
    work.note.say(
        f"Round {number} was published: the solver got {this_round.right:,} of {this_round.answered:,} right, "
        f"and {this_round.kept:,} were kept.",
        verdicts=dict(this_round.verdicts),
    )
    overall, deficit = report.funnel(tally.cells), report.deficit(campaign, tally)
    event = partial(events.published, bank=bank, this_round=this_round, overall=overall, deficit=deficit)
    return event if overall.verdicts["undecided"] else await _assess(work, event)


async def _assess(work: Work, then: Event) -> Event:
    """Measures the bank's shortcuts, its mix and the holdout's accuracy. The event stores them before `then`."""
    entries = await sources.entries(work.peers, work.campaign)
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
