"""Background jobs as DBOS workflows of one step. A job's input and result are in its own service's tables.

A workflow's id is job:KIND/JOB/ATTEMPT. Replicas that start the same attempt at once get one workflow between them.
A command on SQLite runs its jobs as plain tasks, since no other process could see them. Launching DBOS would resume
the deliveries of webhooks, and would fail on a damaged workflows.db, which is just when a backup is wanted.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from hardbank.shared.database import failures
from hardbank.shared.durable.engine import ACTIVE, APPLICATIONS, Engine, detached, find_workflows, start_workflow
from hardbank.shared.durable.takeover import JOB, Alive, pending

if TYPE_CHECKING:
    from dbos import WorkflowStatus

_log = logging.getLogger(__name__)


class Jobs:
    """The jobs of one kind. After a crash a server runs a `resumable` one again. A command never does, unasked."""

    def __init__(
        self, engine: Engine, kind: str, run: Callable[[str], Awaitable[None]], alive: Alive, *, resumable: bool
    ) -> None:
        self._engine = engine
        self._name = JOB + kind
        self._run = run
        self._alive = alive
        self._resumes = resumable and engine.is_server
        self._has_workflows = engine.is_server or engine.is_shared
        self._asked_for: set[str] = set()
        self._workflow = engine.define(self._define)

    async def start(self, job_id: str) -> None:
        """Starts the job, unless it is running."""
        try:
            if await self.is_running(job_id):
                return
            if self._has_workflows:
                await detached(self._start(job_id, await self._attempts(job_id)))
            else:
                self._engine.track(self._prefix(job_id), asyncio.create_task(self._step(job_id), context=Context()))
        except sa.exc.DBAPIError as error:
            raise failures.as_ours(error, "of workflows") from error

    async def is_running(self, job_id: str) -> bool | None:
        """None if no workflow is known for it. DBOS is loaded only if it could be running elsewhere, or be resumed."""
        if self._engine.tasks(self._prefix(job_id)):
            return True
        if not (self._engine.is_shared or self._resumes) or not (attempts := await self._attempts(job_id)):
            return None
        active = {each.executor_id for each in attempts if each.status in ACTIVE}
        return bool(active if self._resumes else active & await self._alive())

    async def wait(self, job_id: str, seconds: float | None) -> None:
        """Returns when the job's latest attempt has ended, however it did, or after `seconds`."""
        if tasks := self._engine.tasks(self._prefix(job_id)):
            await asyncio.wait(tasks, timeout=seconds)
        elif self._has_workflows:
            from dbos import DBOS

            latest = max(len(await self._attempts(job_id)) - 1, 0)
            await _ended(asyncio.wait_for(DBOS.get_result_async(f"{self._prefix(job_id)}{latest}"), seconds))

    async def cancel(self, job_id: str) -> None:
        """Stops the job here at once, and in another replica within about a second."""
        if self._engine.is_launched or self._engine.is_shared:
            await _cancel(await self._attempts(job_id))
        await self._engine.interrupt(self._prefix(job_id))

    async def take_over(self) -> None:
        """Starts the next attempt of each job whose replica has died."""
        self._workflow()
        for dead in (await pending(self._alive, self._name))[1]:
            job_id = dead.workflow_id.partition("/")[2].rpartition("/")[0]
            attempts = await self._attempts(job_id)
            if dead.workflow_id == f"{self._prefix(job_id)}{len(attempts) - 1}":
                await self._start(job_id, attempts)
            else:
                await _cancel([dead])

    async def leave(self) -> None:
        """Stops the jobs in this process, and leaves them for a server to resume."""
        await self._engine.interrupt(f"{self._name}/")

    def _define(self) -> Callable[[str], Any]:
        from dbos import DBOS

        @DBOS.workflow(name=self._name, max_recovery_attempts=None)
        async def job(job_id: str) -> None:
            if self._resumes or DBOS.workflow_id in self._asked_for:
                self._asked_for.discard(str(DBOS.workflow_id))
                self._engine.track(DBOS.workflow_id)
                await DBOS.run_step_async({"name": "run", "preemptible": True}, self._step, job_id)

        return job

    async def _step(self, job_id: str) -> None:
        try:
            await self._run(job_id)
        except Exception as error:
            _log.error("%s %s stopped before its result was stored: %s", self._name, job_id, error)

    async def _start(self, job_id: str, earlier: list["WorkflowStatus"]) -> None:
        """The earlier attempts are cancelled second, so that a crash in between leaves the job to be found."""
        self._asked_for.add(workflow_id := f"{self._prefix(job_id)}{len(earlier)}")
        handle = await start_workflow(workflow_id, self._workflow(), job_id)
        # The workflow tracks itself only once it is under way.
        self._engine.track(workflow_id, asyncio.create_task(_ended(handle.get_result())))
        await _cancel(earlier)

    async def _attempts(self, job_id: str) -> list["WorkflowStatus"]:
        self._workflow()
        return await find_workflows(workflow_id_prefix=self._prefix(job_id), application_name=APPLICATIONS)

    def _prefix(self, job_id: str) -> str:
        return f"{self._name}/{job_id}/"


async def _ended(result: Awaitable[object]) -> None:
    with suppress(Exception):  # The job's own row says how it ended.
        await result


async def _cancel(attempts: list["WorkflowStatus"]) -> None:
    from dbos import DBOS

    if active := [each.workflow_id for each in attempts if each.status in ACTIVE]:
        await DBOS.cancel_workflows_async(active)
