"""A period's sample: that of its series' earlier periods, or else a first draw. It is stored with the campaign."""

import asyncio
from collections.abc import Sequence

from hardbank.services.orchestrator.campaign import sources
from hardbank.services.orchestrator.evaluate import plans, sampling
from hardbank.shared import names
from hardbank.shared.calibration.stored import find_items
from hardbank.shared.domain.campaigns import ABANDONED
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.evaluation_pb2 import LINE_OFFICIAL, Plan
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest
from hardbank.v1.question_pb2 import Question

_PERIODS_SEARCHED = 100
_BANKS_COMPARED = 3

Covered = dict[int, Question]  # The questions that a plan covers, by their place in the bank.


async def settle(peers: Peers, campaign: Campaign, covered: Covered) -> None:
    """Gives the campaign its sample. Its plan is still as it was given, and its fingerprint is set."""
    size, sample = campaign.evaluate.sample, campaign.evaluation.sample
    periods = await _earlier_periods(peers, campaign)
    if same := next((each for each in periods if _asks_from_the_same(each, campaign)), None):
        sample.CopyFrom(same.evaluation.sample)
        sample.earlier_campaign_id, sample.carried_over = same.campaign_id, len(sample.positions)
    else:
        await _draw(peers, campaign, covered, periods)
    if size >= len(covered):
        campaign.warnings.append(f"The sample of {size:,} takes all {names.counted(len(covered), 'question')}.")


async def candidates(peers: Peers, campaign: Campaign, questions: Sequence[Question]) -> list[sampling.Candidate]:
    items = await find_items(peers.verdict_store, campaign.input_bank, questions)
    picks = {question_id: item.picks for question_id, item in items.items()}
    return [sampling.candidate(each, picks.get(each.question_id, "")) for each in questions]


async def _draw(peers: Peers, campaign: Campaign, covered: Covered, periods: Sequence[Campaign]) -> None:
    size, sample = campaign.evaluate.sample, campaign.evaluation.sample
    found = await candidates(peers, campaign, list(covered.values()))
    positions = {question.question_id: at for at, question in covered.items()}
    sample.calibrated = any(each.picks for each in found)
    if periods:
        banks = [(each, await _covered_ids(peers, each, campaign.evaluate.plan)) for each in periods[:_BANKS_COMPARED]]
        # The closest bank, so that one period on a cut or wrong file does not cost the series its sample.
        earlier, ids = min(banks, key=lambda each: len(positions.keys() ^ set(each[1].values())))
        was = earlier.evaluation.sample
        before = {ids[at]: weight for at, weight in zip(was.positions, was.weights, strict=True) if at in ids}
        drawn = await asyncio.to_thread(sampling.carry_over, before, set(ids.values()), found, size)
        sample.earlier_campaign_id, sample.carried_over = earlier.campaign_id, len(before.keys() & drawn.keys())
        if 2 * sample.carried_over >= len(drawn):
            sample.calibrated = was.calibrated
        if sample.carried_over < len(drawn):
            campaign.warnings.append(
                f"The bank has changed since {earlier.campaign_id}, so {sample.carried_over:,} of the sample's "
                f"{names.counted(len(drawn), 'question')} were asked then too. Only those can pair."
            )
    else:
        drawn = await asyncio.to_thread(sampling.draw, found, size)
    sample.positions.extend(positions[question_id] for question_id in drawn)
    sample.weights.extend(drawn.values())
    sample.population, sample.videos = len(covered), len({each.video_id for each in found} - {""})


async def _earlier_periods(peers: Peers, campaign: Campaign) -> list[Campaign]:
    """The series' newest period on each bank, the newest first. A trial run does not settle an official sample."""
    newest: list[Campaign] = []
    request = ListCampaignsRequest(plan_fingerprint=campaign.evaluation.plan_fingerprint, page_size=_PERIODS_SEARCHED)
    async for page in pages(peers.orchestrator.ListCampaigns, request):
        for each in page.campaigns:
            counts = each.state not in ABANDONED and each.evaluate.line in (LINE_OFFICIAL, campaign.evaluate.line)
            if counts and not any(_asks_from_the_same(each, other) for other in newest):
                newest.append(each)
        if newest:
            break
    return newest


def _asks_from_the_same(one: Campaign, other: Campaign) -> bool:
    same_bank = one.input_bank.bank_id == other.input_bank.bank_id
    return same_bank and dict(one.evaluate.plan.slices) == dict(other.evaluate.plan.slices)


async def _covered_ids(peers: Peers, earlier: Campaign, given: Plan) -> dict[int, str]:
    scenarios = plans.Scenarios(Plan(entries=given.entries, slices=earlier.evaluate.plan.slices))
    questions = [each async for each in sources.bank_questions(peers, earlier.input_bank.bank_id)]
    return {
        at: each.question_id for at, each in enumerate(questions) if scenarios.cover(each) and not grading_error(each)
    }
