"""The upkeep's jobs on DBOS schedules."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from dbos import DBOS, SetWorkflowID

from hardbank.shared.rpc.status import as_ours

_log = logging.getLogger(__name__)

Jobs = Mapping[str, Callable[[], Awaitable[None]]]

_NAME = "upkeep"
_CRONS = {"sweep": "* * * * *", "daily": "0 9 * * *"}  # In UTC.
_WAITS_SECONDS = (0, 2, 10, 60, 600)  # Before each try of the daily job, whose next tick is far off.
_FORGET_AT_ONCE = 500


class Timers:
    """Create this before DBOS launches. Schedules are stored, so they tick in a command too, which has no `jobs`."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._busy: set[str] = set()
        self._running: set[asyncio.Task[object]] = set()

        @DBOS.workflow(name=_NAME)
        async def upkeep(due: Any, job: Any) -> None:
            if task := asyncio.current_task():
                self._running.add(task)
                task.add_done_callback(self._running.discard)
            for seconds in _WAITS_SECONDS if job == "daily" else (0,):
                if seconds:
                    await DBOS.sleep_async(seconds)
                if await DBOS.run_step_async({"name": job}, self._try, job):
                    return

        self._workflow = upkeep

    async def start(self) -> None:
        """One run at once makes up for all the ticks that were missed, so there is no backfill."""
        await DBOS.apply_schedules_async(
            [
                {"schedule_name": f"{_NAME}-{job}", "workflow_fn": self._workflow, "schedule": cron, "context": job}
                for job, cron in _CRONS.items()
            ]
        )
        with SetWorkflowID(f"{_NAME}-start-{uuid.uuid4().hex}"):
            await DBOS.start_workflow_async(self._workflow, None, "daily")

    async def close(self) -> None:
        self._jobs = {}
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _try(self, job: str) -> bool:
        """Ticks pile up while a machine sleeps, and one of them is enough."""
        if job not in self._jobs or job in self._busy:
            return True
        self._busy.add(job)
        try:
            await self._jobs[job]()
            if job == "daily":
                await _forget_old_runs()
        except Exception as error:
            _log.warning("the %s upkeep will be tried again: %s", job, as_ours(error) or repr(error))
            return False
        finally:
            self._busy.discard(job)
        return True


async def _forget_old_runs() -> None:
    while ended := await DBOS.list_workflows_async(
        name=_NAME, status=["SUCCESS", "ERROR"], limit=_FORGET_AT_ONCE, load_input=False, load_output=False
    ):
        await DBOS.delete_workflows_async([each.workflow_id for each in ended])
