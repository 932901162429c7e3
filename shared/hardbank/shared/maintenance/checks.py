"""Makes the doctor's findings."""

from collections.abc import Callable
from dataclasses import dataclass

from hardbank.shared import names
from hardbank.shared.errors import HardbankError
from hardbank.v1 import ops_pb2 as pb
from hardbank.v1.ops_pb2 import Check

AREAS = ("config", "services", "database", "models", "disk")
STATUSES = names.short(list(pb.CheckStatus.items()))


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
