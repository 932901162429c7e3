"""A table as JSON lines: the columns' names, and then a list for each row, with bytes in base64."""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from hardbank.shared.errors import InvalidInputError

_MAX_LINE_BYTES = 256 * 1024 * 1024
_encode = json.JSONEncoder(separators=(",", ":"), default=lambda data: base64.b64encode(data).decode()).encode


def lines(rows: Iterable[Sequence[object]]) -> bytes:
    return "".join([f"{_encode(tuple(row))}\n" for row in rows]).encode()


class Parser:
    """Takes a table's bytes cut anywhere. SQLite would store a value of any type, so the types are checked here."""

    def __init__(self, table: sa.Table) -> None:
        self.table = table
        self._kinds: dict[str, type] = {}
        self._rest = b""

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        *whole, self._rest = (self._rest + data).split(b"\n")
        try:
            if len(self._rest) > _MAX_LINE_BYTES:
                raise ValueError
            if whole and not self._kinds:
                self._read_header(json.loads(whole.pop(0)))
            return [self._row(json.loads(line)) for line in whole]
        except (ValueError, TypeError, RecursionError):
            raise self._unfit("a row does not fit its columns") from None

    def finish(self) -> None:
        if self._rest or not self._kinds:
            raise self._unfit("it is missing or cut short")

    def _read_header(self, columns: list[str]) -> None:
        if sorted(columns) != sorted(self.table.c.keys()):
            raise self._unfit("its columns are not those of its revision")
        self._kinds = {name: self.table.c[name].type.python_type for name in columns}

    def _row(self, values: list[Any]) -> dict[str, Any]:
        row = {}
        for (name, kind), value in zip(self._kinds.items(), values, strict=True):
            if value is None:
                pass
            elif kind is bytes:
                value = base64.b64decode(value, validate=True)
            elif type(value) is not kind or (isinstance(value, int) and not -(2**63) <= value < 2**63):
                raise TypeError
            row[name] = value
        return row

    def _unfit(self, why: str) -> InvalidInputError:
        return InvalidInputError(f"the backup's table {self.table.name} cannot be used: {why}", reason="BAD_BACKUP")
