"""Offers and publishes a bank's corrected version."""

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.banks.versions import settled_bank
from hardbank.clients.console.web.links import link
from hardbank.clients.console.web.request_context import Post, RequestContext
from hardbank.shared.domain import lineage
from hardbank.shared.names import counted
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, Campaign
from hardbank.v1.orchestrator_pb2 import PublishCorrectionsRequest, PublishCorrectionsResponse

router = APIRouter()


@router.post("/banks/{bank_id}/corrections")
def correct(context: Post, bank_id: str) -> Response:
    done = context.services.stubs.orchestrator.PublishCorrections(PublishCorrectionsRequest(bank_id=bank_id))
    if not done.HasField("bank"):
        return context.go_to(link("banks", done.before.bank_id), f"No review changes {lineage.label(done.before)}.")
    notice = f"Published {lineage.label(done.bank)}, with {counted(len(done.corrections), 'correction')}."
    return context.go_to(link("banks", done.bank.bank_id, "diff"), notice, *done.warnings)


def pending_in_bank(context: RequestContext, bank_id: str) -> PublishCorrectionsResponse | None:
    """What publishing would do, for a user who may publish."""
    if not (bank_id and context.may("PublishCorrections")):
        return None
    return context.services.stubs.orchestrator.PublishCorrections(
        PublishCorrectionsRequest(bank_id=bank_id, dry_run=True)
    )


def pending_in_campaign(context: RequestContext, campaign: Campaign) -> PublishCorrectionsResponse | None:
    """The same for a completed campaign's bank. That reads every question, so only once its reviews found a fault."""
    if campaign.state != CAMPAIGN_STATE_COMPLETED or not (bank := settled_bank(campaign)):
        return None
    counts = context.services.reviews.counts(campaign.campaign_id)
    faulted = any(counts[purpose][done] for purpose in ("flag", "audit") for done in ("rejected", "modified"))
    return pending_in_bank(context, bank.bank_id) if faulted else None
