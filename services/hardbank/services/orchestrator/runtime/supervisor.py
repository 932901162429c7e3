"""Sees that no campaign at work is left without a workflow, whatever has died or failed."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.rpc.health import Probe, problem_of
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

if TYPE_CHECKING:
    from hardbank.services.orchestrator.runtime.workflows import Workflows

_log = logging.getLogger(__name__)

_ROUND_SECONDS = 1
_ROUNDS_A_PROBE = 5
_PROBES_AFTER_OUTAGE = 6  # A campaign may store its pause only after the services are back.

Run = tuple[str, int]


class Supervisor:
    """Every replica has one. What they do is safe to do twice, so there is no leader."""

    def __init__(
        self, campaigns: Campaigns, workflows: "Workflows", ours: Callable[[Campaign], bool], services: Sequence[Probe]
    ) -> None:
        """It looks after the campaigns that are `ours`. Given `services`, it resumes those that an outage paused."""
        self._campaigns = campaigns
        self._workflows = workflows
        self._ours = ours
        self._services = services
        self._unstarted: set[Run] = set()
        self._after_outage = _PROBES_AFTER_OUTAGE  # A server that starts has been out itself.
        self._task = asyncio.create_task(self._keep_watch(), context=contextvars.Context())

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_watch(self) -> None:
        rounds = 0
        while True:
            await _tried(self._workflows.reclaim)
            await _tried(self._restart_stranded)
            if self._services and rounds % _ROUNDS_A_PROBE == 0:
                await _tried(self._resume_after_outage)
                self._campaigns.after_write()  # A replica may have died between storing a delivery and starting it.
            rounds += 1
            await asyncio.sleep(_ROUND_SECONDS)

    async def _restart_stranded(self) -> None:
        at_work = [campaign for campaign in await self._in_states(*AT_WORK) if self._ours(campaign)]
        seen, self._unstarted = self._unstarted, set()
        for campaign, active in zip(at_work, await self._workflows.are_active(at_work), strict=True):
            run = (campaign.campaign_id, campaign.run)
            if error := self._campaigns.unstored.get(run):
                await self._go_on(
                    campaign, partial(lifecycle.if_current_run, campaign.run, partial(lifecycle.crashed, error=error))
                )
            elif active is None and run not in seen:  # Whoever stored this run is given a moment to start it.
                self._unstarted.add(run)
            elif active is None:
                await self._workflows.start(campaign)
            elif not active:
                await self._go_on(campaign, partial(lifecycle.if_current_run, campaign.run, lifecycle.take_over))

    async def _resume_after_outage(self) -> None:
        """Only once they are back, so that a cause which no probe shows does not pause and resume it for ever."""
        if await problem_of(self._services):
            self._after_outage = _PROBES_AFTER_OUTAGE
        elif self._after_outage:
            for campaign in await self._in_states(pb.CAMPAIGN_STATE_PAUSED):
                if campaign.pause_cause == pb.PAUSE_CAUSE_UNAVAILABLE:
                    await self._go_on(campaign, partial(lifecycle.auto_resume, cause=pb.PAUSE_CAUSE_UNAVAILABLE))
            self._after_outage -= 1

    async def _go_on(self, campaign: Campaign, event: store.Event) -> None:
        if (latest := await self._campaigns.update(campaign.campaign_id, event)).state in AT_WORK:
            await self._workflows.start(latest)

    async def _in_states(self, *states: int) -> list[Campaign]:
        return await self._campaigns.read(lambda db: store.in_states(db, states))


async def _tried(job: Callable[[], Awaitable[None]]) -> None:
    try:
        await job()
    except Exception as error:
        _log.info("the supervisor will try again: %s", as_ours(error) or repr(error))
