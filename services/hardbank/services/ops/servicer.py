"""The RPCs for operations. Their work and their database load on first use."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from hardbank.services.ops.runner import Job, Runner
from hardbank.shared import names
from hardbank.shared.durable.takeover import Alive
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.maintenance import actions
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.server import Context
from hardbank.shared.wiring import Host
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1 import ops_pb2_grpc as rpc

_CHUNKS_AHEAD = 4


class Ops(rpc.OpsServiceServicer):
    def __init__(
        self, host: Host, alive: Alive, *, forget_runs: Callable[[], Awaitable[None]], after_restore: Callable[[], None]
    ) -> None:
        self._host = host
        self._runner = Runner(host, alive)
        self._forget_runs = forget_runs
        self._after_restore = after_restore
        host.when_stopping.insert(0, self._runner.close)

    async def ListActions(self, request: pb.ListActionsRequest, context: Context) -> pb.ListActionsResponse:
        return pb.ListActionsResponse(actions=map(actions.described, actions.ACTIONS))

    async def StartOperation(self, request: pb.StartOperationRequest, context: Context) -> pb.StartOperationResponse:
        from hardbank.services.ops.actions import Actions

        if request.action in (pb.ACTION_BACKUP, pb.ACTION_RESTORE):
            raise InvalidInputError("call CreateBackup or RestoreBackup, which carry the file", reason="NO_SUCH_ACTION")
        work = Actions(self._host.peers).run
        operation = await self._runner.start(request.action, request.options, work, request.request_id)
        return pb.StartOperationResponse(operation=operation)

    async def GetOperation(self, request: pb.GetOperationRequest, context: Context) -> pb.GetOperationResponse:
        operation = await self._runner.get(request.operation_id, wait=request.wait)
        return pb.GetOperationResponse(operation=operation)

    async def ListOperations(self, request: pb.ListOperationsRequest, context: Context) -> pb.ListOperationsResponse:
        found, token = await self._runner.listing(Page(request))
        return pb.ListOperationsResponse(operations=found, next_page_token=token)

    async def CreateBackup(
        self, request: pb.CreateBackupRequest, context: Context
    ) -> AsyncIterator[pb.CreateBackupResponse]:
        from hardbank.services.ops.backups.create import back_up

        chunks: asyncio.Queue[bytes] = asyncio.Queue(_CHUNKS_AHEAD)
        with_videos = not request.options.without_videos

        async def work(job: Job) -> str:
            return await back_up(self._host.peers, chunks.put, job.operation.result, with_videos=with_videos)

        async def end() -> None:
            await self._runner.outcome(operation)
            await chunks.put(b"")

        operation = await self._runner.start(pb.ACTION_BACKUP, request.options, work)
        ending = asyncio.create_task(end())
        try:
            while data := await chunks.get():
                yield pb.CreateBackupResponse(data=data)
            yield pb.CreateBackupResponse(operation=operation)
        finally:
            self._runner.interrupt(operation)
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

        restorer = Restorer(self._host.peers, self._host.home, self._forget_runs, self._after_restore)
        operation = await self._runner.start(pb.ACTION_RESTORE, first.options, partial(restorer.restore, upload()))
        try:
            return pb.RestoreBackupResponse(operation=await self._runner.outcome(operation))
        finally:
            self._runner.interrupt(operation)

    async def Diagnose(self, request: pb.DiagnoseRequest, context: Context) -> pb.DiagnoseResponse:
        from hardbank.services.ops.doctor.diagnosis import diagnose

        return pb.DiagnoseResponse(checks=await diagnose(self._host.peers, request), version=names.hardbank_version())
