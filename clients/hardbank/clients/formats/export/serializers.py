"""Turns records into the bytes of a file."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hardbank.clients.formats.containers.tables import defused
from hardbank.shared.errors import InvalidInputError

Rows = Sequence[Sequence[str]]

_XLSX_CELL_LENGTH = 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_SMALL_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")  # A spreadsheet shows a longer one rounded.


def cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def json_bytes(document: Any) -> bytes:
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode(errors="backslashreplace")


def json_lines_bytes(records: Iterable[Any]) -> bytes:
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    # Some readers end a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", lines).encode()


def csv_bytes(rows: Rows, delimiter: str, *, for_excel: bool, verbatim: bool = False) -> bytes:
    """Without a byte-order mark Excel takes UTF-8 for the local encoding, but a benchmark's scripts may trip on one."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows if verbatim else (map(defused, row) for row in rows))
    return text.getvalue().encode("utf-8-sig" if for_excel else "utf-8")


def xlsx_bytes(sheets: Mapping[str, Rows]) -> bytes:
    import openpyxl

    for rows in sheets.values():
        _check_lengths(rows)
    workbook = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(re.sub(r"[\\/*?:\[\]]", "_", title)[:31] or "Questions")
        for row in rows:
            sheet.append([_xlsx_cell(sheet, text) for text in row])
    data = io.BytesIO()
    workbook.save(data)
    return data.getvalue()


def parquet_bytes(records: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> bytes:
    import pyarrow
    from pyarrow import parquet

    data = io.BytesIO()
    arrays = {}
    for column in columns:
        values = [record.get(column) for record in records]
        try:
            arrays[column] = pyarrow.array(values)
            parquet.write_table(pyarrow.table({column: arrays[column][:0]}), io.BytesIO())
        except (pyarrow.ArrowException, OverflowError):  # A column must have one type, and no empty object.
            arrays[column] = pyarrow.array([None if value is None else cell(value) for value in values])
    parquet.write_table(pyarrow.table(arrays), data)
    return data.getvalue()


def _check_lengths(rows: Rows) -> None:
    """openpyxl would cut a long text short without a word."""
    for number, row in enumerate(rows, 1):
        if any(len(_escaped(text)) > _XLSX_CELL_LENGTH for text in row):
            raise InvalidInputError(
                f"row {number} has a text longer than the {_XLSX_CELL_LENGTH:,} characters of an xlsx cell; "
                "export to another format",
                reason="TOO_LARGE",
            )


def _escaped(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _xlsx_cell(sheet: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if not text or _SMALL_INTEGER.fullmatch(text):
        return int(text) if text else None
    written = WriteOnlyCell(sheet, _escaped(text))
    written.data_type = "s"
    if not text[0].isalpha():
        written.quotePrefix = True  # So that it stays text when someone edits it.
    return written
