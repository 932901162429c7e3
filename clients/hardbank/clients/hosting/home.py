"""The locks that let one process at a time run a home's services.

The owner holds the home's lock and writes its address to a file. Each process that calls it holds a lock of its own,
which the owner waits for before it stops. The system frees the locks of a process that is killed.
"""

import errno
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from hardbank.shared.errors import InvalidInputError, PreconditionError, require_unix
from hardbank.shared.rpc.private_socket import remove_socket

_CALLER_WAIT_SECONDS = 10


@dataclass(frozen=True)
class Owner:
    address: str
    socket: str
    pid: int
    long_lived: bool

    @property
    def is_ours(self) -> bool:
        """Whether this process can reach the private socket, which another user or container cannot."""
        return os.access(self.socket.removeprefix("unix:"), os.W_OK)


class Home:
    def __init__(self, path: Path) -> None:
        require_unix()
        self.path = path
        self._run = path / "run"
        self._owner_file = self._run / "owner.json"
        self._lock = FileLock(self._run / "owner.lock", thread_local=False)
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)  # Whoever can read it has every answer key and secret.
            self._run.mkdir(exist_ok=True)
            (self._run / "owner.lock").touch()
        except OSError as error:
            raise InvalidInputError(f"cannot use {path} as hardbank's home: {error.strerror}") from error

    def try_to_own(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        except NotImplementedError as error:
            message = f"{self.path} is on a file system that has no locks. Move the home to a local disk"
            raise PreconditionError(message, reason="UNSAFE_HOME") from error
        if dead := self.owner():
            remove_socket(dead.socket)
        self._owner_file.unlink(missing_ok=True)
        return True

    def release(self) -> None:
        self._lock.release()

    def owner(self) -> Owner | None:
        """The process that last wrote its address. It may have been killed since."""
        try:
            return Owner(**json.loads(self._owner_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    @contextmanager
    def announcing(self, address: str, socket: str, *, long_lived: bool) -> Iterator[None]:
        draft = self._owner_file.with_suffix(".tmp")
        try:
            draft.write_text(json.dumps(asdict(Owner(address, socket, os.getpid(), long_lived))))
            draft.replace(self._owner_file)
        except OSError as error:  # The home can still be read. Other commands wait for its lock.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        try:
            yield
        finally:
            self._owner_file.unlink(missing_ok=True)
            if not long_lived:
                self._wait_for_callers()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        path = self._run / f"guest-{secrets.token_hex(8)}.lock"
        with FileLock(path, thread_local=False):
            yield
        path.unlink(missing_ok=True)

    def _wait_for_callers(self) -> None:
        for path in self._run.glob("guest-*.lock"):
            with suppress(Timeout), FileLock(path, timeout=_CALLER_WAIT_SECONDS):
                pass
            path.unlink(missing_ok=True)
