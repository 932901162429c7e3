"""Reads only the start of a file, cut so that it is a sound file of the same kind."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field

from hardbank.clients.formats.containers import parquet
from hardbank.clients.formats.containers.reader import FORMATS, File, content, opened, suffix

_BYTES_A_ROW = 256  # Turns a window's size into rows of Parquet.
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
_BETWEEN_ITEMS = re.compile(r"\s*,?\s*")


@dataclass
class Window:
    """The first `size` bytes of each file. A workbook, UTF-16 and JSON that is one object cannot be cut."""

    size: int
    cut: set[str] = field(default_factory=set)  # The files that hold more than was read.
    can_grow: bool = False  # A larger window would read more.

    def of(self, member: File) -> File:
        with opened(member) as file:
            data = file.read(self.size + 1)
        if data.startswith(tuple(kind.magic for kind in FORMATS)):
            data = content(member)
        if data.startswith(parquet.FORMAT.magic):
            start = _first_rows(data, self.size // _BYTES_A_ROW)
        else:
            start = _first_records(data[: self.size], member, has_more=len(data) > self.size)
        if start is None:
            return member
        self.cut.add(member.name)
        self.can_grow |= len(data) > self.size or data.startswith(parquet.FORMAT.magic)
        return member.holding(lambda: start)


def _first_rows(data: bytes, count: int) -> bytes | None:
    import pyarrow
    import pyarrow.parquet

    with suppress(pyarrow.ArrowException, OSError, ValueError):  # Reading all of it says what is wrong.
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        if file.metadata.num_rows > count:
            sink = pyarrow.BufferOutputStream()
            first = next(file.iter_batches(batch_size=count, use_threads=False))
            pyarrow.parquet.write_table(pyarrow.Table.from_batches([first]), sink)
            return bytes(sink.getvalue())
    return None


def _first_records(data: bytes, member: File, *, has_more: bool) -> bytes | None:
    """None where all of the file must be read, or has been."""
    body = _OPENING.sub(b"", data, count=1)
    if b"\0" in data or body.startswith(b"```"):
        return None
    if re.match(rb"\[\s*\{", body):
        return _first_items(body)
    is_lines = body.startswith(b"{") and body.partition(b"\n")[0].rstrip().endswith(b"}")
    is_table = not body.startswith((b"{", b"[")) and suffix(member) not in (".json", ".jsonl", ".ndjson")
    return data[: data.rfind(b"\n") + 1] if has_more and (is_lines or is_table) else None


def _first_items(body: bytes) -> bytes | None:
    """A JSON list, closed after its last whole item."""
    text, decoder = body.decode("latin-1"), json.JSONDecoder()  # A character for each byte, whatever the encoding.
    end = 1
    with suppress(ValueError, RecursionError):
        while not text.startswith("]", start := _BETWEEN_ITEMS.match(text, end).end()):  # type: ignore[union-attr]
            end = decoder.raw_decode(text, start)[1]
        return None
    return body[:end] + b"]"
