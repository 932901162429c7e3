"""Campaigns as DBOS workflows: one workflow for each run of a campaign, and one step for each stage.

A paused campaign has no workflow, so it costs nothing while it waits, and any later version can resume it.
"""

import asyncio
import contextvars
import sqlite3
from contextlib import closing
from pathlib import Path

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID

from hardbank.services.orchestrator.stepper import Stepper, label
from hardbank.services.orchestrator.timers import Jobs, Timers
from hardbank.services.orchestrator.webhooks.sender import Sender
from hardbank.services.orchestrator.webhooks.workflows import DeliveryWorkflows
from hardbank.v1.campaign_pb2 import Campaign

# By default DBOS hashes the source, and after an upgrade it would never recover a running campaign.
_APPLICATION_VERSION = "1"
_LAST_WRITE_SECONDS = 2


class Workflows:
    """DBOS is one for the process. Create this inside the running loop, so that workflows run in it."""

    def __init__(self, home: Path, stepper: Stepper, sender: Sender, jobs: Jobs) -> None:
        self._running: set[asyncio.Task[object]] = set()
        path = home / "workflows.db"
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
        DBOS(
            config={
                "name": "hardbank",
                "system_database_url": f"sqlite:///{path}",
                "application_version": _APPLICATION_VERSION,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
            }
        )

        @DBOS.workflow(name="campaign", max_recovery_attempts=None)
        async def campaign(campaign_id: str, run: int, step: str) -> None:
            if task := asyncio.current_task():
                self._running.add(task)
                task.add_done_callback(self._running.discard)
            while step:
                step = await DBOS.run_step_async({"name": step}, stepper.step, campaign_id, run, step)

        self._workflow = campaign
        self.deliveries = DeliveryWorkflows(sender)
        self.timers = Timers(jobs)
        DBOS.launch()

    async def start(self, campaign: Campaign) -> None:
        """Starts the campaign's current run, unless DBOS already has it."""
        # The workflow outlives the RPC that asked for it, and must not inherit its trace or its cancellation.
        await asyncio.shield(asyncio.create_task(self._start(campaign), context=contextvars.Context()))

    async def has_ended(self, campaign: Campaign) -> bool:
        status = await DBOS.get_workflow_status_async(_workflow_id(campaign))
        return status is not None and status.status not in ("PENDING", "ENQUEUED")

    async def close(self) -> None:
        """Lets workflows that have taken their last step record that, and cuts off any others."""
        await self.timers.close()
        if self._running:
            _, unfinished = await asyncio.wait(self._running, timeout=_LAST_WRITE_SECONDS)
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)
        await self.deliveries.close()
        DBOS.destroy(destroy_registry=True)

    async def _start(self, campaign: Campaign) -> None:
        if await DBOS.get_workflow_status_async(_workflow_id(campaign)) is None:
            with SetWorkflowID(_workflow_id(campaign)):
                step = label(campaign, campaign.run)
                await DBOS.start_workflow_async(self._workflow, campaign.campaign_id, campaign.run, step)


def _workflow_id(campaign: Campaign) -> str:
    return f"{campaign.campaign_id}/{campaign.run}"
