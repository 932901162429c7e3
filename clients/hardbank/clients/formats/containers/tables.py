"""Reads rows of cells as spreadsheets save them. Every cell stays text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from hardbank.clients.formats.containers.records import (
    IsHeader,
    NoBankError,
    Record,
    Shape,
    Source,
    check_columns,
    check_rows,
)
from hardbank.shared import limits, wording
from hardbank.shared.errors import InvalidInputError

_DELIMITERS = ",;\t|"
HEADER_WITHIN = 50
_ROWS_TO_SHOW_A_HABIT = 10
_BARE_KEY = re.compile(r"\(?[A-Za-z][.)]?|[0-9]{1,2}(?:[.,]0)?")
_SENTENCE = re.compile(r"\S\s+\S|[?？]|[^\x00-\u2e7f]")
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|合计|总计)[:：]?", re.IGNORECASE)
_FORMULA = re.compile(r"'*(?!-[0-9]+(?:\.[0-9]+)?\Z)\s*[=+\-@].", re.DOTALL)
_QUOTED_SIGN = re.compile(r"'[^']*'(?:\Z|[\s,])")


class Row(NamedTuple):
    number: int  # As a spreadsheet shows it.
    cells: list[str]
    fault: str = ""


def defused(cell: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def restore_defused(records: list[Record], *, is_ours: bool) -> int:
    """Undoes `defused`, and counts the cells. A foreign file must show the habit throughout: '-' may be a quotation."""
    found = [
        (record.fields, name) for record in records for name, cell in record.fields.items() if _FORMULA.match(cell)
    ]
    marked = [(fields, name) for fields, name in found if fields[name].startswith("'")]
    if not is_ours:
        is_habit = len(marked) == len(found)
        marked = [(fields, name) for fields, name in marked if is_habit and not _QUOTED_SIGN.match(fields[name])]
    for fields, name in marked:
        fields[name] = fields[name][1:]
    for fields in (record.fields for record in records if is_ours):
        for heading in [name for name in fields if name.startswith("'") and _FORMULA.match(name)]:
            fields[heading[1:]] = fields.pop(heading)
    return len(marked)


def read_csv(text: str, name: str, is_header: IsHeader) -> Source:
    lines = text.split("\n")
    delimiter, _ = find_delimiter(lines, is_header)
    source = Source(name, Shape(container="csv", delimiter=delimiter))
    return read_rows(_rows(lines, delimiter, name), source, is_header)


def find_delimiter(lines: list[str], is_header: IsHeader) -> tuple[str, bool]:
    """The likeliest, and whether it shows a header or questions."""
    csv.field_size_limit(limits.MAX_CELL_LENGTH)
    lines = list(islice((line for line in lines if line.strip(_DELIMITERS + ' "')), 10 * HEADER_WITHIN))
    starts = {delimiter: _first_rows(lines, delimiter) for delimiter in _DELIMITERS}
    headed = {
        mark: len(row.cells) for mark, rows in starts.items() for row in rows if is_header and is_header(row.cells)
    }
    fits = headed or {mark: sum(_is_bare_question(row.cells) for row in rows) for mark, rows in starts.items()}
    delimiter = max(fits, key=lambda mark: (fits[mark], max((len(row.cells) for row in starts[mark]), default=0)))
    return delimiter, bool(fits[delimiter])


def check_header(lines: list[str], delimiter: str, is_header: IsHeader, name: str) -> None:
    """Refuses too many columns from a table's first lines alone."""
    headers = (row.cells for row in _first_rows(lines, delimiter) if is_header and is_header(row.cells))
    check_columns(len(_trimmed(next(headers, []))), name)


