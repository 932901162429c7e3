"""Restores a backup. Every store has replaced its rows in an open transaction before any of them commits."""

import asyncio
import errno
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

from hardbank.services.ops.actions import require_no_campaign_at_work
from hardbank.services.ops.backups.create import back_up
from hardbank.services.ops.calls import StoreStream
from hardbank.services.ops.runner import Job
from hardbank.shared import names
from hardbank.shared.errors import DiskFullError, HardbankError
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.archive import STORES, Reader, saving
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import maintenance_pb2 as pb
from hardbank.v1.maintenance_pb2 import LoadStoreRequest
from hardbank.v1.materials_pb2 import UploadMediaRequest
from hardbank.v1.ops_pb2 import OperationResult


@dataclass(frozen=True)
class Restorer:
    peers: Peers
    home: Path
    # Runs while no campaign can start. DBOS knows runs that the restored campaigns have yet to make.
    forget_workflows: Callable[[], Awaitable[None]]
    after: Callable[[], None]

    async def restore(self, upload: AsyncIterator[bytes], job: Job) -> str:
        operation, result = job.operation, job.operation.result
        if not operation.options.dry_run:
            await require_no_campaign_at_work(self.peers)  # Only to refuse early. The transaction checks again.
        with self._using_the_disk(), tempfile.TemporaryFile(dir=self.home) as spool, ExitStack() as calls:
            async for data in upload:
                await asyncio.to_thread(spool.write, data)
            spool.flush()
            backup = Reader(spool, "the file")
            async for _ in _in_a_thread(backup.every_chunk()):
                pass
            streams = await self._stage(backup, calls, result)
            results.count(result, videos=len(backup.manifest.videos()))
            if not backup.manifest.with_videos:
                results.note(
                    result, "no_videos", "It holds no video files. check-materials finds any that are missing."
                )
            when = f"{backup.manifest.time:%Y-%m-%d %H:%M:%S} UTC"
            if operation.options.dry_run:
                return f"The backup of {when} is whole, and can be restored here."
            await self._add_videos(backup)
            earlier = await self._save_present_state(operation.operation_id)
            results.note(result, "earlier_state", f"The state before the restore is in {earlier}, on the server.")
            prepared = OperationResult()
            await self._prepare(streams, prepared)
            operation.partly_restored = True
            await job.make_uninterruptible()
            await self._commit_or_go_back(streams, calls, earlier, job)
        results.merge(result, prepared)
        self.after()
        return f"Restored the state of {when}, with {names.counted(result.counts['campaigns'], 'campaign')}."

    async def _stage(self, backup: Reader, calls: ExitStack, result: OperationResult) -> dict[str, StoreStream]:
        streams = {}
        for store in filter(backup.manifest.revisions.__contains__, STORES):
            streams[store] = stream = StoreStream(self.peers, store, "LoadStore", calls)
            revisions = backup.manifest.revisions[store]
            await stream.ask(LoadStoreRequest(step=pb.LOAD_STEP_OPEN, store=store, revisions=revisions))
            for table, member in backup.manifest.tables(store).items():
                async for data in _in_a_thread(backup.chunks(member)):
                    taken = await stream.ask(LoadStoreRequest(step=pb.LOAD_STEP_DATA, table=table, data=data))
                    results.merge(result, taken.result)
            await stream.ask(LoadStoreRequest(step=pb.LOAD_STEP_CHECK))
        return streams

    async def _add_videos(self, backup: Reader) -> None:
        """They are stored by content, so this replaces nothing but a damaged copy."""

        async def messages(name: str) -> AsyncIterator[UploadMediaRequest]:
            member = backup.manifest.members[name]
            yield UploadMediaRequest(sha256=member.sha256, size=member.size)
            async for data in _in_a_thread(backup.chunks(name)):
                yield UploadMediaRequest(data=data)

        for name in backup.manifest.videos():
            try:
                await self.peers.materials.UploadMedia(messages(name))
            except grpc.RpcError as error:  # An upload that is refused midway can lose its cause.
                advice = "`hardbank doctor` checks Materials and its disk"
                raise HardbankError(f"a video could not be stored: {as_ours(error)}. {advice}") from error

    async def _save_present_state(self, operation_id: str) -> Path:
        path = self.home / "backups" / f"before-{operation_id}.zip"
        path.parent.mkdir(exist_ok=True)

        async def write(data: bytes) -> None:
            await asyncio.to_thread(lambda: file.write(data))

        with saving(path) as file:
            await back_up(self.peers, write, OperationResult(), with_videos=False)
        return path

    async def _prepare(self, streams: Mapping[str, StoreStream], result: OperationResult) -> None:
        for stream in streams.values():
            results.merge(result, (await stream.ask(LoadStoreRequest(step=pb.LOAD_STEP_PREPARE))).result)
        await self.forget_workflows()

    async def _commit_or_go_back(
        self, streams: Mapping[str, StoreStream], calls: ExitStack, earlier: Path, job: Job
    ) -> None:
        try:
            await _commit(streams)
        except Exception as error:
            cause = as_ours(error) or repr(error)
            calls.close()
            try:
                with earlier.open("rb") as file:
                    streams = await self._stage(Reader(file, str(earlier)), calls, OperationResult())
                await self._prepare(streams, OperationResult())
                await _commit(streams)
            except Exception:
                raise HardbankError(
                    f"{cause}. Only some services may have been restored. Restore again, or go back with {earlier}"
                ) from error
            job.operation.partly_restored = False
            raise HardbankError(f"{cause}. The earlier state was put back") from error
        job.operation.partly_restored = False

    @contextmanager
    def _using_the_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else HardbankError
            raise kind(f"the server cannot write to {self.home}: {error.strerror}") from error


async def _commit(streams: Mapping[str, StoreStream]) -> None:
    """The tokens go last: they are the one thing that going back would not undo."""
    for store in sorted(streams, key=lambda name: name == "access"):
        await streams[store].ask(LoadStoreRequest(step=pb.LOAD_STEP_COMMIT))


async def _in_a_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
