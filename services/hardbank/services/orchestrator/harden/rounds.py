"""The stages of a round: the check, the gates and publishing. Later rounds open with a refill instead of the check."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from hardbank.services.orchestrator.campaign import entries, lifecycle, sources
from hardbank.services.orchestrator.campaign.causes import cause_of, most_common
from hardbank.services.orchestrator.campaign.feeder import Feeder
from hardbank.services.orchestrator.campaign.intake import Intake
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.harden import (
    calibrated,
    events,
    findings,
    holdout,
    prune,
    repair,
    report,
    reviews,
    suspects,
    unusable,
    writer_yield,
)
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.calibration.stored import find_items
from hardbank.shared.domain.campaigns import is_calibrated
from hardbank.shared.gates.key import keys_go_unchecked
from hardbank.shared.memo import Memo
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.findings_pb2 import BankFindings, Pruning
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import VERDICT_KIND_PENDING_REVIEW, VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import PublishBankRequest


async def check(work: Work) -> Event:
    """Opens round 1: every question of the bank enters the campaign with a verdict."""
    spec = work.campaign.harden
    intake = Intake(spec.settings, await sources.materials_by_video(work.peers, work.campaign.material_set_id))
    trees = Memo(partial(sources.node_ids, work.peers), size=1024)

    async def take(question: Question) -> Entry | None:
        if intake.full:
            return None
        entry = intake.take(question)
        cites = question.source_nodes and entry.material_id and entry.verdict.kind == VERDICT_KIND_UNDECIDED
        if cites and not set(question.source_nodes) <= await trees.get(entry.material_id):
            intake.note(
                "Questions with source nodes that do not resolve, found by search instead", question.question_id
            )
        return entry

    # People's decisions are applied before the gates, so that a rejected question costs no call.
    await entries.from_bank(work, take, partial(reviews.apply_decisions, work))
    work.note.say(
        f"Round 1 began: {names.counted(intake.taken, 'question')} checked, {len(intake.to_ask):,} to ask.",
        gated=intake.gated,
    )
    return partial(events.checked, gated=intake.gated, warnings=intake.warnings())


async def gates(work: Work) -> Event:
    """Sends the round's open questions to AgentGate."""
    tally = await sources.tally(work.peers, work.campaign)
    if any(cell.verdict == VERDICT_KIND_PENDING_REVIEW for cell in tally.cells) and await reviews.settle(work):
        tally = await sources.tally(work.peers, work.campaign)
    if is_calibrated(work.campaign):
        if not await calibrated.judge_new(work):
            return lifecycle.gated
        tally, work.progress.done = await sources.tally(work.peers, work.campaign), 0
    work.progress.total = sum(cell.count for cell in tally.cells if cell.verdict == VERDICT_KIND_UNDECIDED)
    work.progress.total -= len(work.failed[""])
    await Feeder(work, partial(_on_verdicts, work)).feed(_shards(work))
    work.note.say(
        f"The gates of round {work.campaign.checkpoint.round} took "
        f"{work.progress.done:,} of {names.counted(work.progress.total, 'open question')}."
    )
    return lifecycle.gated


async def _on_verdicts(work: Work, response: JudgeShardResponse) -> None:
    """Files the requests for review at once, so that people can start while the round goes on."""
    work.failed[""].update(name for name, kind in response.verdicts.items() if kind == VERDICT_KIND_UNDECIDED)
    await reviews.hold(work, [name for name, kind in response.verdicts.items() if kind == VERDICT_KIND_PENDING_REVIEW])


async def _shards(work: Work) -> AsyncIterator[Shard]:
    async for some in sources.to_ask(work.peers, work.campaign, VERDICT_KIND_UNDECIDED):
        if left := [entry for entry in some if entry.question.question_id not in work.failed[""]]:
            yield sources.shard(work.campaign, left)


async def publish(work: Work) -> Event:
    """Rebuilds the final bank from the stored verdicts."""
    campaign, number = work.campaign, work.campaign.checkpoint.round
    if await reviews.settle(work) and not work.stopping.is_set():
        work.note.say(f"Reviews sent questions back to the gates before round {number} was published.")
        return events.reopened
    await repair.withdraw_outdated(work)
    pruning = await prune.run(work)
    request = PublishBankRequest(campaign_id=campaign.campaign_id, input_bank_id=campaign.input_bank.bank_id)
    request.trial = campaign.harden.settings.HasField("limit")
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
    if overall.verdicts["undecided"]:
        undecided = await sources.entries(work.peers, campaign, verdict=VERDICT_KIND_UNDECIDED)
        return partial(event, cause=most_common([cause_of(entry.verdict) for entry in undecided]))
    settled = await sources.entries(work.peers, campaign)
    return await _assess(work, settled, pruning, partial(event, writer_cut_off=unusable.mirrors_were_cut_off(settled)))


async def _assess(work: Work, entries: list[Entry], pruning: Pruning | None, then: Event) -> Event:
    """Measures the bank's shortcuts, its mix and the holdout's accuracy. The event stores them before `then`."""
    before, after = await asyncio.to_thread(findings.before_and_after, entries)
    if (held := await holdout.measure(work, before, after)) is None:
        return lifecycle.stop_if_asked
    predicted = await calibrated.predict(work, entries) if is_calibrated(work.campaign) else None
    found = await asyncio.to_thread(findings.bank_findings, [e.question for e in before], [e.question for e in after])
    tested = await asyncio.to_thread(findings.tested, work.campaign, entries)
    found.MergeFrom(BankFindings(pruning=pruning, tested=tested))
    found.MergeFrom(await writer_yield.measure(work, entries))
    if keys_go_unchecked(work.campaign):
        items = await find_items(work.peers.verdict_store, work.campaign.input_bank, (e.question for e in after))
        found.suspects.CopyFrom(await asyncio.to_thread(suspects.count, after, items))

    def event(campaign: Campaign) -> None:
        campaign.findings.CopyFrom(found)
        events.held_out(campaign, held)
        lifecycle.warn(campaign, *unusable.warnings(entries, campaign.checkpoint.round))
        if predicted is not None:
            campaign.cut.predicted.CopyFrom(predicted)
        then(campaign)

    return event
