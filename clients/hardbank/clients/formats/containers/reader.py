"""Opens a file by what it holds, whatever its name says, and gives its records."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Self

from hardbank.clients.formats.containers import parquet, workbooks
from hardbank.clients.formats.containers.file_sets import CHUNK_BYTES, Member, open_files
from hardbank.clients.formats.containers.records import IsHeader, NoBankError, Source, check_rows, check_unpacked
from hardbank.clients.formats.containers.tables import read_csv
from hardbank.clients.formats.containers.values import printable
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import Decoder, check_size, read_bytes, unreadable

# A file that is none of these is text: JSON, JSON Lines or a delimited table.
FORMATS = (
    parquet.FORMAT,
    workbooks.FORMAT,
)
_TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_GZIP = b"\x1f\x8b"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


class File(NamedTuple):
    path: str  # Inside its folder or zip.
    name: str  # For messages.
    read: Callable[[], bytes]
    decoder: Decoder
    open: Callable[[], IO[bytes]]
    tables: list[Source] | None = None  # Where they have been read already.

    @classmethod
    def of(cls, member: Member, decoder: Decoder) -> Self:
        return cls(member.path, member.name, member.read, decoder, member.open)

    def holding(self, read: Callable[[], bytes]) -> Self:
        return self._replace(read=read, open=lambda: io.BytesIO(read()))


def one_file(path: Path, decoder: Decoder) -> File:
    file = File(printable(path.name), printable(str(path)), lambda: read_bytes(path), decoder, lambda: path.open("rb"))
    return file if path.is_file() else file.holding(cache(file.read))  # A pipe can be read only once.


@contextmanager
def files(path: Path, decoder: Decoder) -> Iterator[list[File]]:
    """The file itself, or the data files of a folder or zip."""
    if not is_set(path):
        yield [one_file(path, decoder)]
        return
    with open_files(path) as members:
        chosen = [member for member in members if is_data(member.path)]
        if not chosen:
            found = ", ".join(member.path for member in members[:5]) or "nothing"
            raise NoBankError(str(path), f"it holds no JSON, CSV, TSV, Parquet or xlsx file, only {found}")
        if len(chosen) > limits.MAX_BANK_FILES:
            raise InvalidInputError(f"{path}: it holds more than {limits.MAX_BANK_FILES:,} files", reason="TOO_LARGE")
        check_unpacked(sum(member.size for member in chosen), str(path))
        for member in chosen:
            check_path(member.path, str(path))
        yield [File.of(member, decoder) for member in chosen]


def check_path(inner: str, name: str) -> None:
    """An export writes to these paths, so none may lead out of its folder."""
    parts = inner.replace("\\", "/").split("/")
    if len(inner) > limits.MAX_PATH_LENGTH:
        message = f"{name}: a path in it is longer than {limits.MAX_PATH_LENGTH:,} characters"
        raise InvalidInputError(message, reason="TOO_LARGE")
    if ".." in parts or not parts[0] or re.fullmatch(r"[A-Za-z]:", parts[0]) or "\0" in inner:
        raise InvalidInputError(f'{name}: the path "{inner}" leads out of it', reason="BAD_FILE")


@contextmanager
def opened(member: File) -> Iterator[IO[bytes]]:
    """Its content as a stream, unpacked."""
    try:
        with member.open() as file:
            is_packed = file.read(2) == _GZIP
            file.seek(0)
            yield gzip.GzipFile(fileobj=file) if is_packed else file  # type: ignore[misc]
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise unreadable(member.name, error) from error


def content(member: File) -> bytes:
    data = member.read()
    if data.startswith(_OLD_OFFICE):
        message = f"{member.name}: it is an old .xls workbook, or has a password; save it as xlsx or CSV"
        raise InvalidInputError(message, reason="BAD_FILE")
    if not data.startswith(_GZIP):
        return data
    with opened(member.holding(lambda: data)) as file:
        size = 0
        while chunk := file.read(CHUNK_BYTES):  # It is measured before any of it is kept.
            check_size(size := size + len(chunk), member.name)
        file.seek(0)
        return file.read(size)


def suffix(member: File) -> str:
    return PurePosixPath(member.path.lower().removesuffix(".gz")).suffix


def read_tables_or_text(member: File, is_header: IsHeader, sheet: str | None = None) -> list[Source] | str:
    """The file's tables, or its text where that is JSON."""
    if member.tables is not None:
        return member.tables
    data = content(member)
    for kind in FORMATS:
        if data.startswith(kind.magic):
            return kind.read(data, member.name, is_header, sheet)
    text = _unfenced(member.decoder.decode(data, member.name))
    del data
    return text if is_json(text, member) else [read_csv(text, member.name, is_header)]


def is_json(text: str, member: File) -> bool:
    return bool(re.match(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])', text)) or suffix(member) in (".json", ".jsonl", ".ndjson")


def is_json_lines(text: str, member: File) -> bool:
    """A first line that is broken does not hide that."""
    start = [line.strip() for line in text.lstrip().split("\n", 20)[:20] if line.strip()]
    whole = [line.startswith("{") and line.endswith("}") for line in start]
    if suffix(member) in (".jsonl", ".ndjson"):
        return any(whole) and start[0] != "{" and not start[0].startswith("[")
    return len(start) > 1 and whole[0]


def json_lines(text: str, member: File) -> Iterator[tuple[int, str]] | None:
    """The numbered lines, where the text is JSON Lines."""
    if not is_json_lines(text, member):
        return None
    check_rows(text.count("}\n") - 1, member.name)
    # Files that were joined keep each one's byte-order mark.
    lines = enumerate((line.lstrip("\ufeff") for line in text.split("\n")), 1)
    return ((number, line) for number, line in lines if line.strip())


def _unfenced(text: str) -> str:
    """Without the Markdown fence of a file that was copied from a chat. Its lines keep their numbers."""
    if (fence := re.match(r"\s*```\w*(?=\n)", text)) and text.rstrip().endswith("\n```"):
        return "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    return text


def is_set(path: Path) -> bool:
    try:
        if not path.is_file() or not zipfile.is_zipfile(path):
            return path.is_dir()
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise unreadable(printable(str(path)), error) from error
    return "[Content_Types].xml" not in names


def is_data(path: str) -> bool:
    """Excel keeps a lock file, named ~$ and the workbook, beside one that is open."""
    suffixes = (*_TEXT_SUFFIXES, *(ending for kind in FORMATS for ending in kind.suffixes))
    return path.lower().removesuffix(".gz").endswith(suffixes) and not PurePosixPath(path).name.startswith("~$")
