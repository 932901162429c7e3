"""Keeps campaigns running: starts their workflows, and pauses or resumes them as processes start, stop or die."""

import asyncio
import itertools
from collections.abc import Container
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import sqlalchemy as sa

from hardbank.services.orchestrator.campaign import lifecycle, log
from hardbank.services.orchestrator.runtime import workflow_ids
from hardbank.services.orchestrator.runtime.stepper import Stepper
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared import names
from hardbank.shared.database import failures
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.durable.engine import forget
from hardbank.shared.durable.takeover import Reclaimer, Watch
from hardbank.shared.errors import DiskFullError, HardbankError
from hardbank.shared.rpc.health import problem_of
from hardbank.shared.wiring import DRAIN_SECONDS, Host
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

if TYPE_CHECKING:
    from hardbank.services.orchestrator.runtime.workflows import Workflows

_LAST_WRITE_SECONDS = 2
_ROUNDS_A_PROBE = 5
_PROBES_AFTER_OUTAGE = 6  # A campaign may store its pause only after the services are back.
Run = tuple[str, int]


class Runner:
    def __init__(self, host: Host, campaigns: Campaigns, stepper: Stepper) -> None:
        self._host = host
        self._engine = host.engine
        self._campaigns = campaigns
        self._stepper = stepper
        self._hands_over = self._engine.is_shared and host.long_lived
        self._leaving = False
        self._only_reads: DiskFullError | None = None
        self._asked_for: set[str] = set()
        self._launched = host.engine.define(self._define)
        self._supervisor: Supervisor | None = None
        host.engine.before_close.append(self._let_runs_end)

    async def preload(self) -> None:
        """Imports DBOS in a thread, since that takes as long as a call to a model."""
        if not self._engine.is_launched:
            await asyncio.to_thread(import_module, "dbos")

    def prepare(self) -> None:
        """Call before storing a new run. If it were slow to start, a server would take it for stranded."""
        if self._only_reads:
            raise self._only_reads
        if self._engine.is_shared:
            self._launched()

    async def ensure_running(self, campaign: Campaign) -> None:
        if campaign.state not in AT_WORK or (self._leaving and self._hands_over):
            return
        try:
            workflows = self._launched()
            await workflows.start(campaign)
        except sa.exc.DBAPIError as error:
            raise failures.as_ours(error, "of workflows") from error
        if not self._host.long_lived:
            self._asked_for.add(campaign.campaign_id)
            if self._engine.is_shared and not self._supervisor:
                self._supervisor = Supervisor(self._host, self._campaigns, workflows, self._asked_for)

    async def pause_abandoned(self) -> None:
        """Pauses what the last process left at work and this one will not run, unless a live replica can take it.

        A command pauses it all, because listing campaigns or starting another must never spend money on this one.
        """
        if self._engine.is_shared and (
            self._host.long_lived or await self._campaigns.alive() - {self._engine.replica_id}
        ):
            return
        try:
            for campaign in await self._campaigns.in_states(*AT_WORK):
                if not (self._host.long_lived and campaign.state == pb.CAMPAIGN_STATE_RUNNING):
                    await self._campaigns.update(campaign.campaign_id, lifecycle.abandon)
        except DiskFullError as error:
            if self._host.long_lived:
                raise
            self._only_reads = error  # Launching DBOS would go on with what could not be paused.

    async def recover(self) -> None:
        """A server goes on with what was interrupted. On SQLite, DBOS itself recovers the workflows under way."""
        workflows = self._launched()
        if workflows.shards:
            await workflows.shards.open()
        for campaign in await self._campaigns.in_states(pb.CAMPAIGN_STATE_RUNNING, pb.CAMPAIGN_STATE_PAUSED):
            if campaign.pause_cause == pb.PAUSE_CAUSE_INTERRUPTED:
                auto_resume = partial(lifecycle.auto_resume, cause=pb.PAUSE_CAUSE_INTERRUPTED)
                await self.ensure_running(await self._campaigns.update(campaign.campaign_id, auto_resume))
            elif campaign.state == pb.CAMPAIGN_STATE_RUNNING and not self._engine.is_shared:
                log.resumed(campaign)
        self._supervisor = Supervisor(self._host, self._campaigns, workflows)

    async def drain(self) -> None:
        """Lets the calls in flight finish, for a while. What is cut off is asked again later.

        A replica leaves its campaigns running, for another to take up. Any other process pauses them.
        """
        self._leaving = True
        if self._supervisor:
            await self._supervisor.close()
        if not self._engine.is_launched:
            return
        workflows = self._launched()
        if workflows.shards:
            workflows.shards.leave()
        event = lifecycle.hand_over if self._hands_over else lifecycle.interrupt
        with suppress(HardbankError):  # Then the next process finds them at work.
            for campaign_id, run in list(workflows.running.values()):
                await self._campaigns.update_run(campaign_id, run, event)
        await workflows.wait(DRAIN_SECONDS)

    async def forget_runs(self) -> None:
        """For a restore, while no campaign is at work. A run whose workflow has ended would never start again."""
        self._launched()
        await forget(workflow_ids.RESTARTED)

    async def _let_runs_end(self) -> None:
        """Lets workflows that have taken their last step record that."""
        if self._engine.is_launched:
            await self._launched().wait(_LAST_WRITE_SECONDS)

    def _define(self) -> "Workflows":
        """A command that only reads never gets here, and so never loads DBOS."""
        from hardbank.services.orchestrator.runtime.shard_queue import ShardQueue
        from hardbank.services.orchestrator.runtime.workflows import Workflows

        shards = None
        if self._hands_over:
            config = self._host.config
            shards = ShardQueue(
                self._engine, self._campaigns, self._host.peers, config.lease_seconds, config.pause_seconds
            )
        return Workflows(self._engine, self._stepper, shards)


class Supervisor:
    """Sees that no campaign at work is left without a workflow, whatever has died or failed.

    Every replica has one. What they do is safe to do twice, so there is no leader.
    """

    def __init__(self, host: Host, campaigns: Campaigns, workflows: "Workflows", own: Container[str] = ()) -> None:
        """A command watches only its `own` campaigns. A server watches all, and resumes those an outage paused."""
        self._host = host
        self._campaigns = campaigns
        self._workflows = workflows
        self._own = own
        self._unstarted: set[Run] = set()
        self._after_outage = _PROBES_AFTER_OUTAGE  # A server that starts has been out itself.
        self._rounds = itertools.cycle(range(_ROUNDS_A_PROBE))
        checks = (
            [Reclaimer(host.engine, campaigns.alive, workflow_ids.RESTARTED).reclaim] if host.engine.is_shared else []
        )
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
