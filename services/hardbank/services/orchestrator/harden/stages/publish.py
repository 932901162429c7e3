"""The stage that rebuilds the final bank from the stored verdicts."""

from functools import partial

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import report, reviews
from hardbank.services.orchestrator.harden.stages.assess import assessed
from hardbank.services.orchestrator.store import Event
from hardbank.v1.verdict_store_pb2 import PublishBankRequest


async def run(work: Work) -> Event:
    campaign, number = work.campaign, work.campaign.checkpoint.round
    if await reviews.settle(work) and not work.stopping.is_set():
        work.note.say(f"Reviews sent questions back to the gates before round {number} was published.")
        return lifecycle.reopened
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
    event = partial(lifecycle.published, bank=bank, this_round=this_round, overall=overall, deficit=deficit)
    return event if overall.verdicts["undecided"] else await assessed(work, event)
