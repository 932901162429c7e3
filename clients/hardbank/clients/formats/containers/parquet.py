"""Reads a Parquet file."""

import json
import math
from typing import Any

from hardbank.clients.formats.containers.records import (
    Format,
    IsHeader,
    Record,
    Shape,
    Source,
    check_rows,
    check_unpacked,
)
from hardbank.shared.errors import InvalidInputError


def _read(data: bytes, name: str, is_header: IsHeader, sheet: str | None) -> list[Source]:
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
    return [source]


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


FORMAT = Format((".parquet",), b"PAR1", _read)
