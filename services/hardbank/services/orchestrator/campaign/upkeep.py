"""Upkeep of idle campaigns: resumes those whose reviews are done, sends reminders, and expires old ones.

Each job works from the stored state and not from the ticks that it missed, so one run catches up after any downtime.
"""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from hardbank.services.orchestrator.campaign import expiry, lifecycle
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared.domain import reviews
from hardbank.shared.domain.campaigns import ABANDONED, IDLE
from hardbank.shared.errors import DiskFullError, NotFoundError
from hardbank.shared.rpc import events
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.event_pb2 import EVENT_TYPE_REMINDER
from hardbank.v1.review_pb2 import CountReviewsRequest, ReviewCount, SweepReviewsRequest, WithdrawReviewsRequest

_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(
        self, campaigns: Campaigns, peers: Peers, start: Callable[[Campaign], Awaitable[None]], tiers: Sequence[int]
    ) -> None:
        self._campaigns = campaigns
        self._peers = peers
        self._start = start
        self._tiers = tiers
        self._closed = False
        self._expired: list[str] = []
        self._wakers: set[asyncio.Task[None]] = set()

    async def expire(self) -> None:
        """Expires the overdue campaigns. Every process does so before it answers, so expiry needs no server."""
        now = datetime.now(UTC)

        def expire(campaign: Campaign) -> None:
            if expiry.is_expired(campaign, now):
                lifecycle.expire(campaign)

        for campaign in await self._campaigns.in_states(*IDLE):
            if expiry.is_expired(campaign, now):
                with suppress(DiskFullError):  # The home can be read meanwhile.
                    await self._campaigns.update(campaign.campaign_id, expire)
                    self._expired.append(campaign.campaign_id)

    async def withdraw_expired(self) -> None:
        while self._expired:
            await self.withdraw(self._expired.pop())

    async def withdraw(self, campaign_id: str) -> None:
        """Withdraws the open reviews of a campaign that has ended. What fails is left to the next sweep."""
        try:
            if await self._is_abandoned(campaign_id):
                await self._peers.review.WithdrawReviews(WithdrawReviewsRequest(campaign_id=campaign_id))
        except Exception as error:
            _log.warning("the reviews of campaign %s stay open: %s", campaign_id, as_ours(error) or repr(error))

    async def sweep(self) -> None:
        """The job of every minute: expiry, overdue reviews, and any resuming or withdrawal that a crash cut short."""
        await self.expire()
        await self.withdraw_expired()
        waiting = await self._campaigns.in_states(pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW)
        held = set((await self._peers.review.SweepReviews(SweepReviewsRequest())).held_campaign_ids)
        for campaign in waiting:
            if campaign.campaign_id not in held:
                await self._resume(campaign)
        for campaign_id in held - {campaign.campaign_id for campaign in waiting}:
            await self.withdraw(campaign_id)

    async def remind(self) -> None:
        await self.sweep()  # Nobody is reminded of a campaign that can go on, or has expired.
        now = datetime.now(UTC)
        for campaign in await self._campaigns.in_states(*IDLE):
            if tier := expiry.reminder_due(campaign, self._tiers, now):
                data = expiry.reminder(campaign, tier, await self._counts(campaign), now)
                event_id = f"{campaign.campaign_id}/{campaign.run}/{tier}"
                await events.publish(self._peers, EVENT_TYPE_REMINDER, event_id, data)
                await self._campaigns.update(campaign.campaign_id, partial(_reminded, campaign.run, tier))
                _log.warning("%s", data["summary"])  # For a server that has no webhook.

    def wake_soon(self, campaign_id: str) -> None:
        """Resumes a campaign if its reviews are done: in the background, since it may be waiting for this call."""
        waker = asyncio.create_task(self._wake(campaign_id), context=contextvars.Context())
        self._wakers.add(waker)
        waker.add_done_callback(self._wakers.discard)

    async def close(self) -> None:
        """Wakes nothing more. The next server does that."""
        self._closed = True
        for waker in self._wakers:
            waker.cancel()
        await asyncio.gather(*self._wakers, return_exceptions=True)

    async def _wake(self, campaign_id: str) -> None:
        try:
            async for campaign in self._campaigns.follow(campaign_id):
                # While it publishes, it may have looked for decisions just before this one, and be about to wait.
                if (campaign.state, campaign.checkpoint.stage) != (pb.CAMPAIGN_STATE_RUNNING, pb.STAGE_PUBLISH):
                    break
            waiting = campaign.state == pb.CAMPAIGN_STATE_WAITING_FOR_REVIEW
            if waiting and not reviews.outcomes(await self._counts(campaign))["hold"]["open"]:
                await self._resume(campaign)
        except NotFoundError:
            return  # It was deleted, and a flag outlived it.
        except Exception as error:
            _log.warning("campaign %s waits for the next sweep: %s", campaign_id, as_ours(error) or repr(error))

    async def _is_abandoned(self, campaign_id: str) -> bool:
        try:
            return (await self._campaigns.get(campaign_id)).state in ABANDONED
        except NotFoundError:
            return True

    async def _resume(self, seen: Campaign) -> None:
        if self._closed:
            return
        await self._start(await self._campaigns.update(seen.campaign_id, partial(lifecycle.reviewed, run=seen.run)))

    async def _counts(self, campaign: Campaign) -> Sequence[ReviewCount]:
        return (await self._peers.review.CountReviews(CountReviewsRequest(campaign_id=campaign.campaign_id))).counts


def _reminded(run: int, tier: int, campaign: Campaign) -> None:
    if campaign.run == run:
        campaign.reminded_days = tier
