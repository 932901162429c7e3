"""The list of campaigns, one campaign's overview, and steering it."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.pages.calibrations import findings_of
from hardbank.clients.console.pages.corrections import pending_in_campaign
from hardbank.clients.console.web import live
from hardbank.clients.console.web.forms import FieldError
from hardbank.clients.console.web.links import Pager, link
from hardbank.clients.console.web.request_context import Get, Post
from hardbank.shared.domain.campaigns import AT_WORK, is_finished
from hardbank.v1.campaign_pb2 import PAUSE_CAUSE_BUDGET, Campaign
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest

router = APIRouter()


@router.get("/")
def first_page(context: Get) -> Response:
    return context.go_to("/campaigns")


@router.get("/campaigns")
def listing(context: Get) -> Response:
    pager = Pager(context.request)
    campaigns = pager.fetch(context.services.stubs.orchestrator.ListCampaigns, ListCampaignsRequest()).campaigns
    return context.page("campaigns.html", campaigns=campaigns, pager=pager)


@router.get("/campaigns/{campaign_id}")
def overview(context: Get, campaign_id: str) -> Response:
    campaign = context.services.campaign(campaign_id)
    if live.has_seen(context.request, campaign):
        return Response(status_code=204)
    # An evaluation's figures are summed from all its trials, which is too much for every second of its progress.
    is_measuring = campaign.HasField("evaluate") and campaign.state in AT_WORK and not is_finished(campaign)
    report = None if is_measuring else context.services.report(campaign_id)
    findings = findings_of(context, campaign) if campaign.HasField("calibrate") else None
    pending = pending_in_campaign(context, campaign)
    return context.page("campaign.html", pending=pending, campaign=campaign, report=report, findings=findings)


@router.post("/campaigns/{campaign_id}/pause")
def pause(context: Post, campaign_id: str) -> Response:
    context.services.pause(campaign_id)
    return context.go_to(link("campaigns", campaign_id))


@router.post("/campaigns/{campaign_id}/resume")
def resume(context: Post, campaign_id: str) -> Response:
    form = context.form
    caps: dict[str, Any] = {name: form.count(name) for name in ("max_calls", "max_tokens")}
    caps["max_cost"] = form.number("max_cost")
    batch = form.text("batch") == "yes" if form.text("batch") else None
    if given := {name: cap for name, cap in caps.items() if cap is not None}:
        _require_a_higher_cap(context.services.campaign(campaign_id), given)
    context.services.resume(campaign_id, give_up=bool(form.text("give_up")), batch=batch, **caps)
    return context.go_to(link("campaigns", campaign_id))


@router.post("/campaigns/{campaign_id}/cancel")
def cancel(context: Post, campaign_id: str) -> Response:
    context.services.cancel(campaign_id)
    return context.go_to(link("campaigns", campaign_id))


@router.post("/campaigns/{campaign_id}/delete")
def delete(context: Post, campaign_id: str) -> Response:
    context.services.delete(campaign_id)
    return context.go_to("/campaigns", f"Campaign {campaign_id} is deleted.")


def _require_a_higher_cap(campaign: Campaign, caps: dict[str, float]) -> None:
    raised = any(cap > getattr(campaign.limits, name) for name, cap in caps.items())
    if campaign.pause_cause == PAUSE_CAUSE_BUDGET and not raised:
        raise FieldError(
            next(iter(caps)), "type a higher cap first. At this one the campaign would pause again at once"
        )
