"""Keeps the running campaigns and their workflows in step across start-up and shutdown."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardbank.services.orchestrator import changes, lifecycle, store
from hardbank.services.orchestrator.stepper import Stepper
from hardbank.services.orchestrator.store import Campaigns
from hardbank.services.orchestrator.webhooks.sender import Sender
from hardbank.shared.campaigns import AT_WORK
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import CallLimits

if TYPE_CHECKING:
    from hardbank.services.orchestrator.timers import Jobs
    from hardbank.services.orchestrator.webhooks.workflows import DeliveryWorkflows
    from hardbank.services.orchestrator.workflows import Workflows

_DRAIN_SECONDS = 20


class Runner:
    def __init__(self, home: Path, campaigns: Campaigns, stepper: Stepper, sender: Sender) -> None:
        self.jobs: Jobs = {}  # A server sets these before it recovers.
        self._home = home
        self._campaigns = campaigns
        self._stepper = stepper
        self._sender = sender
        self._workflows: Workflows | None = None

    async def ensure_running(self, campaign: Campaign) -> None:
        if campaign.state == pb.CAMPAIGN_STATE_RUNNING:
            await self._launched().start(campaign)

    async def settle(self, *, keep_running: bool) -> None:
        """Puts right what the last process left at work.

        A command pauses it all, because listing campaigns or starting another must never spend money on this one.
        """
        for campaign in await self._in_states(*AT_WORK):
            running = campaign.state == pb.CAMPAIGN_STATE_RUNNING
            if not (keep_running and running):
                await self._campaigns.update(campaign.campaign_id, _abandoned)

    async def recover(self) -> None:
        """A server goes on with what was interrupted. DBOS itself recovers the workflows that were under way."""
        workflows = self._launched()
        for campaign in await self._in_states(pb.CAMPAIGN_STATE_RUNNING):
            if await workflows.has_ended(campaign):
                await self._campaigns.update(campaign.campaign_id, _abandoned)
            else:
                changes.resumed(campaign)
        for campaign in await self._in_states(pb.CAMPAIGN_STATE_RUNNING, pb.CAMPAIGN_STATE_PAUSED):
            if campaign.pause_cause == pb.PAUSE_CAUSE_INTERRUPTED:
                campaign = await self._campaigns.update(campaign.campaign_id, _go_on)
            await self.ensure_running(campaign)
        await workflows.timers.start()

    async def drain(self) -> None:
        """Lets the calls in flight finish, for a while. What is cut off is asked again later."""
        at_work = await self._in_states(*AT_WORK)
        for campaign in at_work:
            await self._campaigns.update(campaign.campaign_id, lifecycle.interrupt)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                for campaign in at_work:
                    async for latest in self._campaigns.follow(campaign.campaign_id):
                        if latest.state not in AT_WORK:
                            break

    def deliveries(self) -> "DeliveryWorkflows":
        return self._launched().deliveries

    async def close(self) -> None:
        if self._workflows:
            await self._workflows.close()

    def _launched(self) -> "Workflows":
        """A command that only reads never loads DBOS."""
        if self._workflows is None:
            from hardbank.services.orchestrator.workflows import Workflows

            self._workflows = Workflows(self._home, self._stepper, self._sender, self.jobs)
        return self._workflows

    async def _in_states(self, *states: int) -> list[Campaign]:
        return await self._campaigns.read(lambda db: store.in_states(db, states))


def _abandoned(campaign: Campaign) -> None:
    lifecycle.interrupt(campaign)
    lifecycle.stop_if_asked(campaign)


def _go_on(campaign: Campaign) -> None:
    if campaign.pause_cause == pb.PAUSE_CAUSE_INTERRUPTED:
        lifecycle.resume(campaign, CallLimits(), give_up=campaign.give_up)
