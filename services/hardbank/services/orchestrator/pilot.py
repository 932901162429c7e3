"""A pilot: the campaign asks a few of its questions, projects what all would use, and pauses.

It takes the place of the stage that would ask them all, which later finds these answers on record.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial

from hardbank.services.orchestrator.campaign import lifecycle, picks, projection, sources
from hardbank.services.orchestrator.campaign.causes import cause_of, most_common
from hardbank.services.orchestrator.campaign.feeder import SHARD_SIZE, Feeder
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.evaluate import measure
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.batching import chunks
from hardbank.shared.domain.campaigns import calibrates, may_refill, models_of
from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.verdicts import KEPT
from hardbank.shared.errors import CallFailedError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1 import verdict_pb2
from hardbank.v1.agent_gate_pb2 import Shard
from hardbank.v1.campaign_pb2 import Amounts, Campaign, Pilot
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.verdict_pb2 import Entry
from hardbank.v1.verdict_store_pb2 import GetSpendRequest, QuestionSpend

STAGES = (pb.STAGE_GATES, pb.STAGE_CALIBRATE, pb.STAGE_REFILL, pb.STAGE_ASK)
_ASSUMPTIONS = (
    "The figures are for the whole campaign, the pilot included. The ranges are 95% intervals.",
    "The time is that of the calls, at the present concurrency. Rate limits and retries add to it.",
)
_OF_REFILLS = "Refills were not run. A written question is taken to cost as much as these, and to be kept as often."
_OF_CALIBRATED = "It asked the panel. The gates that follow for the kept questions, and any refills, are not counted."
_OF_BATCHES = (
    "The pilot asked directly. Calls that can go in a batch are priced as such, with nothing from the prompt cache. "
    "The time is that of direct calls, and a batch may take a day."
)
_OF_FAILED_TRIALS = " An evaluation keeps its failures, so once that is mended, cancel it and start anew."
_OF_REUSE = "Some answers were reused from earlier campaigns, and the same share of all others is taken to be free."


async def run(work: Work) -> Event:
    campaign, work = work.campaign, _direct(work)
    population = [each for each in await sources.entries(work.peers, campaign) if _is_asked(campaign, each)]
    groups = projection.choose(population, campaign.limits.pilot, campaign.campaign_id)
    chosen = [entry for group in groups for entry in group]
    if campaign.HasField("evaluate"):
        failed, repeats = await measure.ask_some(work, {_id(entry) for entry in chosen})
    else:
        failed, repeats = await _ask(work, chosen), 1.0
    if work.stopping.is_set():
        return lifecycle.stop_if_asked
    measured = [ids for group in groups if (ids := [_id(each) for each in group if _id(each) not in failed])]
    asked = [question_id for ids in measured for question_id in ids]
    if len(measured) < min(2, len(groups)) or 2 * len(asked) < len(chosen):
        cause = most_common(failed.values()) + _OF_FAILED_TRIALS * campaign.HasField("evaluate")
        raise CallFailedError(f"calls failed for {len(failed):,} of the pilot's {len(chosen):,} questions.{cause}")

    spent = await _spent(work, asked)
    used = {each.question_id: _used(campaign, each) for each in spent}
    first = projection.project("the bank", [[used[each] for each in ids] for ids in measured], len(population), repeats)
    pilot = Pilot(asked=len(asked), questions=len(population), parts=[first], assumptions=_ASSUMPTIONS)
    pilot.priced = all(model.priced for model in models_of(campaign) if model.metered)
    if calibrates(campaign) and campaign.HasField("harden"):
        pilot.assumptions.append(_OF_CALIBRATED)
    elif may_refill(campaign):
        pilot.parts.append(await _refills(work, pilot, asked))
        pilot.assumptions.append(_OF_REFILLS)
    if campaign.limits.batch:
        for bound in (pilot.parts[0].likely, pilot.parts[0].low, pilot.parts[0].high):
            bound.cost += sum(each.spend.cost - each.batch_cost for each in spent)
        pilot.assumptions.append(_OF_BATCHES)
    if (await sources.tally(work.peers, campaign)).calls.attempts_reused:
        pilot.assumptions.append(_OF_REUSE)
    if failed:
        pilot.assumptions.append(f"{names.counted(len(failed), 'question')} whose calls failed did not count.")
    pilot.assumptions.extend(sources.price_notes(campaign))
    pilot.total.CopyFrom(projection.in_all(pilot.parts))
    work.note.say(f"A pilot asked {len(asked):,} of {names.counted(len(population), 'question')}.")
    return partial(lifecycle.piloted, pilot=pilot)


def _direct(work: Work) -> Work:
    """The same work without batches, which could keep the user waiting for a day."""
    campaign = Campaign()
    campaign.CopyFrom(work.campaign)
    campaign.limits.batch = False
    return replace(work, campaign=campaign)


def _id(entry: Entry) -> str:
    return entry.question.question_id


def _is_asked(campaign: Campaign, entry: Entry) -> bool:
    ungated = campaign.HasField("harden") and entry.verdict.kind == verdict_pb2.VERDICT_KIND_NOT_GATED
    return entry.origin == verdict_pb2.ORIGIN_INPUT and not ungated and not grading_error(entry.question)


async def _ask(work: Work, chosen: Sequence[Entry]) -> dict[str, str]:
    """Has a hardening or a calibration ask these, and gives the cause for each id that stays undecided."""
    campaign, failed = work.campaign, dict[str, str]()

    async def shards() -> AsyncIterator[Shard]:
        for chunk in chunks(undecided, SHARD_SIZE):
            yield sources.shard(campaign, chunk)

    if calibrates(campaign):
        await picks.collect(work, sources.solvers(campaign), chosen)
    else:
        undecided = [entry for entry in chosen if entry.verdict.kind == verdict_pb2.VERDICT_KIND_UNDECIDED]
        work.progress.total = len(undecided)
        await Feeder(work).feed(shards())
        now = await sources.entries(work.peers, campaign, question_ids=map(_id, chosen))
        failed = {_id(e): cause_of(e.verdict) for e in now if e.verdict.kind == verdict_pb2.VERDICT_KIND_UNDECIDED}
    await picks.collect(work, sources.holdouts(campaign), [e for e in chosen if _id(e) not in failed], holdout=True)
    return failed


async def _spent(work: Work, question_ids: Sequence[str]) -> list[QuestionSpend]:
    request = GetSpendRequest(campaign_id=work.campaign.campaign_id, question_ids=question_ids)
    found = {each.question_id: each for each in (await work.peers.verdict_store.GetSpend(request)).questions}
    return [found.get(each, QuestionSpend(question_id=each)) for each in question_ids]


def _used(campaign: Campaign, spent: QuestionSpend) -> Amounts:
    used = _amounts(spent.spend, spent.seconds / campaign.limits.concurrency)
    if campaign.limits.batch:
        used.cost = spent.batch_cost
    return used


def _amounts(spend: Spend, seconds: float) -> Amounts:
    tokens = {"input_tokens": spend.input_tokens, "output_tokens": spend.output_tokens}
    return Amounts(calls=spend.calls, cost=spend.cost, seconds=seconds, **tokens)


async def _refills(work: Work, pilot: Pilot, asked: Sequence[str]) -> pb.Projection:
    campaign, first = work.campaign, pilot.parts[0]
    judged = await sources.entries(work.peers, campaign, question_ids=asked)
    kept = [each.verdict.kind in (*KEPT, verdict_pb2.VERDICT_KIND_PENDING_REVIEW) for each in judged]
    draft = (await sources.per_draft(work.peers, campaign, judged)).likely
    seconds = draft.calls * first.likely.seconds / (first.likely.calls or 1)
    sizes = pilot.questions, campaign.target_size, campaign.harden.settings.max_rounds - 1
    return projection.refills(first, _amounts(draft, seconds), kept, *sizes)
