"""The list of campaigns, one campaign's overview, and steering it."""

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.links import link
from hardbank.clients.console.paging import Pager
from hardbank.clients.console.request_context import Get, Post
from hardbank.shared.domain.campaigns import AT_WORK, is_finished
from hardbank.shared.hashing import digest
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest

router = APIRouter()


@router.get("/")
def first_page(visit: Get) -> Response:
    return visit.go_to("/campaigns")


@router.get("/campaigns")
def listing(visit: Get) -> Response:
    pager = Pager(visit.request)
    with visit.services.calls() as stubs:
        campaigns = pager.fetch(stubs.orchestrator.ListCampaigns, ListCampaignsRequest()).campaigns
    return visit.page("campaigns.html", campaigns=campaigns, pager=pager)


@router.get("/campaigns/{campaign_id}")
def overview(visit: Get, campaign_id: str) -> Response:
    campaign = visit.services.campaign(campaign_id)
    version = digest(campaign)[:16]
    if visit.request.headers.get("hardbank-seen") == version:
        return Response(status_code=204)
    # An evaluation's figures are summed from all its trials, which is too much for every second of its progress.
    is_measuring = campaign.HasField("evaluate") and campaign.state in AT_WORK and not is_finished(campaign)
    report = None if is_measuring else visit.services.report(campaign_id)
    return visit.page("campaign.html", campaign=campaign, report=report, version=version)


@router.post("/campaigns/{campaign_id}/pause")
def pause(visit: Post, campaign_id: str) -> Response:
    visit.services.pause(campaign_id)
    return visit.go_to(link("campaigns", campaign_id))


@router.post("/campaigns/{campaign_id}/resume")
def resume(visit: Post, campaign_id: str) -> Response:
    form = visit.form
    visit.services.resume(
        campaign_id,
        give_up=bool(form.text("give_up")),
        max_calls=form.count("max_calls"),
        max_tokens=form.count("max_tokens"),
        max_cost=form.number("max_cost"),
    )
    return visit.go_to(link("campaigns", campaign_id))


@router.post("/campaigns/{campaign_id}/cancel")
def cancel(visit: Post, campaign_id: str) -> Response:
    visit.services.cancel(campaign_id)
    return visit.go_to(link("campaigns", campaign_id))


@router.post("/campaigns/{campaign_id}/delete")
def delete(visit: Post, campaign_id: str) -> Response:
    visit.services.delete(campaign_id)
    return visit.go_to("/campaigns", f"Campaign {campaign_id} is deleted.")
