"""Reads a bank that a program holds: records, a data frame or a Hugging Face dataset.

Each becomes the JSON that its file would hold, and is then read as that file is. Their libraries are known only by
their methods, and are never imported.
"""

import datetime
import io
import math
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

from hardbank.clients.formats.banks.names import Vocabulary
from hardbank.clients.formats.banks.reader import Reading, validate_source
from hardbank.clients.formats.banks.sources import from_document
from hardbank.clients.formats.containers.image_spool import ImageSpool
from hardbank.clients.formats.containers.records import Record, Shape, Source, check_rows
from hardbank.clients.formats.containers.values import MAX_NESTING, BadValueError
from hardbank.shared import limits
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.bank_checks import Problem
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.image_files import starts_like_image
from hardbank.v1.question_pb2 import Question

_DEFAULT_NAME = "questions"
_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, Decimal, uuid.UUID, os.PathLike)


def name_of(data: object) -> str:
    """A default name for the stored bank. Only a dataset has one, in which its subset and split tell it from others."""
    data = _one_split(data)
    info = getattr(data, "info", None) if _is_dataset(data) else None
    name = getattr(info, "dataset_name", None)
    if not isinstance(name, str) or name == getattr(info, "builder_name", None):
        return _DEFAULT_NAME
    parts = (name, getattr(info, "config_name", None), getattr(data, "split", None))
    return "-".join(str(part) for part in parts if part and str(part) != "default")


def validate_records(
    data: Any, mapping: BankMapping, encoding: str | None, most: int | None = None, materials: Path | None = None
) -> Reading:
    """Reads all of its rows, or the first `most`."""
    data = _one_split(data)
    name = f"the {type(data).__name__}"
    source, dropped = Source(name, Shape(container="json", path=f"{_DEFAULT_NAME}.json")), set[str]()
    faults: dict[int, str] = {}
    from_pandas = _is_frame(data) or (_is_dataset(data) and getattr(data.info, "builder_name", None) == "csv")

    spool = ImageSpool()

    def binary(value: bytes, field: str) -> str:
        if starts_like_image(value):
            spool.forms[name] = "data_uri"
            return spool.take(value)
        dropped.add(field)
        return f"({len(value):,} bytes)"

    def converted(row: int, record: Any) -> Any:
        nonlocal from_pandas
        check_rows(row, name)
        from_pandas = from_pandas or (isinstance(record, dict) and any(map(_is_nan, record.values())))
        try:
            return _as_json(record, "a question", binary)
        except BadValueError as error:
            faults[row] = str(error)
            return None

    if isinstance(data, Mapping):  # Columns, or questions by id.
        document = converted(0, data)
    else:
        rows = islice(_rows(data, name), most or limits.MAX_QUESTIONS + 1)
        document = [converted(row, record) for row, record in enumerate(rows, 1)]
    if faults and not any(document or ()):
        row, fault = next(iter(faults.items()))
        raise InvalidInputError(f"{name}{f', row {row}' if row else ''}: {fault}", reason="BAD_FILE")
    from_document(document, source, Vocabulary(mapping))
    source.records = [Record(each.row, {}, faults[each.row]) if each.row in faults else each for each in source.records]
    for field in sorted(dropped):
        source.warn("dropped_data", f"the binary data in {field} is not carried")
    reading = validate_source(source, mapping, encoding, spool, materials)
    if from_pandas and len(columns := reading.layouts[0].options.columns) > 1:
        reading.problems += _empty_options(reading.questions, len(columns), name)
    return reading


def _empty_options(questions: Iterable[Question], width: int, name: str) -> list[Problem]:
    """Where pandas has read the rows, as for a dataset of CSV files, an empty option may have been in the file."""
    cause = 'an option is empty. pandas reads "None" and "N/A" as empty cells, unless it is given keep_default_na=False'
    short = (each for each in questions if len(each.options) < width or not all(each.options))
    return [Problem("warning", "empty_cell", cause, name, each.row) for each in short]


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _is_frame(data: object) -> bool:
    return hasattr(type(data), "itertuples")


def _is_dataset(data: object) -> bool:
    return hasattr(type(data), "with_format") and not isinstance(data, Mapping)


