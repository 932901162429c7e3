"""Counts the records of JSON as it streams by, holding about a megabyte of it at a time."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from hardbank.clients.formats.containers.records import check_rows

_AHEAD = 256 * 1024  # Characters. A shorter value is parsed whole, and a longer one a member at a time.
_BETWEEN = re.compile(r"[\s,:\ufeff]*")
_IN_A_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_parse = json.JSONDecoder().raw_decode


def count_records(chunks: Iterator[str], is_record: Callable[[Collection[str]], bool], room: int, name: str) -> int:
    """The outermost objects whose keys are a record's, until there are more than `room` or the JSON has a fault.

    It refuses any list or map that has more members than a file may have rows.
    """
    counter = _Counter(chunks, is_record, room, name)
    with suppress(ValueError, RecursionError):  # Parsing it says what is wrong.
        counter.members()
    return counter.records


class _Counter:
    def __init__(
        self, chunks: Iterator[str], is_record: Callable[[Collection[str]], bool], room: int, name: str
    ) -> None:
        self._chunks, self._room, self._name = chunks, room, name
        self._is_record = lru_cache(1024)(is_record)
        self._text, self._at = "", 0
        self.records = 0

    def members(self, *, has_keys: bool = False) -> None:
        """Reads to the end of the list or map that it is in, or else of the file."""
        before, count, keys = self.records, 0, list[str]()
        while self.records <= self._room and (sign := self._next_sign()):
            if sign in "]}":
                self._at += 1
                if keys and self._is_record(tuple(keys)):
                    self.records = before + 1
                return
            value = self._value(sign)
            if has_keys and count % 2 == 0 and count < 200 and isinstance(value, str):
                keys.append(value)
            count += 1
            check_rows(count >> has_keys, self._name)

    def _value(self, sign: str) -> Any:
        """None for one that is too long to hold."""
        try:
            value, self._at = _parse(self._text, self._at)
        except ValueError:
            self._at += 1
            if sign == '"':
                self._skip_string()
            elif sign in "[{" and len(self._text) - self._at >= _AHEAD // 2:
                self.members(has_keys=sign == "{")
            else:
                raise
            return None
        if sign in "[{":
            self.records += self._within(value)
        return value

    def _within(self, value: dict[str, Any] | list[Any]) -> int:
        if isinstance(value, dict) and self._is_record(tuple(value)):
            return 1
        parts = value.values() if isinstance(value, dict) else value
        return sum(self._within(part) for part in parts if type(part) in (dict, list))

    def _next_sign(self) -> str:
        while True:
            self._skip(_BETWEEN)
            if len(self._text) - self._at >= _AHEAD or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _skip_string(self) -> None:
        self._skip(_IN_A_STRING)
        if self._text.startswith('"', self._at):
            raise ValueError("the string is not valid")
        while not self._text.startswith('"', self._at):
            if not self._read_on():
                raise ValueError("the string never ends")
            self._skip(_IN_A_STRING)
        self._at += 1

    def _skip(self, pattern: re.Pattern[str]) -> None:
        self._at = pattern.match(self._text, self._at).end()  # type: ignore[union-attr]

    def _read_on(self) -> bool:
        if chunk := next(self._chunks, ""):
            self._text, self._at = self._text[self._at :] + chunk, 0
        return bool(chunk)
