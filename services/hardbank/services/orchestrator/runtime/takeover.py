"""What becomes of the workflows of a replica that has died or has lost them. DBOS leaves that to us."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from dbos import DBOS

from hardbank.services.orchestrator.runtime import workflow_ids

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.25
_LOOKS_TO_BE_LOST = 3


class Reclaimer:
    def __init__(self, replica_id: str, alive: Callable[[], Awaitable[set[str]]], here: Callable[[], set[str]]) -> None:
        """`here` gives the ids of the runs and shards that this process is working on."""
        self._replica_id = replica_id
        self._alive = alive
        self._here = here
        self._missed: dict[str, int] = {}

    async def reclaim(self) -> None:
        """A run or a shard is closed, so that its campaign goes on. Any other workflow moves to a live replica.

        A new run shuts out the old one, should its replica turn out to have only been stalled.
        """
        pending = await DBOS.list_workflows_async(status="PENDING", load_input=False, load_output=False)
        living = await self._alive()  # Read second, since a replica has its lease before it has any workflow.
        work = [each for each in pending if each.name in (workflow_ids.CAMPAIGN, workflow_ids.SHARD)]
        lost = self._lost({each.workflow_id for each in work if each.executor_id == self._replica_id})
        if closed := [each.workflow_id for each in work if each.executor_id not in living or each.workflow_id in lost]:
            await DBOS.cancel_workflows_async(closed)
        if dead := sorted({each.executor_id or "" for each in pending} - living):
            _log.warning("taking over from %s", ", ".join(dead))
            await DBOS.recover_workflows_async(dead)

    def _lost(self, ours: set[str]) -> set[str]:
        """If a connection breaks just as DBOS takes a shard off the queue, the shard is ours but never starts."""
        self._missed = {workflow_id: self._missed.get(workflow_id, 0) + 1 for workflow_id in ours - self._here()}
        return {workflow_id for workflow_id, looks in self._missed.items() if looks >= _LOOKS_TO_BE_LOST}


async def await_earlier_work(campaign_id: str, run: int) -> None:
    """Earlier runs and shards may still be draining elsewhere, and their calls in flight must not be made again."""
    while True:
        found = await DBOS.list_workflows_async(
            workflow_id_prefix=f"{campaign_id}/", load_input=False, load_output=False
        )
        own = workflow_ids.of_run(campaign_id, run)
        earlier = [each for each in found if each.workflow_id != own and workflow_ids.run_in(each.workflow_id) <= run]
        if not any(each.status == "PENDING" for each in earlier):
            break
        await asyncio.sleep(_POLL_SECONDS)
    if shards := [each.workflow_id for each in earlier if each.name == workflow_ids.SHARD]:
        await DBOS.delete_workflows_async(shards)
