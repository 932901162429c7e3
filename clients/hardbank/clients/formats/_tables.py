"""Reads CSV and TSV as spreadsheets save them. Every cell stays text."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hardbank.clients.formats._values import BadValueError, field_name, located

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50


class Table(NamedTuple):
    headings: dict[str, str]  # Each column's `field_name`, and its heading as written.
    rows: list[tuple[int, dict[str, str]]]  # The row as a spreadsheet numbers it, and its cells by `field_name`.


def read_table(text: str, name: str, is_header: Callable[[Collection[str]], bool]) -> Table | None:
    """The rows below the first one that `is_header` accepts. None when no delimiter gives such a row."""
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            for number, cells in enumerate(islice(_reader(text, delimiter, strict=False), _HEADER_WITHIN), 1):
                if is_header([field_name(cell) for cell in cells]):
                    return _table(islice(_numbered(text, delimiter, name), number - 1, None), name)
    return None


def _reader(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _numbered(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        # Strict, because an unclosed quote would otherwise swallow the rows after it.
        for number, cells in enumerate(_reader(text, delimiter, strict=True), 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        with located(f"{name}, row {number + 1}"):
            raise BadValueError(
                f"a quotation mark is unclosed or misplaced, or a cell is too long ({error})"
            ) from error


def _table(rows: Iterator[tuple[int, list[str]]], name: str) -> Table:
    number, header = next(rows)
    with located(f"{name}, row {number}"):
        headings = _headings(header)
    table = Table(headings, [])
    for number, cells in rows:
        if any(cells[len(header) :]):
            with located(f"{name}, row {number}"):
                raise BadValueError(
                    f"it has {len(cells)} cells and the header has {len(header)}; quote cells that hold the delimiter"
                )
        if any(cells) and cells != header:  # Files that were joined repeat their header.
            table.rows.append((number, dict(zip(headings, cells + [""] * len(header), strict=False))))
    return table


def _headings(header: list[str]) -> dict[str, str]:
    headings: dict[str, str] = {}
    for position, heading in enumerate(header, 1):
        written = heading or f"column_{position}"
        if field_name(written) in headings:
            raise BadValueError(f'the column "{written}" appears twice')
        headings[field_name(written)] = written
    return headings
