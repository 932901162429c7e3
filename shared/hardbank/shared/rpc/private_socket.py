"""The socket on which a process's own services, and its user's commands, reach it."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hardbank.shared import disks
from hardbank.shared.errors import PreconditionError
from hardbank.shared.hashing import digest

# A socket's path may have 103 bytes on macOS, of which ours add 27. gRPC reads the address as a URI.
_FITS_AN_ADDRESS = re.compile(r"/[\w./+@=-]{0,75}", re.ASCII)


@contextmanager
def private_socket(lasting_for: Path | None = None) -> Iterator[str]:
    """Only this user can enter its folder. A home's server keeps one address, so that callers outlast its restart."""
    folder = (lasting_for and _folder_of(lasting_for)) or tempfile.mkdtemp(prefix="hardbank-", dir=_parent())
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


def _parent() -> str:
    """The folder for temporary files, unless a socket cannot be made there."""
    for folder in (os.environ.get("TMPDIR", ""), "/tmp", "/dev/shm"):
        if _FITS_AN_ADDRESS.fullmatch(folder) and os.access(folder, os.W_OK) and not disks.is_full(Path(folder)):
            return folder
    raise PreconditionError(
        "there is no folder for hardbank's socket. Set TMPDIR to one with room and a short, plain path",
        reason="NO_TEMPORARY_FOLDER",
    )


def _folder_of(home: Path) -> Path | None:
    """Anyone can work the name out, so a folder that is not this user's alone is passed over."""
    folder = Path(_parent(), f"hardbank-{digest(os.getuid(), str(home.resolve()))[:12]}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    found = folder.lstat()
    return folder if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), stat.S_IFDIR | 0o700) else None
