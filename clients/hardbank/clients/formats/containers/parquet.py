"""Reads a Parquet file."""

import json
import math
import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from hardbank.clients.formats.containers.records import (
    Format,
    IsHeader,
    Record,
    Shape,
    Source,
    check_columns,
    check_rows,
    check_unpacked,
)
from hardbank.shared.errors import InvalidInputError

# Gives the text that stands for a value which is an image. It is told the form: "struct", "binary" or "base64".
TakeImage = Callable[[bytes | str, str], str | None]

_LARGE_VALUE = 4096  # Bytes.
_BYTES_A_VALUE = 8  # The least that one takes in a list.


def read_large(file: IO[bytes], name: str, take: TakeImage) -> list[Source] | None:
    """Reads a few rows at a time. None when no column is binary or has large values, and so might hold images."""
    import pyarrow

    try:
        return _read_mapped(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), name, take)
    except (pyarrow.ArrowException, OSError, ValueError):  # Reading it in the usual way says what is wrong.
        return None
    finally:
        pyarrow.default_memory_pool().release_unused()


def _read_mapped(mapped: mmap.mmap, name: str, take: TakeImage) -> list[Source] | None:
    """One page can hold a thousand images. Reading it from a stream would copy it twice more."""
    file = _open(mapped)
    is_binary = any(each.physical_type == "BYTE_ARRAY" and each.logical_type.type == "NONE" for each in file.schema)
    if not (is_binary or any(each.total_uncompressed_size > _LARGE_VALUE * each.num_values for each in _chunks(file))):
        return None

    def take_and_unmap(value: bytes | str, form: str) -> str | None:
        if text := take(value, form):
            mapped.madvise(mmap.MADV_DONTNEED)
        return text

    return _rows(lambda: file, name, 8, take_and_unmap)


def _read(data: bytes, name: str, is_header: IsHeader, sheet: str | None) -> list[Source]:
    return _rows(lambda: _open(data), name, 256, None)


def _open(data: bytes | mmap.mmap) -> Any:
    """pyarrow aborts the process when asked for a column chunk whose metadata is damaged. Reading raises an error.

    So this starts to read from a closed source, which checks every chunk's metadata and stops before any data.
    """
    import pyarrow
    from pyarrow import parquet

    with pyarrow.BufferReader(pyarrow.py_buffer(data)) as source:
        closed = parquet.ParquetFile(source, pre_buffer=True)
    with suppress(pyarrow.ArrowInvalid):
        next(closed.iter_batches(use_threads=False), None)
    return parquet.ParquetFile(pyarrow.BufferReader(pyarrow.py_buffer(data)), pre_buffer=False)


def _chunks(file: Any) -> Iterator[Any]:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return (group.column(at) for group in groups for at in range(file.metadata.num_columns))


def _rows(open_file: Callable[[], Any], name: str, at_once: int, take: TakeImage | None) -> list[Source]:
    import pyarrow

    source = Source(name, Shape(container="parquet"))
    dropped: set[str] = set()
    size = 0

    def taken(value: bytes | str, form: str) -> str | None:
        nonlocal size
        if text := take and take(value, form):
            size -= len(value)
        return text

    try:
        file = open_file()
        check_rows(file.metadata.num_rows, name)
        check_columns(len(file.schema_arrow), name)
        values = sum(each.num_values for each in _chunks(file))
        check_unpacked(_BYTES_A_VALUE * values, name)  # A run of equal values takes no room in the file.
        if take is None:
            check_unpacked(sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)), name)
            _measure(file, name)
        for batch in file.iter_batches(batch_size=at_once, use_threads=False):
            size += batch.nbytes
            check_unpacked(size, name)
            for row in batch.to_pylist():
                fields = {column: _as_json(value, column, dropped, take and taken) for column, value in row.items()}
                source.add(Record(len(source.records) + 1, fields))
        if len(source.records) < file.metadata.num_rows:
            raise ValueError(f"only {len(source.records):,} of its {file.metadata.num_rows:,} rows were found")
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidInputError(f"{name}: it is not a readable Parquet file ({error})", reason="BAD_FILE") from error
    for column in sorted(dropped):
        source.warn("dropped_data", f"the binary data in {json.dumps(column, ensure_ascii=False)} is not carried")
    return [source]


def _measure(file: Any, name: str) -> None:
    """A dictionary of few values can stand for far more than the metadata says."""
    size = 0
    for batch in file.iter_batches(batch_size=256, use_threads=False):
        check_unpacked(size := size + batch.nbytes, name)


def _count(file: IO[bytes], is_header: IsHeader) -> int:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(file)
        return int(table.metadata.num_rows) if not is_header or is_header(table.schema_arrow.names) else 0
    except (pyarrow.ArrowException, OSError, ValueError):  # Reading it says what is wrong.
        return 0


def _as_json(value: Any, column: str, dropped: set[str], take: TakeImage | None) -> Any:
    if take and isinstance(value, bytes | str) and (image := take(value, "binary")):
        return image
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        dropped.add(column)
        return f"({len(value):,} bytes)"
    if isinstance(value, dict):
        # Hugging Face's Image feature.
        if (
            take
            and value.keys() <= {"bytes", "path"}
            and value.get("bytes")
            and (image := take(value["bytes"], "struct"))
        ):
            return image
        return {name: _as_json(part, column, dropped, take) for name, part in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # A map.
        return {str(name): _as_json(part, column, dropped, take) for name, part in value}
    return [_as_json(part, column, dropped, take) for part in value] if isinstance(value, list) else str(value)


FORMAT = Format((".parquet",), b"PAR1", _read, _count)
