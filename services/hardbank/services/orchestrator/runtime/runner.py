"""Keeps the running campaigns and their workflows in step across start-up and shutdown."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import sqlalchemy as sa

from hardbank.services.orchestrator import store
from hardbank.services.orchestrator.campaign import lifecycle, log
from hardbank.services.orchestrator.runtime.stepper import Stepper
from hardbank.services.orchestrator.runtime.supervisor import Supervisor
from hardbank.services.orchestrator.store import Campaigns
from hardbank.services.webhooks.sender import Sender
from hardbank.shared import names
from hardbank.shared.database import failures, replicas
from hardbank.shared.database.engine import Database
from hardbank.shared.domain.campaigns import AT_WORK
from hardbank.shared.errors import HardbankError
from hardbank.shared.wiring import DRAIN_SECONDS, Host
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign

if TYPE_CHECKING:
    from hardbank.services.orchestrator.runtime.timers import Jobs
    from hardbank.services.orchestrator.runtime.workflows import Workflows
    from hardbank.services.webhooks.workflows import DeliveryWorkflows


class Runner:
    def __init__(self, host: Host, campaigns: Campaigns, stepper: Stepper, sender: Sender) -> None:
        self.jobs: Jobs = {}  # A server sets these before it recovers.
        self._host = host
        self._campaigns = campaigns
        self._stepper = stepper
        self._sender = sender
        self._replica_id = replicas.new_replica_id() if host.storage.url else None
        self._hands_over = bool(self._replica_id and host.long_lived)
        self._leaving = False
        self._asked_for: set[str] = set()
        self._workflows: Workflows | None = None
        self._supervisor: Supervisor | None = None

    @asynccontextmanager
    async def opened(self, database: Database) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self._replica_id:
                seconds = self._host.config.lease_seconds
                await stack.enter_async_context(
                    replicas.present(database, store.replica_leases, self._replica_id, seconds)
                )
            stack.push_async_callback(self._close)
            yield

    async def preload(self) -> None:
        """Importing DBOS takes as long as a call to a model."""
        if self._workflows is None:
            await asyncio.to_thread(import_module, "dbos")

    def prepare(self) -> None:
        """Call before storing a new run. If it were slow to start, a server would take it for stranded."""
        if self._replica_id:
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
            if self._replica_id and not self._supervisor:
                self._supervisor = Supervisor(self._campaigns, workflows, self._was_asked_for, ())

    async def settle(self) -> None:
        """Puts right what the last process left at work, unless another is there to do so.

        A command pauses it all, because listing campaigns or starting another must never spend money on this one.
        """
        if self._replica_id and (self._host.long_lived or await self._alive() - {self._replica_id}):
            return
        for campaign in await self._in_states(*AT_WORK):
            if not (self._host.long_lived and campaign.state == pb.CAMPAIGN_STATE_RUNNING):
                await self._campaigns.update(campaign.campaign_id, lifecycle.abandon)

    async def recover(self) -> None:
        """A server goes on with what was interrupted. On SQLite, DBOS itself recovers the workflows under way."""
        workflows = self._launched()
        if workflows.shards:
            await workflows.shards.open()
        for campaign in await self._in_states(pb.CAMPAIGN_STATE_RUNNING, pb.CAMPAIGN_STATE_PAUSED):
            if campaign.pause_cause == pb.PAUSE_CAUSE_INTERRUPTED:
                auto_resume = partial(lifecycle.auto_resume, cause=pb.PAUSE_CAUSE_INTERRUPTED)
                await self.ensure_running(await self._campaigns.update(campaign.campaign_id, auto_resume))
            elif campaign.state == pb.CAMPAIGN_STATE_RUNNING and not self._replica_id:
                log.resumed(campaign)
        await workflows.timers.start()
        services = [probe for service in names.SERVICES for probe in self._host.probes[service]]
        self._supervisor = Supervisor(self._campaigns, workflows, lambda _: True, services)

    async def drain(self) -> None:
        """Lets the calls in flight finish, for a while. What is cut off is asked again later.

        A replica leaves its campaigns running, for another to take up. Any other process pauses them.
        """
        self._leaving = True
        if self._supervisor:
            await self._supervisor.close()
        if not (workflows := self._workflows):
            return
        if workflows.shards:
            workflows.shards.leave()
        event = lifecycle.hand_over if self._hands_over else lifecycle.interrupt
        with suppress(HardbankError):  # Then the next process finds them at work.
            for campaign_id, run in list(workflows.running.values()):
                await self._campaigns.update(campaign_id, partial(lifecycle.if_current_run, run, event))
        await workflows.wait(DRAIN_SECONDS)

    async def forget_runs(self) -> None:
        """For a restore, while no campaign is at work. A run whose workflow has ended would never start again."""
        await self._launched().forget_runs()

    def deliveries(self) -> "DeliveryWorkflows":
        return self._launched().deliveries

    async def _close(self) -> None:
        if self._workflows:
            await self._workflows.close()

    def _launched(self) -> "Workflows":
        """A command that only reads never loads DBOS."""
        if self._workflows is None:
            from hardbank.services.orchestrator.runtime.shard_queue import ShardQueue
            from hardbank.services.orchestrator.runtime.workflows import Replica, Workflows

            queue = partial(ShardQueue, self._campaigns, self._host.peers, self._host.config.lease_seconds)
            shards = queue if self._hands_over else None
            replica = Replica(self._replica_id, self._alive, shards) if self._replica_id else None
            self._workflows = Workflows(self._host.storage, replica, self._stepper, self._sender, self.jobs)
        return self._workflows

    def _was_asked_for(self, campaign: Campaign) -> bool:
        return campaign.campaign_id in self._asked_for

    async def _alive(self) -> set[str]:
        return await self._campaigns.read(lambda db: replicas.alive(db, store.replica_leases))

    async def _in_states(self, *states: int) -> list[Campaign]:
        return await self._campaigns.read(lambda db: store.in_states(db, states))
