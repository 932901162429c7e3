"""Refuses files that are past a limit while they stream by, before anything has to hold them.

A quick pass counts line ends and commas. Only where those leave a doubt does a second pass count the rows. Neither
may count too many, and the readers check what both miss.
"""

import csv
import io
import json
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice

from hardbank.clients.formats.containers import tables
from hardbank.clients.formats.containers.embedded_images import may_hold_images
from hardbank.clients.formats.containers.json_counts import count_records
from hardbank.clients.formats.containers.reader import FORMATS, File, is_json, is_json_lines, opened
from hardbank.clients.formats.containers.records import IsHeader, check_columns, check_rows
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError

_CHUNK = 128 * 1024  # Characters. A row with more delimiters than that is refused before it is split.
_VALUES_A_ROW = 4  # JSON with fewer values for each row allowed is small enough to be parsed, and counted then.


def check_files(files: Sequence[File], is_header: IsHeader, name: str) -> None:
    """Refuses too many rows in one file or in all, too many lines, and a line that is too long."""
    most = 0.0
    for file in files:
        with _unless_unreadable():
            most += _most_rows(file, is_header, limits.MAX_QUESTIONS - most)
    rows = 0
    for file in files if most > limits.MAX_QUESTIONS else ():
        with _unless_unreadable():
            rows += (own := _rows(file, is_header, limits.MAX_QUESTIONS - rows, is_alone=file.name == name))
            check_rows(rows, file.name if rows == own else name)


def check_subtitles(file: File) -> None:
    cues = 0
    for chunk in _lines_checked(_text(file), file.name, limits.MAX_SUBTITLE_LINES):
        check_cues(cues := cues + chunk.count("-->"), file.name)


def check_cues(count: int, name: str) -> None:
    if count > limits.MAX_CUES_PER_VIDEO:
        raise InvalidInputError(f"{name}: a video can have {limits.MAX_CUES_PER_VIDEO:,} cues", reason="TOO_LARGE")


@contextmanager
def _unless_unreadable() -> Iterator[None]:
    """Reading such a file says what is wrong, beside the faults of the others."""
    try:
        yield
    except InvalidInputError as error:
        if error.reason == "TOO_LARGE":
            raise


def _most_rows(file: File, is_header: IsHeader, room: float) -> float:
    """No fewer than it has, or than its JSON weighs. It stops once that is more than `room`."""
    if room < 0:
        return 0
    if (stated := _stated_rows(file, is_header)) is not None:
        return stated
    kind, _, chunks = _sniffed(file, is_header)
    lines = commas = 0
    for chunk in chunks:
        lines += chunk.count("\n") if kind != "json" else 0
        commas += chunk.count(",") if kind != "table" else 0
        if max(lines, commas / _VALUES_A_ROW) > room:
            break
    return max(lines, commas / _VALUES_A_ROW)


def _rows(file: File, is_header: IsHeader, room: int, *, is_alone: bool) -> int:
    """No more than it has. It stops once that is more than `room`."""
    if (stated := _stated_rows(file, is_header)) is not None:
        return stated
    kind, head, chunks = _sniffed(file, is_header)
    if kind == "table":
        delimiter, fits = tables.find_delimiter(head.split("\n"), is_header)
        if is_alone or fits or not is_header or "\ufffd" in head:
            return _table_rows(chunks, delimiter, room)
        deque(chunks, 0)  # Some other table, which a folder may hold. Its lines have their limits all the same.
        return 0
    if kind == "jsonl":
        filled = islice(filter(str.strip, _lines(chunks)), limits.MAX_QUESTIONS + 1)
        check_rows(sum(1 for _ in filled), file.name)
    is_record: Callable[[Collection[str]], bool] = is_header or (lambda _: False)
    return count_records(_while_clear(_text(file)), is_record, room, file.name)


def _table_rows(chunks: Iterator[str], delimiter: str, room: int) -> int:
    reader, rows = csv.reader(_lines(chunks), delimiter=delimiter, skipinitialspace=True), 0
    while rows - tables.HEADER_WITHIN <= room:
        try:
            rows += any(next(reader))
        except csv.Error:  # An unclosed quote ran to the longest that a cell may be. The rows after it still count.
            continue
        except StopIteration:
            break
    return max(rows - tables.HEADER_WITHIN, 0)


