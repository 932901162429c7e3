"""Runs operations: one at a time, each under its time-out, in an audit span, and on record.

Each is a DBOS job that is never resumed: after a crash it is recorded as interrupted, and nothing runs again unasked.
"""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.json_format import MessageToDict

from hardbank.services.ops import history
from hardbank.shared import names
from hardbank.shared.access.callers import current_caller
from hardbank.shared.database.engine import Database, LazyDatabase
from hardbank.shared.database.idempotency import Request
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable.engine import detached
from hardbank.shared.durable.jobs import Jobs
from hardbank.shared.durable.takeover import Alive
from hardbank.shared.errors import HardbankError, UnavailableError
from hardbank.shared.hashing import digest
from hardbank.shared.maintenance import actions
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry import journal, metrics
from hardbank.shared.wiring import Host
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.decision_pb2 import DECISION_KIND_MAINTENANCE, DECISION_STATUS_ERROR, Decision
from hardbank.v1.ops_pb2 import Operation, OperationOptions

_log = logging.getLogger(__name__)
_WAIT_SECONDS = 20

Work = Callable[["Job"], Awaitable[str]]  # Gives the summary.


@dataclass
class Job:
    operation: Operation
    work: Work
    database: LazyDatabase
    limit: asyncio.Timeout
    must_finish: bool = False
    is_interrupted: bool = False
    task: asyncio.Task[Any] | None = None

    async def make_uninterruptible(self) -> None:
        """From here neither the time-out nor the server's stopping cuts it short."""
        self.limit.reschedule(None)
        self.must_finish = True
        await self.database.write(lambda db: history.save(db, self.operation))

    def interrupt(self) -> None:
        if self.task and not (self.must_finish or self.is_interrupted):
            self.task.cancel()
        self.is_interrupted = True


