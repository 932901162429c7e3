"""Builds a question from a record whose wording has been read."""

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from hardbank.clients.formats.banks import keys, options
from hardbank.clients.formats.banks.layout import JSON_HEADING, Layout
from hardbank.clients.formats.banks.names import plain
from hardbank.clients.formats.banks.question_parser import ParsedQuestion
from hardbank.clients.formats.containers.records import is_blank
from hardbank.clients.formats.containers.values import (
    BadValueError,
    as_id,
    as_list,
    as_object,
    as_seconds,
    as_text,
    check_storable,
    without_nan,
    without_zero_fraction,
)
from hardbank.shared import limits
from hardbank.shared.documents.native import LABEL_FIELDS
from hardbank.shared.domain.bank_checks import WITHHELD
from hardbank.shared.domain.questions import storage_error
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question

IMAGE_COLUMN = re.compile(r"(?:image|img|picture|figure)s?(?:[0-9]+|path|url|file|name|id)?")
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_GROUPED = re.compile(r"[0-9]{1,3}(?:[,.\s][0-9]{3}){2,}|[0-9]{1,3},[0-9]{3}")


def cell_id(cell: str, field: str) -> str:
    """An id without what a spreadsheet did to it."""
    if _ROUNDED.fullmatch(cell):
        raise BadValueError(f"a spreadsheet has rounded {field} to {cell}; format that column as text")
    return re.sub(r"\D", "", cell) if _GROUPED.fullmatch(cell) else without_zero_fraction(cell)


def read_span(value: Any, field: str) -> Evidence:
    """From [start, end] or {"start", "end", "text"}."""
    if isinstance(value, list) and len(value) == 2:
        value = {"start": value[0], "end": value[1]}
    span = as_object(value, field)
    return Evidence(
        start=seconds(span.get("start"), f"the start of {field}"),
        end=seconds(span.get("end"), f"the end of {field}"),
        text=as_text(span.get("text"), f"the text of {field}"),
    )


def seconds(value: Any, field: str) -> float:
    """Also as a spreadsheet writes them: 1,5 and 1,200.5 and 1.5E+00."""
    if not isinstance(value, str):
        return as_seconds(value, field)
    text = unicodedata.normalize("NFKC", value).strip()
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise BadValueError(
            f'in {field}, the comma of "{text}" could mark decimals or thousands; write it with a point'
        )
    if grouped := re.fullmatch(r"([0-9]{1,3}(?:([,. ])[0-9]{3})+)(?!\2)([.,][0-9]+)|([0-9]{1,3}(?: [0-9]{3})+)", text):
        text = re.sub(r"\D", "", grouped[1] or grouped[4]) + (grouped[3] or "")
    if re.fullmatch(r"[0-9]+(?:[.,][0-9]+)?(?:[Ee][+-]?[0-9]{1,2})?", text):
        return as_seconds(float(text.replace(",", ".")), field)
    return as_seconds(text, field)


class Builder:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._fields = layout, layout.fields
        # The context is carried too, so that an export can take it off the question again.
        read = {column for meaning, column in layout.fields.items() if meaning != "context"}
        read |= {*layout.options.columns, *(key.column for key in layout.keys), layout.id_prefix}
        self._read = frozenset(read)
        self.carried = [column for column in layout.columns if column not in read]
        self._has_gaps = layout.shape.is_table or (layout.is_ours and layout.shape.container == "parquet")
        is_native = layout.shape.container in ("json", "jsonl") and layout.options.columns != ["choices"]
        self._has_json_columns = layout.is_ours and not is_native
        self.dropped: set[str] = set()  # Columns of images too large to carry.

    def question(self, entry: ParsedQuestion) -> Question:
        """Raises BadValueError."""
        if entry.fault:
            raise BadValueError(entry.fault)
        record = entry.record.fields
        question = Question(
            question_id=self._id(record, self._fields.get("question_id")),
            video_id=self._id(record, self._fields.get("video_id")),
            question=entry.question,
            options=entry.options,
            answer=entry.answer,
            row=entry.record.row,
            extra_json=self._extras(record),
        )
        if self._layout.id_prefix and question.question_id:
            question.question_id = f"{self._id(record, self._layout.id_prefix)}_{question.question_id}"
        for name in ("task_type", "written_by", *LABEL_FIELDS):
            if name in self._fields:
                setattr(question, name, as_text(self._value(record, name), name))
        for node in as_list(self._structure(record, "source_nodes"), "source_nodes"):
            question.source_nodes.append(as_id(node, "a source node"))
        for part in as_list(self._structure(record, "evidence"), "evidence"):
            question.evidence.append(read_span(part, "a piece of evidence"))
        if (mirror := self._structure(record, "mirror")) is not None:
            question.mirror.CopyFrom(_mirror(mirror))
        if clip := self._clip(record):
            question.clip.CopyFrom(Clip(start=clip.start, end=clip.end))
        if cause := storage_error(question):
            raise BadValueError(cause)
        return question

    def _value(self, record: Mapping[str, Any], meaning: str) -> Any:
        return without_nan(record.get(self._fields[meaning])) if meaning in self._fields else None

    def _id(self, record: Mapping[str, Any], column: str | None) -> str:
        if column is None:
            return ""
        text = as_id(record.get(column), column)
        if not self._layout.shape.is_table or (self._layout.is_ours and not _ROUNDED.fullmatch(text)):
            return text
        return cell_id(text, f'"{column}"')

    def _structure(self, record: Mapping[str, Any], meaning: str) -> Any:
        value = self._value(record, meaning)
        if is_blank(value):
            return None
        return _from_json(value, meaning) if isinstance(value, str) else value

    def _clip(self, record: Mapping[str, Any]) -> Evidence | None:
        if (clip := self._structure(record, "clip")) is not None:
            return read_span(clip, "clip")
        start, end = self._value(record, "start"), self._value(record, "end")
        is_unset = all(bound is None or str(bound).strip().lower() in WITHHELD for bound in (start, end))
        return None if is_unset else read_span([start, end], "clip")

    def _extras(self, record: Mapping[str, Any]) -> str:
        extras = {}
        for name, value in record.items():
            if name in self._read or (self._has_gaps and value in (None, "")):
                continue
            if self._has_json_columns and name.endswith(JSON_HEADING) and isinstance(value, str):
                name, value = name.removesuffix(JSON_HEADING), _from_json(value, f'"{name}"')
            elif value != value:
                value = None
            elif IMAGE_COLUMN.fullmatch(plain(name)) and len(str(value)) > limits.MAX_TEXT_LENGTH // 4:
                self.dropped.add(name)
                value = f"({len(str(value)):,} characters)"
            if not (isinstance(value, str) and value.isascii() and name.isascii()):
                check_storable([name, value], f'the field "{name}"')
            extras[name] = value
        return json.dumps(extras, ensure_ascii=False) if extras else ""


def _from_json(text: str, field: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadValueError(f'{field} must hold JSON, but is "{text[:60]}"') from error


def _mirror(value: Any) -> Mirror:
    fields = {plain(name): part for name, part in as_object(value, "mirror").items()}
    text = as_text(fields.get("question"), "the mirror's question")
    if not text.strip():
        raise BadValueError("the mirror has no question text")
    found = options.from_value(fields.get("options"), "the mirror's options")
    key = keys.Written(as_text(fields.get("answer"), "the mirror's answer"), found.options, found.labels)
    return Mirror(question=text, options=found.options, answer=keys.letter(key, "letter"))
