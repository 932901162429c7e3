"""DBOS schedules for the upkeep and for users' schedules.

Any process that has launched DBOS may enqueue a tick, but only servers listen to the queue, so no command takes one.
A job works from the stored state and not from its tick, so one run makes up for every tick that was missed.
"""

import asyncio
import logging
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from hardbank.shared.durable.engine import Engine, forget, start_workflow
from hardbank.shared.rpc.status import as_ours

if TYPE_CHECKING:
    from dbos import ScheduleInput

_log = logging.getLogger(__name__)

SWEEP, DAILY, SCHEDULES = "sweep", "daily", "schedules"
Crons = Mapping[str, tuple[str, str]]  # Each schedule's cron expression and time zone, by its id.

_NAME = "upkeep"
_QUEUE = "ticks"
_USERS = "evaluate-"  # Starts the DBOS name of a user's schedule.
# In UTC. Users' schedules have ticks of their own as well, and this one catches up on what those missed.
_CRONS = {SWEEP: "* * * * *", DAILY: "0 9 * * *", SCHEDULES: "* * * * *"}
_WAITS_SECONDS = (0, 2, 10, 60, 600)  # Before each try of the daily job, whose next tick is far off.
_POLL_SECONDS = 0.5


class Timers:
    def __init__(self, engine: Engine) -> None:
        self.jobs: Mapping[str, Callable[[], Awaitable[None]]] = {}  # Only a server has any.
        self._engine = engine
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._waiting: set[str] = set()
        self._stopped = False
        self._workflow = engine.define(self._define)
        if engine.is_server:
            engine.queues.append(_QUEUE)

    async def start(self) -> None:
        from dbos import DBOS

        schedules = [self._schedule(f"{_NAME}-{job}", cron, "UTC", job) for job, cron in _CRONS.items()]
        await DBOS.register_queue_async(_QUEUE, polling_interval_sec=_POLL_SECONDS)
        await DBOS.apply_schedules_async(schedules)
        await self.run_soon(DAILY)
        await self.run_soon(SCHEDULES)

    async def run_soon(self, job: str) -> None:
        """Enqueues a tick now. In a command it does nothing."""
        if job in self.jobs:
            await start_workflow(f"{_NAME}-start-{uuid.uuid4().hex}", self._workflow(), None, job, queue=_QUEUE)

    async def follow(self, stored: Callable[[], Awaitable[Crons]]) -> None:
        """Gives each of the users' schedules a DBOS schedule, and deletes those of the removed ones."""
        from dbos import DBOS

        # Listed first, so that one which another replica adds meanwhile is not taken for removed.
        known = {each["schedule_name"] for each in await DBOS.list_schedules_async(schedule_name_prefix=_USERS)}
        wanted = {_USERS + schedule_id: cron for schedule_id, cron in (await stored()).items()}
        if new := [self._schedule(name, *wanted[name], SCHEDULES) for name in wanted.keys() - known]:
            await DBOS.apply_schedules_async(new)
        for name in known - wanted.keys():
            await DBOS.delete_schedule_async(name)

    async def stop(self) -> None:
        """The ticks that this process has taken stay pending, for the next server."""
        self._stopped = True
        await self._engine.interrupt(f"{_NAME}/")

    def _schedule(self, name: str, cron: str, time_zone: str, job: str) -> "ScheduleInput":
        return {
            "schedule_name": name,
            "workflow_fn": self._workflow(),
            "schedule": cron,
            "cron_timezone": time_zone,
            "context": job,
            "queue_name": _QUEUE,
        }

    def _define(self) -> Callable[[Any, Any], Any]:
        from dbos import DBOS

        @DBOS.workflow(name=_NAME)
        async def upkeep(due: Any, job: Any) -> None:
            if self._stopped:
                raise asyncio.CancelledError
            self._engine.track(f"{_NAME}/{DBOS.workflow_id}")
            for seconds in _WAITS_SECONDS if job == DAILY else (0,):
                if seconds:
                    await DBOS.sleep_async(seconds)
                if await DBOS.run_step_async({"name": job}, self._try, job):
                    return

        return upkeep

    async def _try(self, job: str) -> bool:
        """Ticks pile up while a machine sleeps, and one that waits for its turn is enough."""
        if job not in self.jobs or job in self._waiting:
            return True
        self._waiting.add(job)
        async with self._turns[job]:
            self._waiting.discard(job)
            try:
                await self.jobs[job]()
                if job == DAILY:
                    await forget([_NAME], status=["SUCCESS", "ERROR"])
            except Exception as error:
                _log.warning("the %s upkeep will be tried again: %s", job, as_ours(error) or repr(error))
                return False
        return True
