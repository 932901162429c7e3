"""The socket on which a process's own services, and its user's commands, reach it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def private_socket() -> Iterator[str]:
    address = f"unix:{tempfile.mkdtemp(prefix='hardbank-')}/grpc"  # Only this user can enter the folder.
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
