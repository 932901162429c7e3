"""Checks the folders that a process writes to."""

import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hardbank.shared import names
from hardbank.shared.maintenance.checks import Subject
from hardbank.v1.ops_pb2 import Check

_FULL_BYTES = 100 * 10**6
_LOW_BYTES = 10**9
_MAKE_ROOM = "Free some space or move the folder. `hardbank ops prune-frames` and `prune-materials` give some back."


def of_home(home: Path) -> Iterator[Check]:
    yield (found := of_folder("home", home, "--home or HARDBANK_HOME"))
    if not found.remedy and home.is_dir() and home.stat().st_mode & (stat.S_IROTH | stat.S_IXOTH):
        yield Subject("disk", "home's permissions").warning(
            "every user of this machine can enter the home, which holds answer keys", f"chmod o-rwx {home}"
        )


def of_folder(name: str, path: Path, setting: str) -> Check:
    """Leaves nothing behind, and makes no folder."""
    subject, path = Subject("disk", name), path.absolute()
    try:
        there = next(each for each in (path, *path.parents) if each.exists())
        if (free := shutil.disk_usage(there).free) < _FULL_BYTES:
            return subject.failed(f"{path} has only {names.size(free)} free", _MAKE_ROOM)
        with tempfile.TemporaryFile(dir=there, buffering=0) as file:
            file.write(b"?")
    except OSError as error:
        remedy = f"Make it a folder that this user can write to, or name another with {setting}."
        return subject.failed(f"{path} cannot be written to: {error.strerror}", remedy)
    if free < _LOW_BYTES:
        return subject.warning(f"{path} has only {names.size(free)} free", _MAKE_ROOM)
    return subject.ok(f"{path} {'is writable' if there == path else 'can be made'}, with {names.size(free)} free")
