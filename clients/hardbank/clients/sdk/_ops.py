"""Backups and the other maintenance actions."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._connection import Connection, number_of, pages
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import HardbankError, InvalidInputError
from hardbank.shared.maintenance import actions
from hardbank.shared.maintenance.archive import CHUNK_BYTES, Manifest, Reader, saving
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.ops_pb2 import Operation, OperationOptions

_DEADLINE_SECONDS = actions.LONGEST.total_seconds() + 3600  # The server keeps the real time-out.


class _UnfinishedError(Exception):
    pass


@checked
class Ops:
    """`Client.ops`. Each action returns its ended Operation. A failure is not raised: read its `state`."""

    def __init__(self, connection: Connection, config: HardbankSection) -> None:
        self._connection = connection
        self._config = config

    @property
    def place(self) -> str:
        """The server or home that these calls act on."""
        config = self._config
        return config.server or ("the PostgreSQL database" if config.database_url else str(config.home.absolute()))

    def actions(self) -> list[pb.ActionInfo]:
        return list(self._connection.stubs().ops.ListActions(pb.ListActionsRequest()).actions)

    def history(self) -> Iterator[Operation]:
        """Lists the operations, the newest first."""
        for page in pages(self._connection.stubs().ops.ListOperations, pb.ListOperationsRequest()):
            yield from page.operations

    def get(self, operation_id: str) -> Operation:
        return self._connection.stubs().ops.GetOperation(pb.GetOperationRequest(operation_id=operation_id)).operation

    def run(
        self,
        action: str,
        *,
        confirm: bool = False,
        dry_run: bool = False,
        older_than: timedelta | None = None,
        read_videos: bool = False,
        timeout: timedelta | None = None,
    ) -> Operation:
        """Runs prune-spans, prune-frames, check-materials, prune-materials or reindex."""
        number = number_of("action", action, {each: actions.NAMES[each] for each in actions.ACTIONS}, "NO_SUCH_ACTION")
        options = OperationOptions(dry_run=dry_run, confirmation=action * confirm, read_videos=read_videos)
        if older_than is not None:
            options.older_than.FromTimedelta(older_than)
        request = pb.StartOperationRequest(
            action=number, options=_limited(options, timeout), request_id=uuid.uuid4().hex
        )
        stubs = self._connection.stubs(for_work=True)
        operation = stubs.ops.StartOperation(request).operation
        while operation.state == pb.OPERATION_STATE_RUNNING:
            asked = pb.GetOperationRequest(operation_id=operation.operation_id, wait=True)
            operation = stubs.ops.GetOperation(asked).operation
        return operation

    def back_up(
        self, path: str | Path, *, with_videos: bool = True, force: bool = False, timeout: timedelta | None = None
    ) -> Operation:
        """Writes a backup. The file appears only once it is whole, and has been read back and verified."""
        path, operation = Path(path), Operation()
        if path.exists() and not (force and path.is_file()):
            advice = "Give --force to replace it" if path.is_file() else "Name a file"
            raise InvalidInputError(f"{path} exists already. {advice}", reason="FILE_EXISTS")
        config = self._config
        if not (config.server or config.database_url or config.home.is_dir()):  # An empty backup would pass for one.
            raise InvalidInputError(f"there is no home at {self.place} to back up", reason="NO_HOME")
        request = pb.CreateBackupRequest(options=_limited(OperationOptions(without_videos=not with_videos), timeout))
        try:
            with suppress(_UnfinishedError), saving(path) as file:
                for response in self._connection.stubs().ops.CreateBackup(request, timeout=_DEADLINE_SECONDS):
                    file.write(response.data)
                    operation = response.operation
                if operation.state != pb.OPERATION_STATE_SUCCEEDED:
                    raise _UnfinishedError
                file.flush()
                _verified(file, "the backup as it was written")
        except OSError as error:
            raise HardbankError(f"cannot write {path}: {error.strerror}", reason="UNWRITABLE_FILE") from error
        return operation

    def verify(self, path: str | Path) -> Manifest:
        """Checks every byte of a backup against its manifest. It calls no service."""
        with _opened(Path(path)) as file:
            return _verified(file, str(path))

    def restore(
        self, path: str | Path, *, confirm: bool = False, dry_run: bool = False, timeout: timedelta | None = None
    ) -> Operation:
        options = _limited(OperationOptions(dry_run=dry_run, confirmation="restore" * confirm), timeout)

        def messages(file: IO[bytes]) -> Iterator[pb.RestoreBackupRequest]:
            yield pb.RestoreBackupRequest(options=options)
            with suppress(OSError, ValueError):  # The server finds the file cut short, or has answered already.
                while data := file.read(CHUNK_BYTES):
                    yield pb.RestoreBackupRequest(data=data)

        with _opened(Path(path)) as file:
            stubs = self._connection.stubs(for_work=True)
            return stubs.ops.RestoreBackup(messages(file), timeout=_DEADLINE_SECONDS).operation


def _limited(options: OperationOptions, timeout: timedelta | None) -> OperationOptions:
    if timeout is not None:
        options.timeout.FromTimedelta(timeout)
    return options


def _opened(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}", reason="UNREADABLE_FILE") from error


def _verified(file: IO[bytes], label: str) -> Manifest:
    backup = Reader(file, label)
    for _ in backup.every_chunk():
        pass
    return backup.manifest
