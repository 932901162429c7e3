"""A process's one DBOS, which its services share. It is imported and launched when the first of them needs it."""

import asyncio
import contextvars
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa

from hardbank.shared.database import failures, sqlite
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable.replicas import new_replica_id
from hardbank.shared.errors import HardbankError

if TYPE_CHECKING:
    from dbos import DBOSConfig, WorkflowHandleAsync, WorkflowStatus

T = TypeVar("T")

ACTIVE = ["PENDING", "ENQUEUED"]
# Any process of a DBOS application may be handed any of its workflows, so one with no Orchestrator is another.
APPLICATIONS = _WITH_ORCHESTRATOR, _WITHOUT_ORCHESTRATOR = ["hardbank", "hardbank-comparison"]

_CONNECTIONS = 5
_DBOS_LOG_LEVEL = "CRITICAL"  # Its failures reach us as exceptions, and are told in better words.
_FORGET_AT_ONCE = 500
_NAP_SECONDS = 0.05  # Of a DBOS thread that every exit waits for. It is a second by default.
_PATIENCE_SECONDS = 15
_WAITING = "Waiting to update the workflow tables until the open transactions in PostgreSQL end"
_log = logging.getLogger(__name__)


class Engine:
    def __init__(self, storage: Storage, *, is_server: bool, has_orchestrator: bool) -> None:
        self.replica_id = new_replica_id()
        self.is_server = is_server
        self.is_shared = bool(storage.url)
        self.is_launched = False
        self.queues: list[str] = []  # This process takes work only from these.
        self.before_close: list[Callable[[], Awaitable[None]]] = []
        self._storage = storage
        self._has_orchestrator = has_orchestrator
        self._definitions: list[Callable[[], object]] = []
        self._tasks: dict[asyncio.Task[Any], str] = {}

    def define(self, workflows: Callable[[], T]) -> Callable[[], T]:
        """Takes a function that registers workflows. Gives one that launches DBOS if need be, and returns its result.

        DBOS recovers workflows as it launches, so every service defines its own before any service launches it.
        """
        self._definitions.append(once := cache(workflows))

        def launched() -> T:
            self._launch()
            return once()

        return launched

    async def migrate(self) -> None:
        """Brings DBOS's tables on PostgreSQL up to date, in a thread.

        Launching would do it while it blocks the event loop. Its indexes wait for every open transaction, and one of
        ours cannot end while the loop is blocked, so the two would wait for each other for ever.
        """
        if not (self.is_shared and self._definitions):
            return None
        from dbos import DBOS
        from dbos import error as dbos_error

        logging.getLogger("dbos").setLevel(_DBOS_LOG_LEVEL)
        notice = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, _log.warning, _WAITING)
        try:
            while True:
                with suppress(dbos_error.DBOSInitializationError):  # Another process has held DBOS's lock for 30 s.
                    return await asyncio.to_thread(DBOS.migrate, str(self._config()["system_database_url"]))
        except sa.exc.DBAPIError as error:
            raise failures.as_ours(error, "of workflows") from error
        finally:
            notice.cancel()

    def track(self, workflow_id: str | None, task: asyncio.Task[Any] | None = None) -> None:
        """Records that a task, by default the current one, works on a workflow in this process."""
        if workflow_id and (task := task or asyncio.current_task()):
            self._tasks[task] = workflow_id
            task.add_done_callback(self._tasks.pop)

    def tasks(self, prefix: str) -> list[asyncio.Task[Any]]:
        """The tracked tasks of the workflows whose ids start with `prefix`."""
        return [task for task, workflow_id in self._tasks.items() if workflow_id.startswith(prefix)]

    def is_working_on(self, workflow_id: str) -> bool:
        return workflow_id in self._tasks.values()

    async def interrupt(self, prefix: str) -> None:
        """Stops the tasks of such workflows. DBOS keeps their workflows pending, as it does after a crash."""
        for task in (tasks := self.tasks(prefix)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        for finish in self.before_close:
            await finish()
        await self.interrupt("")
        if self.is_launched:
            from dbos import DBOS

            DBOS.destroy(destroy_registry=True)

    def _launch(self) -> None:
        """Runs inside the event loop, so that the workflows do too."""
        if self.is_launched:
            return
        from dbos import DBOS

        DBOS(config=self._config())
        for define in self._definitions:
            define()
        DBOS.listen_queues(self.queues)
        try:
            DBOS.launch()
        except Exception:
            DBOS.destroy()  # So that the next call can try again.
            raise
        self.is_launched = True

    def _config(self) -> "DBOSConfig":
        from dbos import DBOSPortableJSONSerializer

        config: DBOSConfig = {
            "name": _WITH_ORCHESTRATOR if self._has_orchestrator else _WITHOUT_ORCHESTRATOR,
            # By default DBOS hashes the source, and after an upgrade it would never recover a running workflow.
            "application_version": "1" if self._has_orchestrator else "comparison-1",
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": _DBOS_LOG_LEVEL,
            "scheduler_polling_interval_sec": 1,
        }
        if self._storage.url:
            from hardbank.shared.database import postgres

            url = postgres.parse(self._storage.url).render_as_string(hide_password=False)
            return config | {
                "system_database_url": url,
                "executor_id": self.replica_id,
                "sys_db_pool_size": _CONNECTIONS,
            }
        path = self._storage.home / ("workflows.db" if self._has_orchestrator else "comparison_workflows.db")
        connect = sqlite.connector(path)
        try:
            with closing(connect()) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
        except sqlite3.DatabaseError as error:
            message = f"{path} cannot be opened: {error}. `hardbank doctor` says how to mend it"
            raise HardbankError(message, reason="DATABASE") from error
        return config | {
            "system_database_url": f"sqlite:///{path.name}",  # It only names the kind, since `creator` connects.
            "db_engine_kwargs": {"creator": connect},
            "notification_listener_polling_interval_sec": _NAP_SECONDS,
        }


async def detached(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` free of the caller's trace, cancellation and DBOS step, as starting a workflow requires."""
    return await asyncio.shield(asyncio.create_task(work, context=contextvars.Context()))


async def start_workflow(
    workflow_id: str, workflow: Callable[..., Any], *arguments: object, queue: str = ""
) -> "WorkflowHandleAsync[Any]":
    """Starts a workflow in this process, or puts it on the queue. It is no child of the caller's workflow."""
    from dbos import DBOS, SetWorkflowID

    async def start() -> "WorkflowHandleAsync[Any]":
        with SetWorkflowID(workflow_id):
            if queue:
                return await DBOS.enqueue_workflow_async(queue, workflow, *arguments)
            return await DBOS.start_workflow_async(workflow, *arguments)

    return await detached(start())


async def find_workflows(**filters: Any) -> list["WorkflowStatus"]:
    """Takes the filters of DBOS.list_workflows, and leaves out the inputs and outputs."""
    from dbos import DBOS

    return await DBOS.list_workflows_async(**filters, load_input=False, load_output=False)


async def forget(names: list[str], status: list[str] | None = None) -> None:
    """Deletes the workflows of those names."""
    from dbos import DBOS

    while found := await find_workflows(name=names, status=status, limit=_FORGET_AT_ONCE):
        await DBOS.delete_workflows_async([each.workflow_id for each in found])
