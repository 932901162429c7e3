"""Starts campaigns' workflows, and pauses or resumes campaigns as the process starts and stops."""

import asyncio
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import sqlalchemy as sa

from hardbank.services.orchestrator.campaign import lifecycle, log
from hardbank.services.orchestrator.runtime import workflow_ids
from hardbank.services.orchestrator.runtime.stepper import Stepper
from hardbank.services.orchestrator.runtime.supervisor import Supervisor
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared.database import failures
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.durable.engine import forget
from hardbank.shared.errors import HardbankError
from hardbank.shared.wiring import DRAIN_SECONDS, Host
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

if TYPE_CHECKING:
    from hardbank.services.orchestrator.runtime.workflows import Workflows

_LAST_WRITE_SECONDS = 2


class Runner:
    def __init__(self, host: Host, campaigns: Campaigns, stepper: Stepper) -> None:
        self._host = host
        self._engine = host.engine
        self._campaigns = campaigns
        self._stepper = stepper
        self._hands_over = self._engine.is_shared and host.long_lived
        self._leaving = False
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
        for campaign in await self._campaigns.in_states(*AT_WORK):
            if not (self._host.long_lived and campaign.state == pb.CAMPAIGN_STATE_RUNNING):
                await self._campaigns.update(campaign.campaign_id, lifecycle.abandon)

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
            shards = ShardQueue(self._engine, self._campaigns, self._host.peers, self._host.config.lease_seconds)
        return Workflows(self._engine, self._stepper, shards)
