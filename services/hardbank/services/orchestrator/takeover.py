"""What becomes of the workflows of a replica that has died. DBOS leaves that to us."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from dbos import DBOS

from hardbank.services.orchestrator import workflow_ids

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.25


async def reclaim(alive: Callable[[], Awaitable[set[str]]]) -> None:
    """A run or a shard is closed, so that its campaign goes on in a new run. Any other workflow moves to a live one.

    A new run shuts out the old one, should its replica turn out to have only been stalled.
    """
    pending = await DBOS.list_workflows_async(status="PENDING", load_input=False, load_output=False)
    living = await alive()  # Read second, since a replica has its lease before it has any workflow.
    orphans = [each for each in pending if each.executor_id not in living]
    if closed := [each.workflow_id for each in orphans if each.name in (workflow_ids.CAMPAIGN, workflow_ids.SHARD)]:
        await DBOS.cancel_workflows_async(closed)
    if dead := sorted({each.executor_id or "" for each in orphans}):
        _log.warning("taking over from %s", ", ".join(dead))
        await DBOS.recover_workflows_async(dead)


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
