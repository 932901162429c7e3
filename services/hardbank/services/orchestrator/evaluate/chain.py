"""What an evaluation asks of Comparison: the gate's verdict, the analysis, the comparison and its report's figures.

Each is written once however often its stage runs, because an automatic request takes up the one that is stored.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import grpc

from hardbank.services.orchestrator.campaign import lifecycle, sources
from hardbank.services.orchestrator.campaign.work import Work
from hardbank.services.orchestrator.evaluate import events
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.calls.spending import total
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.domain.periods import versioned_name
from hardbank.shared.errors import UnavailableError
from hardbank.shared.rpc.events import publish
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1 import comparison_pb2 as pb
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_GENERATING, TRIGGER_AUTO, Generation
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.decision_pb2 import DECISION_STATUS_ERROR
from hardbank.v1.evaluation_pb2 import LINE_ACCELERATED
from hardbank.v1.event_pb2 import EVENT_TYPE_PERIOD_FAILED, EVENT_TYPE_PERIOD_PASSED
from hardbank.v1.report_pb2 import Report

_QUIET = ("NO_ANALYST", "NO_BASELINE", "NO_ANALYSIS")
Call = Callable[[], Awaitable[object]]  # Its response has a field named "analysis" or "comparison".


async def analyse(work: Work) -> Event:
    await _judge(work)  # First, so that no analyst can delay the verdict.
    service, campaign_id = work.peers.comparison, work.campaign.campaign_id
    request = pb.GenerateAnalysisRequest(campaign_id=campaign_id, triggered_by=TRIGGER_AUTO)
    start = partial(service.GenerateAnalysis, request)
    poll = partial(service.GetAnalysis, pb.GetAnalysisRequest(campaign_id=campaign_id, wait=True))
    warnings = await _generate(work, "analysis", start, poll, retry=f"hardbank analysis generate {campaign_id}")
    return lifecycle.stop_if_asked if warnings is None else partial(events.analysed, warnings=warnings)


async def compare(work: Work) -> Event:
    service, campaign_id = work.peers.comparison, work.campaign.campaign_id
    request = pb.GenerateComparisonRequest(campaign_id=campaign_id, triggered_by=TRIGGER_AUTO)
    start = partial(service.GenerateComparison, request)
    poll = partial(service.GetComparison, pb.GetComparisonRequest(campaign_id=campaign_id, wait=True))
    warnings = await _generate(work, "comparison", start, poll, retry=f"hardbank compare {campaign_id}")
    return lifecycle.stop_if_asked if warnings is None else partial(events.compared, warnings=warnings)


async def _judge(work: Work) -> None:
    """Has the gate's verdict stored, and tells the webhooks."""
    campaign = work.campaign
    if campaign.evaluate.line == LINE_ACCELERATED or not is_finished(campaign):
        return
    campaign_id, target = campaign.campaign_id, campaign.evaluate.target
    gate = (await work.peers.comparison.GetGate(pb.GetGateRequest(campaign_id=campaign_id))).gate
    outcome = f'Period {campaign_id} of "{target}" {"passed" if gate.passed else "failed"} the gate.'
    data = {
        "summary": " ".join([outcome, *(each.message for each in gate.failures)]),
        "campaign_id": campaign_id,
        "target": target,
        "bank": versioned_name(campaign.input_bank),
        "schedule_id": campaign.evaluation.schedule_id or None,
        "baseline_campaign_id": gate.baseline_campaign_id or None,
        "causes": [names.GATE_CAUSES[each.cause] for each in gate.failures],
    }
    await publish(work.peers, EVENT_TYPE_PERIOD_PASSED if gate.passed else EVENT_TYPE_PERIOD_FAILED, campaign_id, data)


async def _generate(work: Work, what: str, start: Call, poll: Call, retry: str) -> list[str] | None:
    """Gives the campaign's warnings, or None when it was stopped first. An analyst's failure does not fail it."""

    async def generate() -> Generation:
        generation: Generation = getattr(await start(), what).generation
        while generation.status == GENERATION_STATUS_GENERATING:
            generation = getattr(await poll(), what).generation
        return generation

    if work.campaign.evaluate.line == LINE_ACCELERATED:
        work.note.say(f"The {what} was skipped: the campaign is on the accelerated line.", skipped="ACCELERATED")
        return []
    try:
        generation = await _unless_stopped(work, generate)
    except grpc.RpcError as error:
        refusal = from_rpc_error(error)
        if refusal.code not in ("FAILED_PRECONDITION", "INVALID_ARGUMENT", "PERMISSION_DENIED"):
            raise
        work.note.say(f"The {what} was skipped: {refusal}", skipped=refusal.reason)
        return [] if refusal.reason in _QUIET else [work.note.summary]
    if generation is None:
        work.note.say(f"The campaign was stopped before its {what} was done.")
        return None
    if generation.interrupted:
        raise UnavailableError(generation.error)
    if generation.error:
        work.note.status = DECISION_STATUS_ERROR
        advice = f"Try again on the console's Analysis tab, or run: {retry}"
        work.note.say(f"The {what} failed: {generation.error.rstrip('.')}. {advice}")
        return [work.note.summary]
    work.note.say(f"The {what} was left to {generation.model}, and has ended.", generation_id=generation.generation_id)
    return []


async def _unless_stopped(work: Work, generate: Callable[[], Awaitable[Generation]]) -> Generation | None:
    if work.stopping.is_set():
        return None
    generating, stopped = asyncio.ensure_future(generate()), asyncio.create_task(work.stopping.wait())
    try:
        await asyncio.wait([generating, stopped], return_when=asyncio.FIRST_COMPLETED)
        return generating.result() if generating.done() else None
    finally:
        generating.cancel()
        stopped.cancel()


async def evaluation_report(peers: Peers, campaign: Campaign) -> Report:
    service, campaign_id = peers.comparison, campaign.campaign_id
    tally = await sources.tally(peers, campaign)
    return Report(
        campaign=campaign,
        calls=tally.calls,
        spend=total(tally.spend.values()),
        spend_by_role=tally.spend,
        metrics=(await service.GetMetrics(pb.GetMetricsRequest(campaign_id=campaign_id))).metrics,
        analysis=(await service.GetAnalysis(pb.GetAnalysisRequest(campaign_id=campaign_id))).analysis,
        comparison=(await service.GetComparison(pb.GetComparisonRequest(campaign_id=campaign_id))).comparison,
    )
