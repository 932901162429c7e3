"""Printing. Results go to standard output and all else to standard error. Users' text stays text."""

import json
import logging
import string
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hardbank.shared.escapes import for_terminal

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_UNFINISHED = 3

_log = logging.getLogger("hardbank.terminal")


def out(text: str = "") -> None:
    print(for_terminal(text))


def err(text: str = "", level: int = logging.INFO) -> None:
    if _log.level:
        _log.log(level, "%s", text)
    else:
        print(for_terminal(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    err(f"Warning: {text}", logging.WARNING)


def fail(text: str) -> None:
    err(f"Error: {text}", logging.ERROR)


def send_to_log() -> None:
    """Sends messages to the log, for a server whose standard error must hold only JSON lines."""
    _log.setLevel(logging.INFO)


def out_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def short_time(field: str, length: int = 16) -> Callable[[Mapping[str, Any]], str]:
    """A table's cell for a document's time, by default to the minute."""
    return lambda document: (document[field] or "")[:length].replace("T", " ")


def table(rows: Sequence[Sequence[object]], *, numeric: Sequence[int] = (), indent: str = "") -> None:
    """Aligns the columns, those in `numeric` to the right."""
    cells = [list(map(_cell, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gaps[at] + cell if at in numeric else cell + gaps[at] for at, cell in enumerate(row)]
        out((indent + "  ".join(padded)).rstrip())


def print_passage(passage: str) -> None:
    if passage:
        out("\n" + textwrap.indent(passage, "  | ", lambda line: True))


def print_options(options: Sequence[str], key: str) -> None:
    for letter, option in zip(string.ascii_uppercase, options, strict=False):
        out(f"  {letter}. {option}{'  (key)' if letter == key else ''}")


def _cell(value: object) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
