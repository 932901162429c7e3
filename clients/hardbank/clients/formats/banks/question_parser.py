"""Reads the text, options and key of every record of a file. Padding and the key's format depend on them all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hardbank.clients.formats.banks.keys import (
    Written,
    has_a_number,
    index_of,
    integer,
    letter,
    settle,
    template,
    unwrapped,
)
from hardbank.clients.formats.banks.layout import FILE_FIELD, Key, Layout, Options
from hardbank.clients.formats.banks.names import known_benchmark
from hardbank.clients.formats.banks.options import beside, from_columns, from_question, from_value
from hardbank.clients.formats.containers.records import AMBIGUOUS_KEY, NoBankError, Record, Source, is_blank, listed
from hardbank.clients.formats.containers.tables import is_total
from hardbank.clients.formats.containers.values import BadValueError, as_text, without_nan
from hardbank.shared import wording
from hardbank.shared.config.bank_mapping import KeyFormat
from hardbank.shared.domain.bank_checks import WITHHELD, Problem
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.names import counted

_PADDING = frozenset({"n/a", "#n/a", "na", "nan", "null", "none", "-", "--"})
_FORMATS: tuple[KeyFormat, ...] = ("letter", "index0", "index1", "text")
_SAMPLE = 2000


@dataclass(slots=True)
class ParsedQuestion:
    record: Record
    fault: str
    question: str = ""
    options: Sequence[str] = ()
    labels: Sequence[str] = ()
    marked: Sequence[int] | None = None
    padding: int = 0  # How many options at the end are none.
    answer: str = ""

    def written(self, column: str) -> Written:
        key = without_nan(self.record.fields.get(column))
        if self._are_marks(key):
            key = ", ".join(letter for letter, mark in zip(LETTERS, key, strict=False) if mark)
        elif isinstance(key, list):
            key = ", ".join(as_text(part, column) for part in key)
        elif isinstance(key, bool) and any(option.lower() == str(key).lower() for option in self.options):
            key = str(key)
        return unwrapped(Written(as_text(key, column), self.options[: len(self.options) - self.padding], self.labels))

    def _are_marks(self, key: Any) -> bool:
        """Whether it has a 0 or 1 for each option. Of two options, [0, 1] could also be both."""
        is_fit = isinstance(key, list) and len(key) == len(self.options) and all(mark in (0, 1) for mark in key)
        return is_fit and (len(key) > 2 or all(isinstance(mark, bool) for mark in key))


def parse_questions(source: Source, layout: Layout, key_format: KeyFormat | None) -> list[ParsedQuestion]:
    """Completes `layout` with the form of the options and the keys."""
    forms: Counter[tuple[tuple[str, Any], ...]] = Counter()
    parsed = [_read(record, layout, forms) for record in source.records if not _is_note(record, layout, source)]
    if not layout.options.columns and sum(bool(each.options) for each in parsed) <= len(parsed) / 2:
        advice = wording.option("--field", "options=NAME")
        raise NoBankError(source.name, f"no field holds options ({listed(layout.columns)}); name it with {advice}")
    if forms:
        layout.options = Options(
            columns=layout.options.columns, right=layout.options.right, **dict(forms.most_common(1)[0][0])
        )
    sound = [entry for entry in parsed if not entry.fault]
    if not (layout.is_ours or layout.options.right):
        _mark_padding(sound, layout.options)
    elif layout.options.right:
        _drop_withheld(sound)
    _choose_keys(sound, source, layout, key_format)
    for entry in sound:
        try:
            _read_key(entry, source, layout, declared=key_format is not None)
        except BadValueError as error:
            entry.fault = str(error)
    if padded := [entry for entry in sound if entry.padding]:
        rows = counted(len(padded), "row")
        source.warn("padding", f'"{layout.options.padding}" after the last option was dropped as padding, in {rows}')
    for entry in padded:
        entry.options = entry.options[: -entry.padding]
    return parsed


def _is_note(record: Record, layout: Layout, source: Source) -> bool:
    """A total or a remark in a table: a row with no question and no options."""
    if record.fault or not layout.shape.is_table:
        return False
    filled = [column for column, cell in record.fields.items() if cell and column != FILE_FIELD]
    is_remark = len(filled) <= 2 and {layout.fields["question"], *layout.options.columns}.isdisjoint(filled)
    is_sum = record is source.records[-1] and is_total({column: record.fields[column] for column in filled})
    if not is_remark and not (is_sum and layout.fields["question"] not in filled[1:]):
        return False
    source.warn("skipped_row", f'it holds no question, and was not read: "{record.fields[filled[0]][:60]}"', record.row)
    return True


def _read(record: Record, layout: Layout, forms: Counter[tuple[tuple[str, Any], ...]]) -> ParsedQuestion:
    if record.fault:
        return ParsedQuestion(record, record.fault)
    fields, columns = record.fields, layout.options.columns
    try:
        text = as_text(fields.get(layout.fields["question"]), layout.fields["question"])
        if layout.options.right:
            found = beside(fields, columns, layout.options.right, text)
        elif len(columns) > 1:
            found = from_columns(fields, columns, verbatim=layout.is_ours)
        elif columns:
            verbatim = layout.is_ours and columns[0] != "options"
            found = from_value(fields.get(columns[0]), columns[0], verbatim=verbatim)
        else:
            found = from_question(text)
        text = text if found.stem is None else found.stem
        if (column := layout.fields.get("context")) and not is_blank(fields.get(column)):
            text = f"{as_text(fields[column], column)}\n\n{text}"
    except BadValueError as error:
        return ParsedQuestion(record, str(error))
    if found.options:
        forms[tuple(found.form.items())] += 1
    return ParsedQuestion(record, "", text, found.options, found.labels, found.marked)


def _mark_padding(parsed: list[ParsedQuestion], options: Options) -> None:
    """A last option such as None is real, unless the file shows that it pads with it."""
    tails = [each.options for each in parsed if len(each.options) > 2 and each.options[-1].lower() in _PADDING]
    counts = Counter(tail[-1] for tail in tails)
    marks = Counter(tail[-1] for tail in tails if tail[-1] == tail[-2])
    if options.style == "columns":
        marks.update(mark for mark in counts if mark.lower() in ("n/a", "#n/a", "nan"))
        marks.update(mark for mark, count in counts.items() if count == len(parsed) > 2 and mark.lower() != "none")
    if not marks:
        return
    options.padding = marks.most_common(1)[0][0]
    options.width = max(map(len, tails))
    for entry in parsed:
        if len(entry.options) == options.width:  # What ends a shorter row pads nothing.
            while entry.padding < options.width - 2 and entry.options[-1 - entry.padding] == options.padding:
                entry.padding += 1


def _drop_withheld(parsed: list[ParsedQuestion]) -> None:
    """A right answer such as "hidden" is real, unless every question has the same."""
    rights = {each.options[at] for each in parsed for at in each.marked or ()}
    if len(parsed) > 1 and len(rights) == 1 and min(rights).lower() in WITHHELD:
        for entry in parsed:
            entry.options, entry.marked = [option for option in entry.options if option not in rights], []


def _written(parsed: list[ParsedQuestion], column: str) -> list[Written]:
    keys = []
    for entry in parsed:
        try:
            keys.append(entry.written(column))
        except BadValueError:  # It is reported when the key is read.
            keys.append(Written("", entry.options))
    return keys


def _choose_keys(parsed: list[ParsedQuestion], source: Source, layout: Layout, declared: KeyFormat | None) -> None:
    """The first column that holds keys decides. Another that agrees with it is a check, and may settle its format."""
    columns = {key.column: _written(parsed, key.column) for key in layout.keys}
    used = [name for name, keys in columns.items() if any(key.key.strip() for key in keys)]
    layout.keys = layout.keys[:1]
    if not used:
        if not layout.keys and all(entry.marked is None for entry in parsed):
            advice = wording.option("--field", "answer=NAME")
            source.warn("no_key", f"no field holds the key; if one does, name it with {advice}")
        return
    known = known_benchmark(layout.columns) if layout.known_as else None
    first, keys = used[0], columns[used[0]]
    settled = settle(keys, known.key_format if known else None)
    if declared and not (layout.is_ours and settled == "letter"):
        settled = declared
    for other in used[1:]:
        if settled is None and (way := settle(columns[other])):
            settled = _format_that_agrees(keys, columns[other], way)
    if settled is None:
        unclear = next(each for each, key in zip(parsed, keys, strict=True) if has_a_number(key))
        message = (
            f'the key {unclear.written(first).key} in "{first}" could count from 0, count from 1 or be an option\'s '
            "text, and the other keys do not settle which. Say which with "
            + wording.option("--key-format", "index0, index1 or text")
        )
        source.problems.append(Problem("error", AMBIGUOUS_KEY, message, source.name, unclear.record.row))
        layout.keys = []
        return
    layout.keys = [_key(first, settled, keys)]
    for other in used[1:]:
        if way := _format_that_agrees(columns[other], keys, settled):
            layout.keys.append(_key(other, way, columns[other]))


def _key(column: str, key_format: KeyFormat, keys: list[Written]) -> Key:
    templates = Counter(template(key) for key in keys[:_SAMPLE] if key.key.strip())
    return Key(column=column, format=key_format, template=next(iter(templates.most_common(1)), ("{label}",))[0])


def _format_that_agrees(keys: list[Written], others: list[Written], their_format: KeyFormat) -> KeyFormat | None:
    pairs = [(key, index_of(other, their_format)) for key, other in zip(keys[:_SAMPLE], others, strict=False)]
    pairs = [(key, index) for key, index in pairs if index is not None]
    agreed = {way: sum(index_of(key, way) == index for key, index in pairs) for way in _FORMATS}
    best = max(agreed, key=agreed.__getitem__)
    return best if agreed[best] > len(pairs) * 0.6 else None


def _read_key(entry: ParsedQuestion, source: Source, layout: Layout, *, declared: bool) -> None:
    written = entry.written(layout.keys[0].column) if layout.keys else Written("", entry.options)
    if not written.key.strip():
        entry.answer = ", ".join(LETTERS[index] for index in entry.marked or () if index < len(LETTERS))
        return
    key_format = layout.keys[0].format
    if entry.padding == 1 and index_of(written._replace(options=entry.options), key_format) == len(written.options):
        entry.padding, written = 0, written._replace(options=entry.options)  # The key shows that it is an option.
    # We write a key that named no option as it came, and it must stay unusable.
    as_it_came = layout.is_ours and key_format == "letter" and integer(written.key) is not None
    entry.answer = letter(written, key_format, declared=declared or as_it_came)
    for other in layout.keys[1:]:
        echo = entry.written(other.column)
        theirs, ours = index_of(echo, other.format), index_of(written, key_format)
        if theirs is not None and ours is not None and echo.options[theirs] != echo.options[ours]:
            message = f'the key is taken to be {entry.answer}, but "{other.column}" is {echo.key}'
            source.warn("keys_disagree", message, entry.record.row)
