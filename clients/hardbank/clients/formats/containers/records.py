"""What every container gives: records with their rows, and what was wrong on the way."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any, Literal, NamedTuple

import pydantic

from hardbank.shared import limits, wording
from hardbank.shared.domain.bank_checks import Problem
from hardbank.shared.errors import InvalidInputError

AMBIGUOUS_KEY = "ambiguous_key"

IsHeader = Callable[[Collection[str]], bool] | None  # None when the user has said that there is no header.


class Step(pydantic.BaseModel):
    """One level on the way from the top of a JSON document down to its records."""

    kind: Literal["list", "map", "member", "columns"]
    name: str = ""  # The field that a map's keys stand for, or the member that leads on.
    shared: dict[str, str] = {}  # Other members that the records below inherit, and their names there.
    constants: dict[str, Any] = {}  # Other members that describe the whole file.


class Shape(pydantic.BaseModel):
    """What holds the records."""

    container: str  # json, jsonl, csv, xlsx, parquet, or what another `Format` calls itself.
    path: str = ""  # Within a folder.
    sheet: str = ""
    is_one_of_sheets: bool = False
    delimiter: str = ","
    has_header: bool = True
    steps: list[Step] = []
    unnamed: list[str] = []  # Columns with an empty heading.

    @property
    def name(self) -> str:
        """Tells it from the bank's other files and sheets."""
        return self.sheet if self.is_one_of_sheets else self.path.removesuffix(PurePosixPath(self.path).suffix)

    @property
    def is_table(self) -> bool:
        return self.container in ("csv", "xlsx")


class Record(NamedTuple):
    row: int
    fields: dict[str, Any]
    fault: str = ""  # Why it could not be read.


@dataclass
class Source:
    """One file, or one sheet."""

    name: str
    shape: Shape
    records: list[Record] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # Of each row that could not be read, by its number. No stray delimiter can have moved that cell.
    first_cells: dict[int, dict[str, str]] = field(default_factory=dict)

    def add(self, record: Record) -> None:
        self.records.append(record)
        check_rows(len(self.records), self.name)

    def warn(self, kind: str, message: str, row: int = 0) -> None:
        self.problems.append(Problem("warning", kind, message, self.name, row))


class Format(NamedTuple):
    """A kind of file that is recognised by its first bytes."""

    suffixes: tuple[str, ...]  # By which its files are found in a folder or zip.
    magic: bytes
    read: Callable[[bytes, str, IsHeader, str | None], list[Source]]  # Takes the content, its name, and --sheet last.
    count_rows: Callable[[IO[bytes], IsHeader], int] | None = None  # Where that needs no reading of them.


class NoBankError(InvalidInputError):
    """The file is sound, but holds something else. In a folder, it is passed over."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}", reason="UNKNOWN_LAYOUT")


def no_question(name: str, columns: Sequence[str]) -> NoBankError:
    if not columns:
        return NoBankError(name, "the bank holds no questions")
    advice = wording.option("--field", "question=NAME")
    return NoBankError(name, f"no field holds a question ({listed(columns)}); name it with {advice}")


def listed(columns: Sequence[str]) -> str:
    return "it has " + ", ".join(f'"{column[:40]}"' for column in columns[:15]) + (", …" if len(columns) > 15 else "")


def check_rows(count: int, name: str) -> None:
    if count > limits.MAX_QUESTIONS:
        raise InvalidInputError(f"{name}: it has more than {limits.MAX_QUESTIONS:,} rows", reason="TOO_LARGE")


def check_columns(count: int, name: str) -> None:
    if count > limits.MAX_COLUMNS:
        raise InvalidInputError(f"{name}: it has more than {limits.MAX_COLUMNS:,} columns", reason="TOO_LARGE")


def check_unpacked(size: int, name: str) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        limit = limits.MAX_UNPACKED_BYTES // 2**30
        raise InvalidInputError(f"{name}: unpacked, it is larger than {limit} GiB", reason="TOO_LARGE")


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