def _one_split(data: Any) -> Any:
    if not (isinstance(data, Mapping) and data and all(map(_is_dataset, data.values()))):
        return data
    if len(data) > 1:
        splits = ", ".join(f'"{split}"' for split in data)
        message = f'the dataset has the splits {splits}. Pass one of them, as in dataset["{list(data)[-1]}"]'
        raise InvalidInputError(message, reason="BAD_FILE")
    return next(iter(data.values()))


def _rows(data: Any, name: str) -> Iterable[Any]:
    if _is_dataset(data):
        return _dataset_rows(data)
    if _is_frame(data):
        return _frame_rows(data, name)
    for method in ("to_pylist", "to_dicts"):  # Arrow's tables and Polars' frames.
        if hasattr(type(data), method):
            return list(getattr(data, method)())
    return (row for row in data)


def _dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """As its Parquet file holds them, so no image is decoded. A class that is named by a letter is that letter."""
    named = {column: getattr(feature, "names", None) for column, feature in (dataset.features or {}).items()}
    letters = {column: names for column, names in named.items() if names and set(names) <= set(LETTERS)}
    # A transform that was set on the dataset makes its rows, and choosing another format would take it off.
    is_transformed = getattr(dataset, "format", {}).get("type") == "custom"
    batches = () if is_transformed else dataset.with_format("arrow").iter(batch_size=256)
    for row in dataset if is_transformed else (row for batch in batches for row in batch.to_pylist()):
        for column, names in letters.items():
            if isinstance(row.get(column), int):
                row[column] = names[row[column]] if 0 <= row[column] < len(names) else None
        yield row


def _frame_rows(frame: Any, name: str) -> Iterator[dict[str, Any]]:
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(level=levels)  # A named index holds data, such as the ids.
    columns = list(map(str, frame.columns))
    if twice := [column for column, count in Counter(columns).items() if count > 1]:
        raise InvalidInputError(f'{name}: the column "{twice[0]}" appears twice', reason="BAD_FILE")
    cells = [_frame_column(frame.iloc[:, at]) for at in range(len(columns))]
    return (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))


def _frame_column(column: Any) -> list[Any]:
    """One empty cell makes pandas turn a column's integers into floats, and the option 2 must not be shown as 2.0."""
    values = column.tolist()
    if column.dtype.kind == "f" and column.hasnans and (column.dropna() % 1 == 0).all():
        return [None if is_empty else int(value) for value, is_empty in zip(values, column.isna(), strict=True)]
    return list(values)


def _as_json(value: Any, field: str, binary: Callable[[bytes, str], str], depth: int = 0) -> Any:
    """Raises BadValueError for a value that no file could hold."""
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > MAX_NESTING:
        raise BadValueError(f"{field} is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, Question):
        return to_native(value)
    if isinstance(value, Mapping):
        return {
            str(key): _as_json(part, field if depth else f'"{key}"', binary, depth + 1) for key, part in value.items()
        }
    if isinstance(value, list | tuple):
        return [_as_json(part, field, binary, depth + 1) for part in value]
    if isinstance(value, Enum):
        return _as_json(value.value, field, binary, depth + 1)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, bytes):
        return binary(value, field)
    if hasattr(value, "getbands"):
        return binary(_file_of(value, field), field)
    if isinstance(value, (str, *_AS_TEXT)):
        return str(value)
    if hasattr(value, "tolist"):  # The arrays and scalars of numpy.
        return _as_json(value.tolist(), field, binary, depth + 1)
    raise BadValueError(
        f"{field} holds a value of the type {type(value).__name__}; give text, a number, a list or a dict"
    )


def _file_of(picture: Any, field: str) -> bytes:
    """A Pillow image, without loss. It may have been drawn on since it was opened, so its own file will not do."""
    try:
        (picture.convert("RGB") if picture.mode in ("CMYK", "YCbCr", "HSV") else picture).save(
            file := io.BytesIO(), "png"
        )
    except (OSError, ValueError) as error:
        raise BadValueError(f"{field} holds an image that cannot be read: {error}") from error
    return file.getvalue()