def _stated_rows(file: File, is_header: IsHeader) -> int | None:
    """None for text."""
    with opened(file) as stream:
        start = stream.read(max(len(kind.magic) for kind in FORMATS))
        kind = next((kind for kind in FORMATS if start.startswith(kind.magic)), None)
        return kind and (kind.count_rows(stream, is_header) if kind.count_rows else 0)


def _sniffed(file: File, is_header: IsHeader) -> tuple[str, str, Iterator[str]]:
    """What kind of text it is, its start, and all of it."""
    rest = _text(file)
    head = next(rest, "")
    kind = "table" if not is_json(head, file) else "jsonl" if is_json_lines(head, file) else "json"
    chunks: Iterator[str] = chain([head], rest)
    if kind == "table" and len(head) > _CHUNK // 2:  # A smaller one is as soon read.
        chunks = _columns_checked(chunks, head, is_header, file.name)
    return kind, head, chunks if kind == "json" else _lines_checked(chunks, file.name, limits.MAX_LINES)


def _text(file: File) -> Iterator[str]:
    """As far as a file may be long. An encoding that is not Unicode keeps the line ends, delimiters and quotes."""
    with opened(file) as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding, errors="replace")
        with suppress(UnicodeError):  # UTF-16 with a damaged byte-order mark.
            chunk = text.read(_CHUNK)
            yield chunk.partition("\n")[2] if chunk.lstrip().startswith("```") else chunk
            while stream.tell() <= limits.MAX_FILE_BYTES and (chunk := text.read(_CHUNK)):
                yield chunk


def _while_clear(chunks: Iterator[str]) -> Iterator[str]:
    """In GBK, Big5 and Shift JIS a character can end in a backslash's byte, which hides where a string ends."""
    end = ""
    for chunk in chunks:
        if not (end + chunk).isascii() and '\ufffd\\"' in end + chunk:
            return
        end = chunk[-2:]
        yield chunk


def _columns_checked(chunks: Iterable[str], head: str, is_header: IsHeader, name: str) -> Iterator[str]:
    """A delimiter between quotation marks is text, of which a long prompt or passage has many."""
    delimiter, _ = tables.find_delimiter(lines := head.split("\n"), is_header)
    tables.check_header(lines, delimiter, is_header, name)
    quotes = delimiters = 0
    for chunk in chunks:
        going_on, line_end, _ = chunk.partition("\n")
        delimiters += "".join(going_on.split('"')[quotes % 2 :: 2]).count(delimiter)
        if delimiters > _CHUNK:
            check_columns(delimiters, name)
        quotes, delimiters = quotes + chunk.count('"'), 0 if line_end else delimiters
        yield chunk


def _lines_checked(chunks: Iterable[str], name: str, most: int) -> Iterator[str]:
    lines = length = 0
    for chunk in chunks:
        going_on, line_end, _ = chunk.partition("\n")
        length += len(going_on)
        if length > _CHUNK and may_hold_images(going_on.encode()):  # They are taken out, and have their own limits.
            length = 0
        if length > limits.MAX_LINE_LENGTH:
            message = f"{name}, line {lines + 1}: it is longer than {limits.MAX_LINE_LENGTH:,} characters"
            raise InvalidInputError(message, reason="TOO_LARGE")
        if line_end:
            lines, length = lines + chunk.count("\n"), len(chunk) - chunk.rfind("\n") - 1
        if lines > most:
            raise InvalidInputError(f"{name}: it has more than {most:,} lines, blank ones included", reason="TOO_LARGE")
        yield chunk


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    """Without the empty ones."""
    begun: list[str] = []
    for chunk in chunks:
        *whole, last = chunk.split("\n")
        if whole:
            whole[0], begun = "".join([*begun, whole[0]]), []
            yield from filter(None, whole)
        begun.append(last)
    yield "".join(begun)
