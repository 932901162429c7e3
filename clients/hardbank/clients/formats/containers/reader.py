"""Opens a file by what it holds, whatever its name says, and gives its records."""

import gzip
import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hardbank.clients.formats.banks import nesting
from hardbank.clients.formats.banks.layout import Shape, Step
from hardbank.clients.formats.banks.names import Vocabulary
from hardbank.clients.formats.containers.file_sets import open_files
from hardbank.clients.formats.containers.records import (
    NoBankError,
    Record,
    Source,
    check_rows,
    check_unpacked,
    no_question,
)
from hardbank.clients.formats.containers.tables import IsHeader, read_csv
from hardbank.clients.formats.containers.values import parse_json, printable
from hardbank.clients.formats.containers.workbooks import read_workbook
from hardbank.shared import limits
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import check_size, decode, read_bytes, unreadable

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx", ".xlsm")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


class File(NamedTuple):
    path: str  # Inside its folder or zip.
    name: str  # For messages.
    read: Callable[[], bytes]


def files(path: Path) -> Iterator[File]:
    """The file itself, or the data files of a folder or zip. Each can be read only until the next is asked for."""
    if not _is_set(path):
        yield File(printable(path.name), printable(str(path)), lambda: read_bytes(path))
        return
    with open_files(path) as members:
        chosen = [member for member in members if _is_data(member.path)]
        if not chosen:
            found = ", ".join(member.path for member in members[:5]) or "nothing"
            raise NoBankError(str(path), f"it holds no JSON, CSV, TSV, Parquet or xlsx file, only {found}")
        if len(chosen) > limits.MAX_BANK_FILES:
            raise InvalidInputError(f"{path}: it holds more than {limits.MAX_BANK_FILES:,} files", reason="TOO_LARGE")
        check_unpacked(sum(member.size for member in chosen), str(path))
        for member in chosen:
            check_path(member.path, str(path))
        yield from (File(member.path, member.name, member.read) for member in chosen)


def check_path(inner: str, name: str) -> None:
    """An export writes to these paths, so none may lead out of its folder."""
    parts = inner.replace("\\", "/").split("/")
    if len(inner) > limits.MAX_PATH_LENGTH:
        message = f"{name}: a path in it is longer than {limits.MAX_PATH_LENGTH:,} characters"
        raise InvalidInputError(message, reason="TOO_LARGE")
    if ".." in parts or not parts[0] or re.fullmatch(r"[A-Za-z]:", parts[0]) or "\0" in inner:
        raise InvalidInputError(f'{name}: the path "{inner}" leads out of it', reason="BAD_FILE")


def _content(member: File) -> bytes:
    data = member.read()
    if data.startswith(_OLD_OFFICE):
        message = f"{member.name}: it is an old .xls workbook, or has a password; save it as xlsx or CSV"
        raise InvalidInputError(message, reason="BAD_FILE")
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(member.name, error) from error
    check_size(len(data), member.name)
    return data


def suffix(member: File) -> str:
    return PurePosixPath(member.path.lower().removesuffix(".gz")).suffix


def read_sources(member: File, mapping: BankMapping) -> list[Source]:
    """The records that may be questions. Raises NoBankError for a file that holds something else."""
    vocabulary = Vocabulary(mapping)
    is_by_position = re.fullmatch(r"column_[0-9]+", mapping.fields.get("question", ""))
    found = read_tables_or_text(member, None if is_by_position else vocabulary.is_header, mapping.sheet)
    sources = [_from_json(found, member, vocabulary)] if isinstance(found, str) else found
    for source in sources:
        source.shape.path = member.path.removesuffix(".gz")
        source.shape.is_one_of_sheets = len(sources) > 1
    return sources


def read_tables_or_text(member: File, is_header: IsHeader, sheet: str | None = None) -> list[Source] | str:
    """The file's tables, or its text where that is JSON."""
    data = _content(member)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, member.name, is_header, sheet)
    if data.startswith(b"PAR1"):
        return [_from_parquet(data, member.name)]
    text = _unfenced(decode(data, member.name))
    del data
    looks_like_json = bool(re.match(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])', text))
    if looks_like_json or (suffix(member) in (".json", ".jsonl", ".ndjson")):
        return text
    return [read_csv(text, member.name, is_header)]


def json_lines(text: str, member: File) -> Iterator[tuple[int, str]] | None:
    """The numbered lines, where the text is JSON Lines. A first line that is broken does not hide that."""
    start = [line.strip() for line in text.lstrip().split("\n", 20)[:20] if line.strip()]
    whole = [line.startswith("{") and line.endswith("}") for line in start]
    if suffix(member) in (".jsonl", ".ndjson"):
        is_lines = any(whole) and start[0] != "{" and not start[0].startswith("[")
    else:
        is_lines = len(start) > 1 and whole[0]
    if not is_lines:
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


def _is_set(path: Path) -> bool:
    try:
        if not path.is_file() or not zipfile.is_zipfile(path):
            return path.is_dir()
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise unreadable(printable(str(path)), error) from error
    return "[Content_Types].xml" not in names


def _is_data(path: str) -> bool:
    """Excel keeps a lock file, named ~$ and the workbook, beside one that is open."""
    return path.lower().removesuffix(".gz").endswith(SUFFIXES) and not PurePosixPath(path).name.startswith("~$")


def _from_json(text: str, member: File, vocabulary: Vocabulary) -> Source:
    lines = json_lines(text, member)
    source = Source(member.name, Shape(container="json" if lines is None else "jsonl"))
    walk = nesting.Walk(source, nesting.is_question(vocabulary))
    if lines is not None:
        for number, line in lines:
            try:
                node = parse_json(line, "", number)
            except InvalidInputError as error:
                source.add(Record(number, {}, re.sub(r"^(?:, line [0-9]+, |: )", "", str(error))))
            else:
                walk.visit(node, row=number)
        return source
    document = parse_json(text, member.name)
    records = nesting.from_columns(document, vocabulary)
    if not walk.holds_records(records or document):
        raise no_question(member.name, nesting.first_names(document))
    walk.visit(records or document)
    if records:
        source.shape.steps = [Step(kind="columns")]
    return source


def _from_parquet(data: bytes, name: str) -> Source:
    import pyarrow
    from pyarrow import parquet

    source = Source(name, Shape(container="parquet"))
    dropped: set[str] = set()
    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(data))
        check_rows(file.metadata.num_rows, name)
        check_unpacked(sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)), name)
        size = 0
        for batch in file.iter_batches(batch_size=256, use_threads=False):
            size += batch.nbytes  # A dictionary of few values can stand for far more than the metadata says.
            check_unpacked(size, name)
            for row in batch.to_pylist():
                fields = {column: _as_json(value, column, dropped) for column, value in row.items()}
                source.add(Record(len(source.records) + 1, fields))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidInputError(f"{name}: it is not a readable Parquet file ({error})", reason="BAD_FILE") from error
    for column in sorted(dropped):
        source.warn("dropped_data", f"the binary data in {json.dumps(column, ensure_ascii=False)} is not carried")
    return source


def _as_json(value: Any, column: str, dropped: set[str]) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        dropped.add(column)
        return f"({len(value):,} bytes)"
    if isinstance(value, dict):
        return {name: _as_json(part, column, dropped) for name, part in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # A map.
        return {str(name): _as_json(part, column, dropped) for name, part in value}
    return [_as_json(part, column, dropped) for part in value] if isinstance(value, list) else str(value)
