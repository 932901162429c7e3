"""The socket on which a process's own services, and its user's commands, reach it."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hardbank.shared.hashing import digest


@contextmanager
def private_socket(lasting_for: Path | None = None) -> Iterator[str]:
    """Only this user can enter its folder. A home's server keeps one address, so that callers outlast its restart."""
    folder = (lasting_for and _folder_of(lasting_for)) or tempfile.mkdtemp(prefix="hardbank-")
    address = f"unix:{folder}/grpc"
    try:
        yield address
    finally:
        remove_socket(address)


def remove_socket(address: str) -> None:
    """Removes a private socket and the folder that was made for it."""
    socket = Path(address.removeprefix("unix:"))
    with suppress(OSError):
        if socket.is_socket():
            socket.unlink()
        socket.parent.rmdir()


def _folder_of(home: Path) -> Path | None:
    """Anyone can work the name out, so a folder that is not this user's alone is passed over."""
    folder = Path(tempfile.gettempdir(), f"hardbank-{digest(os.getuid(), str(home.resolve()))[:12]}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    found = folder.lstat()
    return folder if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), stat.S_IFDIR | 0o700) else None
