"""Campaigns as DBOS workflows: one workflow for each run of a campaign, and one step for each stage.

A paused campaign has no workflow, so it costs nothing while it waits, and any later version can resume it.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from dbos import DBOS

from hardbank.services.orchestrator.campaign.lifecycle import label
from hardbank.services.orchestrator.runtime import workflow_ids
from hardbank.services.orchestrator.runtime.shard_queue import QUEUE, ShardQueue
from hardbank.services.orchestrator.runtime.stepper import Stepper
from hardbank.shared.durable.engine import ACTIVE, Engine, find_workflows, start_workflow
from hardbank.v1.campaign_pb2 import Campaign

_POLL_SECONDS = 0.25


class Workflows:
    """Create this before DBOS launches. Without `shards`, a campaign judges its shards in its own process."""

    def __init__(self, engine: Engine, stepper: Stepper, shards: ShardQueue | None) -> None:
        self.running: dict[asyncio.Task[Any], tuple[str, int]] = {}  # With each one's campaign and run.
        self.shards = shards

        @DBOS.workflow(name=workflow_ids.CAMPAIGN, max_recovery_attempts=None)
        async def campaign(campaign_id: str, run: int, step: str) -> None:
            if task := asyncio.current_task():
                engine.track(DBOS.workflow_id)
                self.running[task] = (campaign_id, run)
                task.add_done_callback(self.running.pop)
            try:
                while step:
                    step = await DBOS.run_step_async({"name": step}, stepper.step, campaign_id, run, step)
            except Exception as error:
                await stepper.crashed(campaign_id, run, error)

        self._workflow = campaign
        if engine.is_shared:
            stepper.await_turn = _await_earlier_work
        if shards:
            stepper.judge = shards.judge
            engine.queues.append(QUEUE)

    async def start(self, campaign: Campaign) -> None:
        """Starts the campaign's current run, unless DBOS already has it."""
        workflow_id = workflow_ids.of_run(campaign.campaign_id, run := campaign.run)
        if await DBOS.get_workflow_status_async(workflow_id) is None:
            await start_workflow(workflow_id, self._workflow, campaign.campaign_id, run, label(campaign, run))

    async def are_active(self, campaigns: Sequence[Campaign]) -> list[bool | None]:
        """For each campaign's current run. None where it has no workflow yet."""
        if not (ids := [workflow_ids.of_run(each.campaign_id, each.run) for each in campaigns]):
            return []
        active = {each.workflow_id: each.status in ACTIVE for each in await find_workflows(workflow_ids=ids)}
        return [active.get(workflow_id) for workflow_id in ids]

    async def wait(self, seconds: float) -> None:
        """Waits for the runs and shards that are in this process."""
        if tasks := [*self.running, *(self.shards.working if self.shards else ())]:
            await asyncio.wait(tasks, timeout=seconds)


async def _await_earlier_work(campaign_id: str, run: int) -> None:
    """Earlier runs and shards may still be draining elsewhere, and their calls in flight must not be made again."""
    while True:
        found = await find_workflows(workflow_id_prefix=f"{campaign_id}/")
        own = workflow_ids.of_run(campaign_id, run)
        earlier = [each for each in found if each.workflow_id != own and workflow_ids.run_in(each.workflow_id) <= run]
        if not any(each.status == "PENDING" for each in earlier):
            break
        await asyncio.sleep(_POLL_SECONDS)
    if shards := [each.workflow_id for each in earlier if each.name == workflow_ids.SHARD]:
        await DBOS.delete_workflows_async(shards)
