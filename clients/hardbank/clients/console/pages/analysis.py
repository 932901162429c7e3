"""A campaign's verdict at the gate, its analysis and its comparison."""

import logging
import threading

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.web.links import PAGE_SIZE, link, local
from hardbank.clients.console.web.request_context import Get, Post, RequestContext
from hardbank.clients.sdk import Client
from hardbank.shared.config.profiles import LOCAL, NONE
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.errors import HardbankError, PreconditionError
from hardbank.v1 import comparison_pb2 as pb
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_COMPLETED, GENERATION_STATUS_GENERATING, Analysis
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest, ListProfilesRequest

router = APIRouter()

_log = logging.getLogger(__name__)
# The campaigns whose comparison waits for an analysis. Their pages go on refreshing between the two.
_waiting: set[str] = set()


@router.get("/campaigns/{campaign_id}/analysis")
def show(context: Get, campaign_id: str, baseline: str = "") -> Response:
    services, is_waiting = context.services, campaign_id in _waiting
    campaign = services.campaign(campaign_id)
    if campaign.HasField("calibrate"):  # It has no analysis or baseline, and its overview has all that it found.
        return context.go_to(link("campaigns", campaign_id))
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
        analysts=_analysts(context, campaign, analysis) if context.may("GenerateAnalysis") else [],
        is_waiting=is_waiting,
        generating=is_waiting or any(each.generation.status == GENERATION_STATUS_GENERATING for each in written),
    )


@router.post("/campaigns/{campaign_id}/analyse")
def analyse(context: Post, campaign_id: str) -> Response:
    asked = pb.GenerateAnalysisRequest(campaign_id=campaign_id, analyst=_chosen_analyst(context))
    context.services.stubs.comparison.GenerateAnalysis(asked)
    return context.go_to(link("campaigns", campaign_id, "analysis", baseline=context.form.text("baseline")))


@router.post("/campaigns/{campaign_id}/compare")
def compare(context: Post, campaign_id: str) -> Response:
    baseline = context.form.text("baseline")
    _generate(context.services, campaign_id, baseline, _chosen_analyst(context))
    return context.go_to(link("campaigns", campaign_id, "analysis", baseline=baseline) + "#comparison")


@router.post("/campaigns/{campaign_id}/restore")
def restore(context: Post, campaign_id: str) -> Response:
    """Goes back to the automatic baseline. A narrative about another is written again, by the same analyst."""
    stored = context.services.comparisons.get(campaign_id)
    automatic = stored.automatic_baseline_campaign_id
    if stored.generation.model and stored.baseline_campaign_id != automatic:
        _generate(context.services, campaign_id, automatic, stored.generation.analyst)
    return context.go_to(link("campaigns", campaign_id, "analysis", baseline=automatic) + "#comparison")


@router.post("/campaigns/{campaign_id}/accept")
def accept(context: Post, campaign_id: str) -> Response:
    moved = " The pin has moved to it." if context.services.comparisons.accept(campaign_id).pinned else ""
    back = local(context.form.text("back") or link("campaigns", campaign_id, "analysis"))
    return context.go_to(back, f"{campaign_id} is accepted as the new level of its series.{moved}")


def _generate(services: Client, campaign_id: str, baseline: str, analyst: ModelSpec) -> None:
    asked = pb.GenerateComparisonRequest(campaign_id=campaign_id, baseline_campaign_id=baseline, analyst=analyst)
    try:
        services.stubs.comparison.GenerateComparison(asked)
    except PreconditionError as error:
        if not (baseline and error.reason in ("NO_ANALYSIS", "NO_BASELINE_ANALYSIS")):
            raise
        _analyse_first(services, asked)


def _named_analysts(context: RequestContext) -> list[str]:
    profiles = context.services.stubs.orchestrator.ListProfiles(ListProfilesRequest()).profiles
    return [LOCAL, *(each.name for each in profiles if each.is_model)]


def _analysts(context: RequestContext, campaign: Campaign, analysis: Analysis) -> list[tuple[str, str]]:
    """The form's values and labels, the first being the default. The campaign's own is left out if it is none."""
    own, wrote = campaign.evaluate.analyst.spec, analysis.generation
    named = [(name, name) for name in _named_analysts(context) if name != own]
    # The server's analyst may be none too, unless it has written this analysis.
    maybe_none = not own and (not wrote.model or bool(wrote.analyst.spec))
    default = ("", own or "The server's analyst")
    if own == NONE:
        return named
    return [*named, default] if maybe_none else [default, *named]


def _chosen_analyst(context: RequestContext) -> ModelSpec:
    return ModelSpec(spec=context.form.choice("analyst", ["", *_named_analysts(context)]))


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
            services.stubs.comparison.GenerateAnalysis(
                pb.GenerateAnalysisRequest(campaign_id=each, analyst=asked.analyst)
            )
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
        and not each.HasField("calibrate")
        and each.campaign_id != campaign.campaign_id
        and (asked.target or each.input_bank.name == campaign.input_bank.name)
    ]
