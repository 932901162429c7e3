"""The RPCs through which a process does its own services' part of maintenance. Their work loads on first use."""

import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from hardbank.services.ops.specs import specs_of, stores_of
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.server import Context
from hardbank.v1 import maintenance_pb2 as pb
from hardbank.v1 import maintenance_pb2_grpc as rpc
from hardbank.v1.ops_pb2 import ACTION_REINDEX, OperationResult

M = TypeVar("M", pb.DumpStoreRequest, pb.LoadStoreRequest)


class Maintenance(rpc.MaintenanceServiceServicer):
    def __init__(self, services: Collection[str], config: HardbankSection) -> None:
        self._services = services
        self._config = config
        self._process_id = secrets.token_hex(8)

    async def DumpStore(
        self, request_iterator: AsyncIterator[pb.DumpStoreRequest], context: Context
    ) -> AsyncIterator[pb.DumpStoreResponse]:
        from hardbank.services.ops.backups.dump import dump

        expect = partial(_next, aiter(request_iterator))
        first = await expect(pb.DUMP_STEP_OPEN)
        steps = dump(self._store(first.store), self._config, expect, with_files=not first.without_files)
        async with aclosing(steps):
            async for response in steps:
                yield response

    async def LoadStore(
        self, request_iterator: AsyncIterator[pb.LoadStoreRequest], context: Context
    ) -> AsyncIterator[pb.LoadStoreResponse]:
        from hardbank.services.ops.backups.load import load

        expect = partial(_next, aiter(request_iterator))
        first = await expect(pb.LOAD_STEP_OPEN)
        async with aclosing(load(self._store(first.store), Storage.of(self._config), first.revisions, expect)) as steps:
            async for response in steps:
                yield response

    async def Maintain(self, request: pb.MaintainRequest, context: Context) -> pb.MaintainResponse:
        self._require(request.service)
        response = pb.MaintainResponse(process_id=self._process_id)
        if self._process_id in request.seen_process_ids:
            return response
        if request.action == ACTION_REINDEX:
            for store in stores_of(request.service).values():
                await _reindex_store(store, Storage.of(self._config), response.result)
        for spec in specs_of(request.service):
            if action := spec.actions.get(request.action):
                await action(request, self._config, response.result)
        return response

    async def Examine(self, request: pb.ExamineRequest, context: Context) -> pb.ExamineResponse:
        from hardbank.services.ops.doctor.examination import examine

        for service in request.services:
            self._require(service)
        response = pb.ExamineResponse(process_id=self._process_id, version=names.hardbank_version())
        if request.services and self._process_id not in request.seen_process_ids:
            response.checks.extend(await examine(request.services, self._config, request.asked))
        return response

    def _store(self, name: str) -> Store:
        from hardbank.shared.maintenance.archive import STORES

        if name not in STORES:
            raise InvalidInputError(f"the store must be one of {', '.join(STORES)}")
        self._require(STORES[name])
        return stores_of(STORES[name])[name]

    def _require(self, service: str) -> None:
        if service not in self._services:
            raise PreconditionError(
                f'the process at that address runs {", ".join(self._services)}, and no "{service[:40]}"',
                reason="WRONG_PEER",
            )


async def _next(messages: AsyncIterator[M], *steps: int) -> M:
    message = await anext(messages, None)
    if message is None or message.step not in steps:
        raise InvalidInputError("the steps ended early, or are out of order", reason="BAD_STEP")
    return message


async def _reindex_store(store: Store, storage: Storage, result: OperationResult) -> None:
    """A commit for each table, so that writers wait for no more than one."""
    if (path := store.file(storage)) and not path.exists():
        return
    async with store.open(storage) as database:
        for table in store.tables:
            await database.write(partial(_reindex, table))
            results.count(result, tables=1)


def _reindex(table: sa.Table, connection: sa.Connection) -> None:
    verb = "REINDEX TABLE" if connection.dialect.name == "postgresql" else "REINDEX"
    connection.exec_driver_sql(f"{verb} {connection.dialect.identifier_preparer.format_table(table)}")
