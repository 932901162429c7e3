"""Parses JSON strictly, and checks the type of each value taken from a file."""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from hardbank.shared.errors import InvalidInputError

MAX_NESTING = 64
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_WHOLE = re.compile(r"([+-]?[0-9]{1,30})[.,]0+")
_CLOCK = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,4}):([0-9]{1,2}(?:[.,][0-9]{1,9})?)")
_DECIMAL = re.compile(r"[0-9]{1,12}(?:\.[0-9]{0,20})?")


class BadValueError(Exception):
    """A fault whose place is not known yet. `located` adds it."""


class _Written(float):
    """A number that remembers its spelling, so that the option 2.50 is not shown as 2.5."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except BadValueError as error:
        raise InvalidInputError(printable(f"{place}: {error}"), reason="BAD_FILE") from error


def printable(message: str) -> str:
    return message.encode("utf-8", "backslashreplace").decode()


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    with located(name):
        if not text.strip():
            raise BadValueError("the file is empty")
        try:
            return json.loads(text, object_pairs_hook=_without_conflicts, parse_float=_Written)
        except json.JSONDecodeError as error:
            place = f"{name}, line {error.lineno + first_line - 1}, column {error.colno}"
            raise InvalidInputError(f"{place}: not valid JSON: {error.msg}", reason="BAD_FILE") from error
        except RecursionError as error:
            raise BadValueError("the JSON is nested too deeply") from error
        except ValueError as error:
            raise BadValueError("the JSON holds a number that is too long") from error


def check_storable(value: Any, field: str, depth: int = 0) -> None:
    """Refuses what Python's parser lets through, but JSON and UTF-8 cannot hold."""
    if isinstance(value, str):
        if _SURROGATE.search(value):
            raise BadValueError(f"{field} holds half of a surrogate pair, which is no character")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise BadValueError(f"{field} holds NaN or an infinite number; write null for a missing value")
    elif isinstance(value, list | dict):
        if depth >= MAX_NESTING:
            raise BadValueError(f"{field} is nested more than {MAX_NESTING} levels deep")
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            check_storable(part, field, depth + 1)


def as_text(value: Any, field: str) -> str:
    """Text, or a number as it was written. Null is empty."""
    if value is None:
        return ""
    if type(value) is str and value.isascii():  # The usual case, which needs no check.
        return value
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _wrong_type(value, field, "text")
    check_storable(value, field)
    return value.spelling if isinstance(value, _Written) else str(value)


def as_id(value: Any, field: str) -> str:
    text = as_text(value, field)
    return without_zero_fraction(text) if isinstance(value, float) else text


def as_list(value: Any, field: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise _wrong_type(value, field, "a list")
    return value or []


def as_object(value: Any, field: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _wrong_type(value, field, "an object")
    return value


def as_seconds(value: Any, field: str) -> float:
    """A number, digits in a string, or a clock time such as "01:02.5"."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e300:
        return float(value)
    if isinstance(value, str):
        if _DECIMAL.fullmatch(value.strip()):
            return float(value)
        if clock := _CLOCK.fullmatch(value.strip()):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    raise _wrong_type(value, field, "a number of seconds from 0")


def without_nan(value: Any) -> Any:
    """NaN is how a data frame writes an empty cell."""
    return None if isinstance(value, float) and math.isnan(value) else value


def without_zero_fraction(text: str) -> str:
    """Spreadsheets and data frames write 2 as 2.0."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def field_name(name: str) -> str:
    """The same for "Question ID", "question-id" and "questionId"."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())).lower()


def _wrong_type(value: Any, field: str, wanted: str) -> BadValueError:
    kinds: dict[type, str] = {dict: "an object", list: "a list", type(None): "missing or null"}
    found = kinds.get(type(value)) or json.dumps(value, ensure_ascii=False)[:60]
    return BadValueError(f"{field} must be {wanted}, but is {found}")


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python's parser would silently keep the last of two values."""
    result = {sys.intern(key): value for key, value in pairs}  # Or each line of a file keeps its own copy of the names.
    if len(result) < len(pairs):
        for key, value in pairs:
            if value is not result[key] and value != result[key]:
                raise BadValueError(f'"{key}" appears twice in one object, with different values')
    return result
