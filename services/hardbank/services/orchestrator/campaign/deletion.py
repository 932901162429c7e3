"""Deletes a campaign from every service."""

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared.database.idempotency import Request
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.errors import NotFoundError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.comparison_pb2 import ForgetCampaignRequest
from hardbank.v1.orchestrator_pb2 import DeleteCampaignRequest, DeleteCampaignResponse
from hardbank.v1.review_pb2 import WithdrawReviewsRequest
from hardbank.v1.verdict_store_pb2 import PurgeCampaignRequest


async def delete(campaigns: Campaigns, peers: Peers, request: DeleteCampaignRequest) -> DeleteCampaignResponse:
    """The row goes first, so that nobody reads half a campaign. Deleting again clears what a crash left behind."""
    once = Request(request.request_id, digest(request), DeleteCampaignResponse)
    try:
        response = await campaigns.write(lambda db: once.once(db, store.requests, lambda: _remove(db, request)))
    except NotFoundError:
        await _purge(peers, request.campaign_id)
        raise
    await _purge(peers, request.campaign_id)
    return response


def _remove(connection: sa.Connection, request: DeleteCampaignRequest) -> DeleteCampaignResponse:
    if store.get(connection, request.campaign_id).state in AT_WORK:
        raise PreconditionError(
            f"campaign {request.campaign_id} is at work. Cancel it, and then delete it", reason="WRONG_STATE"
        )
    connection.execute(store.campaigns.delete().where(store.campaigns.c.campaign_id == request.campaign_id))
    return DeleteCampaignResponse()


async def _purge(peers: Peers, campaign_id: str) -> None:
    await peers.review.WithdrawReviews(WithdrawReviewsRequest(campaign_id=campaign_id))
    await peers.comparison.ForgetCampaign(ForgetCampaignRequest(campaign_id=campaign_id))
    await peers.verdict_store.PurgeCampaign(PurgeCampaignRequest(campaign_id=campaign_id))
