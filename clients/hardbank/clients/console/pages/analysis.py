"""A campaign's analysis, with its comparison under it."""

import logging
import threading

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.web.links import PAGE_SIZE, link
from hardbank.clients.console.web.request_context import Get, Post
from hardbank.clients.sdk import Client
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.v1 import comparison_pb2 as pb
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_COMPLETED, GENERATION_STATUS_GENERATING
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest

router = APIRouter()

_log = logging.getLogger(__name__)
# The campaigns whose comparison waits for an analysis. Their pages go on refreshing between the two.
_waiting: set[str] = set()


@router.get("/campaigns/{campaign_id}/analysis")
def show(context: Get, campaign_id: str, baseline: str = "") -> Response:
    services, is_waiting = context.services, campaign_id in _waiting
    campaign = services.campaign(campaign_id)
    analysis = services.comparisons.analysis(campaign_id)
    comparison = services.comparisons.get(campaign_id, baseline=baseline)
    against = comparison.baseline_campaign_id
    before = services.comparisons.analysis(against) if against else None
    written = [each for each in (analysis, comparison, before) if each is not None]
    return context.page(
        "analysis.html",
        campaign=campaign,
        analysis=analysis,
        comparison=comparison,
        baseline=services.campaign(against) if against else None,
        baseline_analysis=before,
        candidates=_candidates(services, campaign),
        is_waiting=is_waiting,
        generating=is_waiting or any(each.generation.status == GENERATION_STATUS_GENERATING for each in written),
    )


@router.post("/campaigns/{campaign_id}/analyse")
def analyse(context: Post, campaign_id: str) -> Response:
    context.services.stubs.comparison.GenerateAnalysis(pb.GenerateAnalysisRequest(campaign_id=campaign_id))
    return context.go_to(link("campaigns", campaign_id, "analysis", baseline=context.form.text("baseline")))


@router.post("/campaigns/{campaign_id}/compare")
def compare(context: Post, campaign_id: str) -> Response:
    services, baseline = context.services, context.form.text("baseline")
    asked = pb.GenerateComparisonRequest(campaign_id=campaign_id, baseline_campaign_id=baseline)
    try:
        services.stubs.comparison.GenerateComparison(asked)
    except PreconditionError as error:
        if not (baseline and error.reason in ("NO_ANALYSIS", "NO_BASELINE_ANALYSIS")):
            raise
        _analyse_first(services, asked)
    return context.go_to(link("campaigns", campaign_id, "analysis", baseline=baseline) + "#comparison")


def _analyse_first(services: Client, asked: pb.GenerateComparisonRequest) -> None:
    """Starts the missing analyses, and asks for the comparison in the background, as they can take minutes."""
    both = (asked.campaign_id, asked.baseline_campaign_id)

    def then_compare() -> None:
        try:
            if not any(services.comparisons.analysis(each, wait=True).generation.error for each in both):
                services.stubs.comparison.GenerateComparison(asked)
        except HardbankError as error:
            _log.warning("the comparison of %s was not started: %s", asked.campaign_id, error)
        finally:
            _waiting.discard(asked.campaign_id)

    for each in both:
        if services.comparisons.analysis(each).generation.status != GENERATION_STATUS_COMPLETED:
            services.stubs.comparison.GenerateAnalysis(pb.GenerateAnalysisRequest(campaign_id=each))
    _waiting.add(asked.campaign_id)
    threading.Thread(target=then_compare, daemon=True).start()


def _candidates(services: Client, campaign: Campaign) -> list[Campaign]:
    """The possible baselines: the target's latest finished campaigns, or for a hardening those of its bank."""
    asked = ListCampaignsRequest(target=campaign.evaluate.target, page_size=4 * PAGE_SIZE)
    listed = services.stubs.orchestrator.ListCampaigns(asked).campaigns
    return [
        each
        for each in listed
        if is_finished(each)
        and each.campaign_id != campaign.campaign_id
        and (asked.target or each.input_bank.name == campaign.input_bank.name)
    ]
