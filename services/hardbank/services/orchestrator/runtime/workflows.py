"""Campaigns as DBOS workflows: one workflow for each run of a campaign, and one step for each stage.

A paused campaign has no workflow, so it costs nothing while it waits, and any later version can resume it.
"""

import asyncio
import contextvars
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID

from hardbank.services.orchestrator.campaign.lifecycle import label
from hardbank.services.orchestrator.runtime import takeover, workflow_ids
from hardbank.services.orchestrator.runtime.shard_queue import QUEUE, ShardQueue
from hardbank.services.orchestrator.runtime.stepper import Stepper
from hardbank.services.orchestrator.runtime.timers import Jobs, Timers
from hardbank.services.webhooks.sender import Sender
from hardbank.services.webhooks.workflows import DeliveryWorkflows
from hardbank.shared.database.storage import Storage
from hardbank.v1.campaign_pb2 import Campaign

# By default DBOS hashes the source, and after an upgrade it would never recover a running campaign.
_APPLICATION_VERSION = "1"
_LAST_WRITE_SECONDS = 2
_CONNECTIONS = 5
_NAP_SECONDS = 0.05  # Of a DBOS thread that every exit waits for. It is a second by default.
_FORGET_AT_ONCE = 500


@dataclass(frozen=True)
class Replica:
    """This process, among those that share a database. A command has no `shards`, and does only its own work."""

    replica_id: str
    alive: Callable[[], Awaitable[set[str]]]
    shards: Callable[[], ShardQueue] | None


class Workflows:
    """DBOS is one for the process. Create this inside the running loop, so that workflows run in it."""

    def __init__(self, storage: Storage, replica: Replica | None, stepper: Stepper, sender: Sender, jobs: Jobs) -> None:
        self.running: dict[asyncio.Task[Any], tuple[str, int]] = {}  # With each one's campaign and run.
        self._reclaimer = replica and takeover.Reclaimer(replica.replica_id, replica.alive, self._ids)
        DBOS(config=_config(storage, replica))

        @DBOS.workflow(name=workflow_ids.CAMPAIGN, max_recovery_attempts=None)
        async def campaign(campaign_id: str, run: int, step: str) -> None:
            if task := asyncio.current_task():
                task.set_name(DBOS.workflow_id)
                self.running[task] = (campaign_id, run)
                task.add_done_callback(self.running.pop)
            try:
                while step:
                    step = await DBOS.run_step_async({"name": step}, stepper.step, campaign_id, run, step)
            except Exception as error:
                await stepper.crashed(campaign_id, run, error)

        self._workflow = campaign
        self.deliveries = DeliveryWorkflows(sender)
        self.timers = Timers(jobs)
        self.shards = replica.shards() if replica and replica.shards else None
        if replica:
            stepper.await_turn = takeover.await_earlier_work
            DBOS.listen_queues([QUEUE] if self.shards else [])
        if self.shards:
            stepper.judge = self.shards.judge
        DBOS.launch()

    async def start(self, campaign: Campaign) -> None:
        """Starts the campaign's current run, unless DBOS already has it."""
        # The workflow outlives the RPC that asked for it, and must not inherit its trace or its cancellation.
        await asyncio.shield(asyncio.create_task(self._start(campaign), context=contextvars.Context()))

    async def are_active(self, campaigns: Sequence[Campaign]) -> list[bool | None]:
        """For each campaign's current run. None where it has no workflow yet."""
        if not (ids := [workflow_ids.of_run(each.campaign_id, each.run) for each in campaigns]):
            return []
        found = await DBOS.list_workflows_async(workflow_ids=ids, load_input=False, load_output=False)
        active = {each.workflow_id: each.status in workflow_ids.ACTIVE for each in found}
        return [active.get(workflow_id) for workflow_id in ids]

    async def forget_runs(self) -> None:
        while found := await DBOS.list_workflows_async(
            name=[workflow_ids.CAMPAIGN, workflow_ids.SHARD], limit=_FORGET_AT_ONCE, load_input=False, load_output=False
        ):
            await DBOS.delete_workflows_async([each.workflow_id for each in found])

    async def reclaim(self) -> None:
        if self._reclaimer:
            await self._reclaimer.reclaim()

    async def wait(self, seconds: float) -> None:
        """For the runs and shards that are in this process."""
        if tasks := self._tasks():
            await asyncio.wait(tasks, timeout=seconds)

    async def close(self) -> None:
        """Lets workflows that have taken their last step record that, and cuts off any others."""
        await self.timers.close()
        await self.wait(_LAST_WRITE_SECONDS)
        for task in (unfinished := self._tasks()):
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self.deliveries.close()
        DBOS.destroy(destroy_registry=True)

    def _tasks(self) -> list[asyncio.Task[Any]]:
        return [*self.running, *(self.shards.working if self.shards else ())]

    def _ids(self) -> set[str]:
        return {task.get_name() for task in self._tasks()}

    async def _start(self, campaign: Campaign) -> None:
        workflow_id = workflow_ids.of_run(campaign.campaign_id, campaign.run)
        if await DBOS.get_workflow_status_async(workflow_id) is None:
            with SetWorkflowID(workflow_id):
                step = label(campaign, campaign.run)
                await DBOS.start_workflow_async(self._workflow, campaign.campaign_id, campaign.run, step)


def _config(storage: Storage, replica: Replica | None) -> DBOSConfig:
    config: DBOSConfig = {
        "name": "hardbank",
        "application_version": _APPLICATION_VERSION,
        "serializer": DBOSPortableJSONSerializer(),
        "log_level": "CRITICAL",  # Its failures reach us as exceptions, and are told in better words.
    }
    if storage.url and replica:
        from hardbank.shared.database import postgres

        url = postgres.parse(storage.url).render_as_string(hide_password=False)
        return config | {
            "system_database_url": url,
            "executor_id": replica.replica_id,
            "sys_db_pool_size": _CONNECTIONS,
        }
    path = storage.home / "workflows.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    return config | {
        "system_database_url": f"sqlite:///{path}",
        "notification_listener_polling_interval_sec": _NAP_SECONDS,
    }
