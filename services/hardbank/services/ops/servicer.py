"""The RPCs for operations. Their work and their database load on first use."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from hardbank.shared import names
from hardbank.shared.database.engine import open_database
from hardbank.shared.database.storage import Storage
from hardbank.shared.durable.jobs import Jobs
from hardbank.shared.durable.takeover import Alive
from hardbank.shared.errors import InvalidInputError, UnavailableError
from hardbank.shared.memo import Memo
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.server import Context
from hardbank.shared.wiring import Host
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1 import ops_pb2_grpc as rpc

if TYPE_CHECKING:
    from hardbank.services.ops.runner import Job, Runner

_CHUNKS_AHEAD = 4


def add_to(
    host: Host, alive: Alive, *, forget_runs: Callable[[], Awaitable[None]], after_restore: Callable[[], None]
) -> None:
    servicer = Ops(host, alive, forget_runs, after_restore)
    host.when_stopping.insert(0, servicer.close)
    rpc.add_OpsServiceServicer_to_server(servicer, host.server)


class Ops(rpc.OpsServiceServicer):
    def __init__(
        self, host: Host, alive: Alive, forget_runs: Callable[[], Awaitable[None]], after_restore: Callable[[], None]
    ) -> None:
        self._host = host
        self._audit = host.audit(names.ORCHESTRATOR)
        self._workflows = Jobs(host.engine, "operation", self._run, alive, resumable=False)
        self._forget_runs = forget_runs
        self._after_restore = after_restore
        self._resources = AsyncExitStack()
        self._runner = partial(Memo(self._open, 1).get, None)
        self._closed = False

    async def ListActions(self, request: pb.ListActionsRequest, context: Context) -> pb.ListActionsResponse:
        from hardbank.shared.maintenance import actions

        return pb.ListActionsResponse(actions=map(actions.described, actions.ACTIONS))

    async def StartOperation(self, request: pb.StartOperationRequest, context: Context) -> pb.StartOperationResponse:
        from hardbank.services.ops.actions import Actions

        if request.action in (pb.ACTION_BACKUP, pb.ACTION_RESTORE):
            raise InvalidInputError("call CreateBackup or RestoreBackup, which carry the file", reason="NO_SUCH_ACTION")
        work = Actions(self._host.peers).run
        operation = await (await self._opened()).start(request.action, request.options, work, request.request_id)
        return pb.StartOperationResponse(operation=operation)

    async def GetOperation(self, request: pb.GetOperationRequest, context: Context) -> pb.GetOperationResponse:
        operation = await (await self._opened()).get(request.operation_id, wait=request.wait)
        return pb.GetOperationResponse(operation=operation)

    async def ListOperations(self, request: pb.ListOperationsRequest, context: Context) -> pb.ListOperationsResponse:
        found, token = await (await self._opened()).listing(Page(request))
        return pb.ListOperationsResponse(operations=found, next_page_token=token)

    async def CreateBackup(
        self, request: pb.CreateBackupRequest, context: Context
    ) -> AsyncIterator[pb.CreateBackupResponse]:
        from hardbank.services.ops.backups.create import back_up

        chunks: asyncio.Queue[bytes] = asyncio.Queue(_CHUNKS_AHEAD)
        with_videos = not request.options.without_videos

        async def work(job: "Job") -> str:
            return await back_up(self._host.peers, chunks.put, job.operation.result, with_videos=with_videos)

        async def end() -> None:
            await runner.outcome(operation)
            await chunks.put(b"")

        runner = await self._opened()
        operation = await runner.start(pb.ACTION_BACKUP, request.options, work)
        ending = asyncio.create_task(end())
        try:
            while data := await chunks.get():
                yield pb.CreateBackupResponse(data=data)
            yield pb.CreateBackupResponse(operation=operation)
        finally:
            runner.interrupt(operation)
            ending.cancel()

    async def RestoreBackup(
        self, request_iterator: AsyncIterator[pb.RestoreBackupRequest], context: Context
    ) -> pb.RestoreBackupResponse:
        from hardbank.services.ops.backups.restore import Restorer

        messages = aiter(request_iterator)
        if (first := await anext(messages, None)) is None:
            raise InvalidInputError("the upload is empty", reason="EMPTY_UPLOAD")

        async def upload() -> AsyncIterator[bytes]:
            yield first.data
            async for message in messages:
                yield message.data

        runner = await self._opened()
        restorer = Restorer(self._host.peers, self._host.home, self._forget_runs, self._after_restore)
        operation = await runner.start(pb.ACTION_RESTORE, first.options, partial(restorer.restore, upload()))
        try:
            return pb.RestoreBackupResponse(operation=await runner.outcome(operation))
        finally:
            runner.interrupt(operation)

    async def Diagnose(self, request: pb.DiagnoseRequest, context: Context) -> pb.DiagnoseResponse:
        from hardbank.services.ops.doctor.diagnosis import diagnose

        return pb.DiagnoseResponse(checks=await diagnose(self._host.peers, request), version=names.hardbank_version())

    async def close(self) -> None:
        self._closed = True
        await self._resources.aclose()

    async def _run(self, operation_id: str) -> None:
        await (await self._runner()).run(operation_id)

    async def _opened(self) -> "Runner":
        if self._closed:
            raise UnavailableError("the server is stopping", reason="STOPPING")
        return await self._runner()

    async def _open(self, _: None) -> "Runner":
        from hardbank.services.ops import history
        from hardbank.services.ops.runner import Runner

        storage = Storage.of(self._host.config)
        database = await self._resources.enter_async_context(
            open_database(storage, history.NAME, history.MIGRATIONS, history.metadata)
        )
        if not storage.url:  # No other Orchestrator can be using this home.
            await database.write(history.set_interrupted)
        runner = Runner(database, self._audit, self._workflows)
        self._resources.push_async_callback(runner.close)
        return runner