class Runner:
    def __init__(self, host: Host, alive: Alive) -> None:
        self._db = LazyDatabase(partial(_open_history, host.storage), host.resources)
        self._audit = host.audit(names.ORCHESTRATOR)
        self._workflows = Jobs(host.engine, "operation", self._run, alive, resumable=False)
        self._closed = False
        self._jobs: dict[str, Job] = {}

    async def start(
        self, action: pb.Action.ValueType, given: OperationOptions, work: Work, request_id: str = ""
    ) -> Operation:
        """The operation goes on whether or not its caller waits."""
        caller = current_caller()
        options = actions.admit(action, given, caller)
        operation = Operation(operation_id=f"o-{secrets.token_hex(6)}", action=action, options=options)
        operation.risk, operation.caller = actions.ACTIONS[action].risk, caller.name
        operation.state = pb.OPERATION_STATE_RUNNING
        operation.start_time.GetCurrentTime()
        once = Request(history.requests, request_id, digest(action, options), Operation)

        async def launch() -> Operation:
            await self._end_abandoned()
            begun = await self._db.write(lambda db: once.once(db, lambda: history.begin(db, operation)))
            if begun is operation:
                self._jobs[operation.operation_id] = Job(operation, work, self._db, asyncio.timeout(None))
                try:
                    await self._workflows.start(operation.operation_id)
                except Exception:
                    del self._jobs[operation.operation_id]
                    await self._db.write(partial(history.set_interrupted, operation_id=operation.operation_id))
                    raise
            return begun

        return await detached(launch())

    async def outcome(self, operation: Operation) -> Operation:
        """Waits for one that was started here."""
        if operation.operation_id in self._jobs:
            await self._workflows.wait(operation.operation_id, None)
        return operation

    def interrupt(self, operation: Operation) -> None:
        if job := self._jobs.get(operation.operation_id):
            job.interrupt()

    async def get(self, operation_id: str, *, wait: bool) -> Operation:
        await self._end_abandoned()
        operation = await self._db.read(lambda db: history.get(db, operation_id))
        if not (wait and operation.state == pb.OPERATION_STATE_RUNNING):
            return operation
        await self._workflows.wait(operation_id, _WAIT_SECONDS)
        return await self.get(operation_id, wait=False)

    async def listing(self, page: Page) -> tuple[list[Operation], str]:
        await self._end_abandoned()
        return await self._db.read(lambda db: history.list_operations(db, page))

    async def close(self) -> None:
        self._closed = True
        for job in list(self._jobs.values()):
            job.interrupt()
            await self.outcome(job.operation)

    async def _end_abandoned(self) -> None:
        """Records the operations whose process has died as interrupted. Every request starts with this."""
        if self._closed:
            raise UnavailableError("the server is stopping", reason="STOPPING")
        for operation_id, is_due in (await self._db.read(history.running)).items():
            is_running = await self._workflows.is_running(operation_id)
            if is_running is False or (is_running is None and is_due):
                await self._workflows.cancel(operation_id)
                await self._db.write(partial(history.set_interrupted, operation_id=operation_id))

    async def _run(self, operation_id: str) -> None:
        """The workflow's step. DBOS cancels it when another replica has given this one up for dead."""
        job = self._jobs[operation_id]
        performing = asyncio.create_task(self._perform(job), context=contextvars.Context())
        try:
            await asyncio.shield(performing)
        finally:
            job.interrupt()
            await performing
            del self._jobs[operation_id]

    async def _perform(self, job: Job) -> None:
        operation, name = job.operation, actions.NAMES[job.operation.action]
        given = {
            "operation_id": operation.operation_id,
            "caller": operation.caller,
            "risk": actions.RISKS[operation.risk],
        }
        given |= MessageToDict(operation.options, preserving_proto_field_name=True)
        trail: list[Decision] = []
        with self._audit.decision(name, DECISION_KIND_MAINTENANCE, trail, **given) as note:
            _log_state(logging.INFO, operation, f"began, for {operation.caller or 'the owner'}")
            operation.state, operation.summary = await _outcome(job)
            job.must_finish = True
            note.say(operation.summary, **operation.result.counts)
            if failed := operation.state != pb.OPERATION_STATE_SUCCEEDED:
                note.status = DECISION_STATUS_ERROR
            _log_state(logging.WARNING if failed else logging.INFO, operation, actions.STATES[operation.state])
        operation.span.CopyFrom(trail[0])
        operation.end_time.GetCurrentTime()
        metrics.OPERATIONS.add(name, actions.STATES[operation.state])
        try:
            await self._db.write(lambda db: history.save(db, operation))
        except HardbankError as error:
            _log.error("the end of operation %s was not stored: %s", operation.operation_id, error)


@asynccontextmanager
async def _open_history(storage: Storage) -> AsyncIterator[Database]:
    async with history.STORE.open(storage) as database:
        if not storage.url:  # No other Orchestrator can be using this home.
            await database.write(history.set_interrupted)
        yield database


async def _outcome(job: Job) -> tuple[pb.OperationState.ValueType, str]:
    seconds = job.operation.options.timeout.ToNanoseconds() / 1e9
    job.task = asyncio.current_task()
    try:
        if job.is_interrupted:  # Before its workflow had begun.
            raise asyncio.CancelledError
        async with job.limit:
            job.limit.reschedule(asyncio.get_running_loop().time() + seconds)
            return pb.OPERATION_STATE_SUCCEEDED, await job.work(job)
    except asyncio.CancelledError:
        return pb.OPERATION_STATE_INTERRUPTED, "Its caller went away, or the services stopped."
    except Exception as error:
        if job.limit.expired():
            return pb.OPERATION_STATE_TIMED_OUT, f"It was stopped after {seconds:g} s. Give it a longer time-out."
        if (failure := as_ours(error)) is None:
            _log.error("operation %s failed", job.operation.operation_id, exc_info=error)
        return pb.OPERATION_STATE_FAILED, f"It failed: {failure or repr(error)}."


def _log_state(level: int, operation: Operation, what: str) -> None:
    name = actions.NAMES[operation.action]
    journal.log.log(
        level, "Operation %s (%s) %s", operation.operation_id, name, what, extra={"service": names.ORCHESTRATOR}
    )