def read_rows(rows: Iterator[Row], source: Source, is_header: IsHeader) -> Source:
    """Fills `source` with the rows below the header, or with all of them where each is a question without one."""
    filled = (row for row in rows if row.fault or any(row.cells))
    if is_header is None:
        _read_bare(list(filled), source, ends_in_key=False)
        return source
    start = list(islice(filled, HEADER_WITHIN))
    at = next((at for at, row in enumerate(start) if is_header(row.cells)), None)
    if at is None:
        _read_bare([*_from_first_question(start, source.name), *filled], source, ends_in_key=True)
        return source
    for row in start[:at]:
        if row.fault or sum(map(bool, row.cells)) > 3:
            source.warn("skipped_row", "it is above the header, and was not read", row.number)
    _read_headed(start[at], chain(start[at + 1 :], filled), source)
    return source


def is_total(fields: Mapping[str, str]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, fields.values()), "")))


def _first_rows(lines: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows.extend(Row(0, [cell.strip() for cell in cells]) for cells in islice(reader, HEADER_WITHIN))
    return rows


def _rows(lines: list[str], delimiter: str, name: str) -> Iterator[Row]:
    """Strict, because an unclosed quote would otherwise swallow the rows after it. A bad row costs only its line."""
    position = number = filled = width = failed_at = 0
    while position < len(lines):
        first = position
        # Within the lines that an unclosed quote took, another that is left open would only fail at the same place.
        end = first + 1 if first + 1 < failed_at else len(lines)
        rest = (f"{lines[at]}\n" for at in range(first, end))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                position, number = first + reader.line_num, number + 1
                if not cells:
                    continue
                filled += any(cells)
                check_rows(filled - HEADER_WITHIN, name)
                width = max(width, len(cells))
                yield Row(number, [cell.strip() for cell in cells])
        except csv.Error as error:
            if "field limit" in str(error):
                message = f"{name}, row {number + 1}: a cell is longer than {limits.MAX_CELL_LENGTH:,} characters"
                raise InvalidInputError(message, reason="TOO_LARGE") from error
            position, number, failed_at = position + 1, number + 1, max(failed_at, first + reader.line_num)
            yield _loose_row(number, lines[position - 1], delimiter, width)


def _loose_row(number: int, line: str, delimiter: str, width: int) -> Row:
    """Typed files put spaces after a closing quote, and many TSV files never quote at all."""
    mark = re.escape(delimiter)
    with suppress(csv.Error):
        tight = re.sub(rf'" +(?={mark}|\Z)', '"', line)
        cells = next(csv.reader([tight], delimiter=delimiter, skipinitialspace=True, strict=True))
        return Row(number, [cell.strip() for cell in cells])
    cells = [cell.strip() for cell in line.split(delimiter)]
    if len(cells) == width and (delimiter == "\t" or not any(cell.count('"') % 2 for cell in cells)):
        return Row(number, cells)
    return Row(number, [], "a quotation mark is unclosed or misplaced")


def _read_headed(header: Row, rows: Iterable[Row], source: Source) -> None:
    written = _trimmed(header.cells)
    check_columns(len(written), source.name)
    headings = [heading or f"column_{position}" for position, heading in enumerate(header.cells, 1)]
    if twice := [heading for heading, count in Counter(headings).items() if count > 1]:
        message = f'{source.name}, row {header.number}: the column "{twice[0]}" appears twice'
        raise InvalidInputError(message, reason="BAD_FILE")
    width = len(header.cells)
    overlong: dict[int, int] = {}  # The rows whose only surplus cells are empty, by position, with their lengths.
    full: list[int] = []  # The positions of those that are as long as the header.
    for number, untrimmed, fault in rows:
        cells = _trimmed(untrimmed)
        # In a workbook, no cell can have slipped into its neighbour's column.
        if source.shape.container == "xlsx" and len(cells) > len(headings):
            check_columns(len(cells), source.name)
            headings += [f"column_{position + 1}" for position in range(len(headings), len(cells))]
        if len(cells) > len(headings):
            fault = _too_many(len(cells), len(headings))
        if fault:
            source.add(Record(number, {}, fault))
            source.first_cells[number] = dict(zip(headings, cells[:1], strict=False))
        elif cells != written:  # Files that were joined repeat their header.
            if len(untrimmed) == width:
                full.append(len(source.records))
            elif len(untrimmed) > width and source.shape.container == "csv":
                overlong[len(source.records)] = len(untrimmed)
            source.add(Record(number, dict(zip(headings, cells + [""] * (len(written) - len(cells)), strict=False))))
    if overlong and full:
        _fault_shifted(source, overlong, [source.records[at].fields.get(headings[-1], "") for at in full], width)
    named = set(written)
    source.shape.unnamed = [heading for heading in headings if heading not in named]
    if empty := set(source.shape.unnamed):
        empty -= {heading for record in source.records for heading, cell in record.fields.items() if cell}
        for record in source.records:
            for heading in empty.intersection(record.fields):
                del record.fields[heading]


def _fault_shifted(source: Source, overlong: Mapping[int, int], last_cells: list[str], width: int) -> None:
    """An unquoted delimiter pushes a row's last cell out. Where that may be empty, only the length shows it."""
    if all(last_cells) and (len(last_cells) >= _ROWS_TO_SHOW_A_HABIT or all(map(_BARE_KEY.fullmatch, last_cells))):
        return
    for at, length in overlong.items():
        row, fields, _ = source.records[at]
        source.records[at] = Record(row, {}, _too_many(length, width))
        source.first_cells[row] = dict(islice(fields.items(), 1))


def _too_many(cells: int, headings: int) -> str:
    return f"it has {cells} cells and the header has {headings}; quote cells that hold the delimiter"


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _is_bare_question(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 3 and bool(_BARE_KEY.fullmatch(_trimmed(cells)[-1]))


def _from_first_question(start: list[Row], name: str) -> list[Row]:
    """The rows from the first question on, where most end in a key. Only a title may stand above it."""
    wide = [row for row in start if sum(map(bool, row.cells)) > 2]
    if wide and _is_bare_question(wide[0].cells) and sum(_is_bare_question(row.cells) for row in wide) > len(wide) / 2:
        return [row for row in start if row.fault or row.number >= wide[0].number]
    if not start:
        raise NoBankError(name, "the file is empty")
    headings = ", ".join(f'"{cell[:40]}"' for cell in (wide or start)[0].cells[:20] if cell)
    raise NoBankError(
        name,
        f"no row names a question and its options or key (the first has {headings}). Name the columns, as in "
        f"{wording.option('--field', 'question=COLUMN', 'options=COLUMN,COLUMN', 'answer=COLUMN')}. "
        "With no header, they are column_1, column_2 and so on",
    )


def _read_bare(rows: list[Row], source: Source, *, ends_in_key: bool) -> None:
    """MMLU's form: the question, its options and the key, with no header."""
    rows = [row._replace(cells=_trimmed(row.cells)) for row in rows]
    widths = Counter(len(row.cells) for row in rows if not ends_in_key or _is_bare_question(row.cells))
    width = max(widths, default=0)
    check_columns(width, source.name)
    source.shape.has_header = False
    headings = [f"column_{position}" for position in range(1, width + 1)]
    for number, cells, fault in rows:
        if len(cells) > width:
            fault = f"it has {len(cells)} cells and the other rows have {width}"
        elif ends_in_key and len(widths) > 1 and _is_bare_question(cells):
            if len(cells) == width and widths[width] < len(rows) / 10:
                source.warn("odd_row", "it has more cells than most rows; is a comma unquoted?", number)
            cells = [*cells[:-1], *[""] * (width - len(cells)), cells[-1]]
        source.add(Record(number, {} if fault else dict(zip(headings, cells + [""] * width, strict=False)), fault))


def starts_with_question(records: list[Record], first: str, second: str) -> bool:
    """Whether a table with no header has its questions first, and no id or category before them."""
    rows = [record.fields for record in records[:1000] if record.fields]
    sentences = sum(bool(_SENTENCE.search(fields[first])) for fields in rows)
    asked = [sum(fields[column].endswith(("?", "？")) for fields in rows) for column in (first, second)]
    return sentences > len(rows) / 2 and asked[1] <= max(asked[0], len(rows) / 4)
