"""Keeps a stage's progress up to date with its failed requests, whichever service or replica made them."""

import asyncio
from contextlib import suppress

import grpc

from hardbank.services.orchestrator.campaign.work import Work
from hardbank.shared.domain.campaigns import models_of
from hardbank.v1.verdict_store_pb2 import GetSpendRequest, GetSpendResponse

_POLL_SECONDS = 1


async def follow(work: Work) -> None:
    """Runs until it is cancelled."""
    if not any(model.metered for model in models_of(work.campaign)):
        return

    async def spent(*, with_cause: bool = False) -> GetSpendResponse:
        request = GetSpendRequest(campaign_id=work.campaign.campaign_id, with_last_failure=with_cause)
        response: GetSpendResponse = await work.peers.verdict_store.GetSpend(request)
        return response

    earlier = None
    while True:
        with suppress(grpc.RpcError):  # It is only for show. The stage's own calls find out about an outage.
            failed = (await spent()).total.failed_calls
            earlier = failed if earlier is None else earlier
            if failed - earlier > work.progress.failed_calls:
                work.progress.last_failure = (await spent(with_cause=True)).last_failure
                work.progress.failed_calls = failed - earlier
        await asyncio.sleep(_POLL_SECONDS)
