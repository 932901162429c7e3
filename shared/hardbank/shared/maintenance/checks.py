"""The doctor's findings, and the checks that both the client and a service make."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import HardbankError
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.ops_pb2 import Check

AREAS = ("config", "services", "database", "models", "disk")
STATUSES = names.short(list(pb.CheckStatus.items()))

_PREFIX = "HARDBANK_"
_VARIABLES_ONLY = ("CONFIG", "REVIEWER", "SERVICE_KEY", "TOKEN", "TRACE_CONTENT")
_FULL_BYTES = 100 * 10**6
_LOW_BYTES = 10**9
_MAKE_ROOM = "Free some space or move the folder. `hardbank ops prune-frames` and `prune-materials` give some back."


@dataclass(frozen=True)
class Subject:
    area: str
    name: str

    def ok(self, detail: str) -> Check:
        return self._check(pb.CHECK_STATUS_OK, detail, "")

    def warning(self, detail: object, remedy: str) -> Check:
        return self._check(pb.CHECK_STATUS_WARNING, detail, remedy)

    def failed(self, detail: object, remedy: str) -> Check:
        return self._check(pb.CHECK_STATUS_FAILED, detail, remedy)

    def trying(self, attempt: Callable[[], object], detail: str, remedy: str) -> Check:
        try:
            attempt()
        except HardbankError as error:
            return self.failed(error, remedy)
        return self.ok(detail)

    def _check(self, status: pb.CheckStatus.ValueType, detail: object, remedy: str) -> Check:
        """A path can hold bytes that are no text, which protobuf would refuse."""
        name, said, remedy = (
            str(each).encode(errors="backslashreplace").decode() for each in (self.name, detail, remedy)
        )
        return Check(area=self.area, name=name, status=status, detail=said, remedy=remedy)


def of_variables() -> Iterator[Check]:
    """Finds misspelt variables. Only near misses count, since Kubernetes sets variables with this prefix too."""
    known = [*_VARIABLES_ONLY, *(name.upper() for name in HardbankSection.model_fields)]
    for variable in sorted(os.environ):
        name = variable.removeprefix(_PREFIX)
        if (
            name != variable
            and name not in known
            and (close := difflib.get_close_matches(name.upper(), known, 1, 0.85))
        ):
            yield Subject("config", variable).warning(
                "nothing reads this variable", f"Rename it to {_PREFIX}{close[0]}."
            )


def of_folder(name: str, path: Path, setting: str) -> Check:
    """Checks that a folder can be written to and has room. It leaves nothing behind, and makes no folder."""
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
