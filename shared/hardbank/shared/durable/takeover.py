"""Finds the workflows of a replica that has died, which DBOS leaves pending for ever, and fences that replica out."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING

from hardbank.shared.durable.engine import APPLICATIONS, Engine, find_workflows
from hardbank.shared.rpc.status import as_ours

if TYPE_CHECKING:
    from dbos import WorkflowStatus

_log = logging.getLogger(__name__)
_ROUND_SECONDS = 1
_ROUNDS_TO_BE_LOST = 3

JOB = "job:"  # Starts the names of the workflows that jobs.py takes over.

Alive = Callable[[], Awaitable[set[str]]]  # Gives the ids of the replicas that hold a lease.


class Watch:
    """Runs each check once a second. A check that fails is left to the next round."""

    def __init__(self, *checks: Callable[[], Awaitable[None]]) -> None:
        self._task = asyncio.create_task(self._run(checks), context=contextvars.Context())

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, checks: Collection[Callable[[], Awaitable[None]]]) -> None:
        while True:
            for check in checks:
                try:
                    await check()
                except Exception as error:
                    _log.info("the supervisor will try again: %s", as_ours(error) or repr(error))
            await asyncio.sleep(_ROUND_SECONDS)


async def pending(alive: Alive, name: str | None = None) -> tuple[list["WorkflowStatus"], list["WorkflowStatus"]]:
    """The pending workflows of the living replicas, and those of the dead."""
    found = await find_workflows(name=name, status="PENDING", application_name=APPLICATIONS)
    living = await alive()  # Read second, since a replica has its lease before it has any workflow.
    return [w for w in found if w.executor_id in living], [w for w in found if w.executor_id not in living]


class Reclaimer:
    """Frees a dead replica's workflows. Those named in `restarted` are cancelled, and the rest move to a live replica.

    The owner of a cancelled one starts another, which shuts out the old one should its replica have only stalled.
    """

    def __init__(self, engine: Engine, alive: Alive, restarted: Collection[str]) -> None:
        self._engine = engine
        self._alive = alive
        self._restarted = restarted
        self._missed: dict[str, int] = {}

    async def reclaim(self) -> None:
        from dbos import DBOS

        held, abandoned = await pending(self._alive)
        for workflow in [*self._lost(held), *(each for each in abandoned if not each.name.startswith(JOB))]:
            _log.warning("taking over from %s: %s", workflow.executor_id, workflow.workflow_id)
            if workflow.name in self._restarted:
                await DBOS.cancel_workflow_async(workflow.workflow_id)
            else:
                await DBOS.resume_workflow_async(workflow.workflow_id, queue_name=workflow.queue_name)

    def _lost(self, held: list["WorkflowStatus"]) -> list["WorkflowStatus"]:
        """If a connection breaks just as DBOS takes a workflow off a queue, it is this replica's but never starts."""
        ours = [each for each in held if each.executor_id == self._engine.replica_id and each.name in self._restarted]
        idle = [each.workflow_id for each in ours if not self._engine.is_working_on(each.workflow_id)]
        self._missed = {workflow_id: self._missed.get(workflow_id, 0) + 1 for workflow_id in idle}
        return [each for each in ours if self._missed.get(each.workflow_id, 0) >= _ROUNDS_TO_BE_LOST]
