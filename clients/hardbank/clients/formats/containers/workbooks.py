"""Reads the sheets of an xlsx workbook, with each cell as the spreadsheet shows it."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import IO, Any

from hardbank.clients.formats.containers.records import (
    Format,
    IsHeader,
    NoBankError,
    Shape,
    Source,
    check_columns,
    check_rows,
    check_unpacked,
)
from hardbank.clients.formats.containers.tables import HEADER_WITHIN, Row, read_rows
from hardbank.shared import limits
from hardbank.shared.errors import HardbankError, InvalidInputError
from hardbank.shared.text_files import check_size

_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f]|FFF[EF])_")
_UNCOMPUTED = re.compile(rb'<c r="([A-Z]+[0-9]+)"[^<>]*><f[ >][^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')
_ROW_START = re.compile(rb"<(?:\w{1,20}:)?row[\s/>]")
_ROW_END = re.compile(rb"</(?:\w{1,20}:)?row>")
_ROWS_END = re.compile(rb"</(?:\w{1,20}:)?sheetData>")
_VALUE_END = re.compile(rb"</(?:\w{1,20}:)?(?:v|is)>")
_LAST_ROW = 1_048_576
_MOST_TAGS_A_ROW = 200_000  # A dozen for each column that a sheet can have.
_CHUNK_BYTES = 1024 * 1024


def _read(data: bytes, name: str, is_header: IsHeader, wanted: str | None) -> list[Source]:
    import openpyxl

    try:
        _check_archive(data, name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which we do not read.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            sources = _sheets(workbook.worksheets, name, is_header, wanted)
        for source in sources[:1] if _has_pictures(data) else ():
            source.warn("image", "no picture in the workbook is read. Save each as a file, and name it in a column")
        return sources
    except (HardbankError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file.
        cause = f"{type(error).__name__}: {error}"[:200]
        raise InvalidInputError(f"{name}: it is not a readable xlsx workbook ({cause})", reason="BAD_FILE") from error


def _check_archive(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.infolist()), name)
        for entry in archive.infolist():
            check_size(entry.file_size, f"{name}: {entry.filename}")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InvalidInputError(f"{name}: it is not packed as a spreadsheet packs it", reason="BAD_FILE")
            if "worksheets/" in entry.filename and not entry.filename.endswith(".rels"):
                _check_sheet(archive.open(entry), name)


def _check_sheet(file: IO[bytes], name: str) -> None:
    rows = 0
    for piece in _pieces(file, name):
        check_rows((rows := rows + len(_ROW_END.findall(piece))) - (_LAST_ROW - limits.MAX_QUESTIONS), name)
        if formula := _uncomputed(piece):
            raise InvalidInputError(
                f"{name}: cell {formula} is a formula that was never computed; open the workbook in a "
                "spreadsheet and save it, or store the cell as text",
                reason="BAD_FILE",
            )


def _pieces(file: IO[bytes], name: str) -> Iterator[bytes]:
    """A sheet's XML, cut at the ends of rows."""
    rest = b""
    with file:
        while chunk := file.read(max(_CHUNK_BYTES, len(rest) // 4)):
            whole, end, rest = (rest + chunk).rpartition(b"row>")
            yield whole + end
            cells = _ROWS_END.split(rest, maxsplit=1)[0]
            if (tags := cells.count(b"<") - len(_ROW_START.findall(cells))) > _MOST_TAGS_A_ROW:  # Empty rows never end.
                check_columns(tags, name)
    yield rest


def _has_pictures(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return any(entry.filename.startswith("xl/media/") and entry.file_size for entry in archive.infolist())


def _uncomputed(sheet: bytes) -> str | None:
    """Such a cell would read as empty. One that computed to no text is marked as a string."""
    found = (cell for cell in _UNCOMPUTED.finditer(sheet) if b't="str"' not in cell[0]) if b"<f" in sheet else ()
    return next((cell[1].decode() for cell in found), None)


def _sheets(sheets: list[Any], name: str, is_header: IsHeader, wanted: str | None) -> list[Source]:
    chosen = [sheet for sheet in sheets if (sheet.title == wanted if wanted else sheet.sheet_state == "visible")]
    if not chosen:
        titles = ", ".join(f'"{sheet.title}"' for sheet in sheets)
        raise InvalidInputError(f'{name}: it has no sheet "{wanted}", only {titles}', reason="BAD_FILE")
    _check_filled_rows(chosen, name, is_header)
    sources, others = [], {}
    for sheet in chosen:
        source = Source(
            f"{name} [{sheet.title}]" if len(chosen) > 1 else name, Shape(container="xlsx", sheet=sheet.title)
        )
        try:
            sources.append(read_rows(_rows(sheet, source), source, is_header))
        except NoBankError as error:
            others[sheet.title] = error
    if not sources:
        raise next(iter(others.values()))
    for sheet in sheets:
        if sheet.title in others or (sheet not in chosen and not wanted):
            cause = "holds nothing that we can read" if sheet.title in others else "is hidden"
            sources[0].warn("skipped_file", f'the sheet "{sheet.title}" was not read: it {cause}')
    return sources


def _check_filled_rows(sheets: list[Any], name: str, is_header: IsHeader) -> None:
    """Parsing a million rows takes minutes, and counting them seconds."""
    counts = {}
    for sheet in sheets:
        rows = (row for piece in _xml(sheet, name) for row in _ROW_END.split(piece))
        counts[sheet] = max(sum(1 for row in rows if _VALUE_END.search(row)) - HEADER_WITHIN, 0)
    total = 0
    for sheet in sheets if sum(counts.values()) > limits.MAX_QUESTIONS else ():
        start = islice(_rows(sheet, Source(name, Shape(container="xlsx"))), HEADER_WITHIN)
        if not is_header or any(is_header(row.cells) for row in start):
            check_rows(total := total + counts[sheet], name)


def _xml(sheet: Any, name: str) -> Iterator[bytes]:
    return _pieces(sheet._get_source(), name)  # noqa: SLF001 - A read-only sheet has no merged_cells, and no true size.


def _rows(sheet: Any, source: Source) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
    merged, above = _merged_down(sheet, source.name), dict[int, tuple[int, str]]()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            check_rows(number, source.name)
        if not cells:  # One for each number that the sheet skips.
            continue
        for cell in cells:
            if cell.data_type == "d" and cell.number_format in ("d-mmm", "mmm-yy", "dd-mmm"):
                source.warn(
                    "date", f"cell {cell.coordinate} is a date; did the spreadsheet change what was typed?", number
                )
        texts = [_shown(cell) for cell in cells]
        above = {at: (last, text) for at, (last, text) in above.items() if last >= number}
        for at, (_, text) in above.items() if any(texts) else ():
            texts += [""] * (at + 1 - len(texts))
            texts[at] = text
        above.update({at: (last, texts[at]) for at, last in merged.get(number, ()) if at < len(texts)})
        yield Row(number, texts)


def _merged_down(sheet: Any, name: str) -> dict[int, list[tuple[int, int]]]:
    """Each merged cell's column and last row, by its first row. A video or passage is often merged over its rows."""
    from openpyxl.utils import column_index_from_string

    merged = defaultdict(list)
    for piece in _xml(sheet, name):
        for column, first, last in _MERGED.findall(piece):
            merged[int(first)].append((column_index_from_string(column.decode()) - 1, int(last)))
    return merged


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return _CONTROL.sub(lambda code: chr(int(code[1], 16)), value or "").replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _number(value: float, style: str) -> str:
    """Formats that add meaning are followed (50%, 007, 2.50). None may hide a digit."""
    exact = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if style.endswith("%"):
        return f"{(exact * 100).normalize():f}%"
    if style and not style.strip("0") and exact == exact.to_integral():
        return f"{int(exact):0{len(style)}d}"
    if (places := re.fullmatch(r"0\.(0+)", style)) and round(value, len(places[1])) == value:
        return f"{value:.{len(places[1])}f}"
    return f"{exact:f}"


FORMAT = Format((".xlsx", ".xlsm"), b"PK\x03\x04", _read)
