"""Sees that no campaign at work is left without a workflow, whatever has died or failed."""

import itertools
from collections.abc import Container
from functools import partial
from typing import TYPE_CHECKING

from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.runtime.workflow_ids import RESTARTED
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared import names
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.durable.takeover import Reclaimer, Watch
from hardbank.shared.rpc.health import problem_of
from hardbank.shared.wiring import Host
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

if TYPE_CHECKING:
    from hardbank.services.orchestrator.runtime.workflows import Workflows

_ROUNDS_A_PROBE = 5
_PROBES_AFTER_OUTAGE = 6  # A campaign may store its pause only after the services are back.

Run = tuple[str, int]


class Supervisor:
    """Every replica has one. What they do is safe to do twice, so there is no leader."""

    def __init__(self, host: Host, campaigns: Campaigns, workflows: "Workflows", own: Container[str] = ()) -> None:
        """A command watches only its `own` campaigns. A server watches all, and resumes those an outage paused."""
        self._host = host
        self._campaigns = campaigns
        self._workflows = workflows
        self._own = own
        self._unstarted: set[Run] = set()
        self._after_outage = _PROBES_AFTER_OUTAGE  # A server that starts has been out itself.
        self._rounds = itertools.cycle(range(_ROUNDS_A_PROBE))
        checks = [Reclaimer(host.engine, campaigns.alive, RESTARTED).reclaim] if host.engine.is_shared else []
        self.close = Watch(*checks, self._restart_stranded, self._probe).close

    async def _probe(self) -> None:
        if self._host.long_lived and next(self._rounds) == 0:
            self._campaigns.after_write()  # A replica may have died between storing a delivery and starting it.
            await self._resume_after_outage()

    async def _restart_stranded(self) -> None:
        found = await self._campaigns.in_states(*AT_WORK)
        at_work = [campaign for campaign in found if self._host.long_lived or campaign.campaign_id in self._own]
        seen, self._unstarted = self._unstarted, set()
        for campaign, active in zip(at_work, await self._workflows.are_active(at_work), strict=True):
            run = (campaign.campaign_id, campaign.run)
            if error := self._campaigns.unstored.get(run):
                await self._start(await self._campaigns.update_run(*run, partial(lifecycle.crashed, error=error)))
            elif active is None and run not in seen:  # Whoever stored this run is given a moment to start it.
                self._unstarted.add(run)
            elif active is None:
                await self._workflows.start(campaign)
            elif not active:
                await self._start(await self._campaigns.update_run(*run, lifecycle.take_over))

    async def _resume_after_outage(self) -> None:
        """Only once they are back, so that a cause which no probe shows does not pause and resume it for ever."""
        if await problem_of([probe for service in names.SERVICES for probe in self._host.probes[service]]):
            self._after_outage = _PROBES_AFTER_OUTAGE
        elif self._after_outage:
            for campaign in await self._campaigns.in_states(pb.CAMPAIGN_STATE_PAUSED):
                if campaign.pause_cause == pb.PAUSE_CAUSE_UNAVAILABLE:
                    resume = partial(lifecycle.auto_resume, cause=pb.PAUSE_CAUSE_UNAVAILABLE)
                    await self._start(await self._campaigns.update(campaign.campaign_id, resume))
            self._after_outage -= 1

    async def _start(self, campaign: Campaign) -> None:
        if campaign.state in AT_WORK:
            await self._workflows.start(campaign)
