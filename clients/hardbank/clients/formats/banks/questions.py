"""Builds a question from a record whose wording has been read."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hardbank.clients.formats.banks import keys, options
from hardbank.clients.formats.banks.layout import JSON_HEADING, Layout
from hardbank.clients.formats.banks.names import OTHER_VIDEOS, plain
from hardbank.clients.formats.banks.passages import passage_of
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
    printable,
    without_nan,
    without_zero_fraction,
)
from hardbank.shared import limits
from hardbank.shared.documents.native import LABEL_FIELDS
from hardbank.shared.domain.bank_checks import WITHHELD
from hardbank.shared.domain.columns import kind_of_file
from hardbank.shared.domain.questions import storage_error
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question

# A stretch as text, such as "[2.5, 5]" or "00:10-00:20".
_BOUND = r"""\s*["']?([0-9][0-9:.]*)s?["']?\s*"""
SPAN = re.compile(rf"(?![0-9]+,[0-9]+\Z)[\[(]?{_BOUND}(?:-->|[-–~,]|to){_BOUND}[\])]?")  # "2,5" may be one number.
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_GROUPED = re.compile(r"[0-9]{1,3}(?:[,.\s][0-9]{3}){2,}|[0-9]{1,3},[0-9]{3}")
_NOT_SET = ("", "none", "false", "no", "0", "0.0")


def cell_id(cell: str, field: str) -> str:
    """An id without what a spreadsheet did to it."""
    if _ROUNDED.fullmatch(cell):
        raise BadValueError(f"a spreadsheet has rounded {field} to {cell}; format that column as text")
    return re.sub(r"\D", "", cell) if _GROUPED.fullmatch(cell) else without_zero_fraction(cell)


def alone(value: Any) -> Any:
    """The only item of a list, as in "videos": ["a.mp4"]."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def names_a_video(value: Any) -> bool:
    return isinstance(value, str) and "." in value[-6:] and kind_of_file(value) == "video" and "://" not in value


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
    """Also as a spreadsheet writes them: 1,5 and 1,200.5 and 1.5E+00. "3 s" is 3."""
    if not isinstance(value, str):
        return as_seconds(value, field)
    text = re.sub(r"(?<=[0-9]) ?(?:s|secs?|seconds?|秒)\Z", "", unicodedata.normalize("NFKC", value).strip())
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
        also_carried = {"context", *layout.inferred}
        read = {column for meaning, column in layout.fields.items() if meaning not in also_carried}
        read |= {*layout.options.columns, *(key.column for key in layout.keys), layout.options.right}
        read |= {layout.id_prefix} - {layout.fields[meaning] for meaning in layout.inferred}
        read |= set(layout.images.columns if layout.images.form != "path" else ())
        self._read = frozenset(read)
        self.carried = [column for column in layout.columns if column not in read]
        # Such a column may name an image in one row, and a video in the next.
        self._video_by_ending = "video_id" in layout.inferred and not OTHER_VIDEOS.fullmatch(
            plain(layout.fields["video_id"])
        )
        self._has_gaps = layout.shape.is_table or (layout.is_ours and layout.shape.container == "parquet")
        is_native = layout.shape.container in ("json", "jsonl") and layout.options.columns != ["choices"]
        self._has_json_columns = layout.is_ours and not is_native

    def question(self, entry: ParsedQuestion) -> Question:
        """Raises BadValueError."""
        if entry.fault:
            raise BadValueError(entry.fault)
        record = entry.record.fields
        question = Question(
            question_id=self._id(record, self._fields.get("question_id")),
            video_id=self._video(record),
            question=entry.question,
            options=entry.options,
            answer=entry.answer,
            row=entry.record.row,
        )
        if self._layout.id_prefix and question.question_id:
            question.question_id = f"{self._id(record, self._layout.id_prefix)}_{question.question_id}"
        for name in ("task_type", "written_by", *LABEL_FIELDS):
            if name in self._fields:
                setattr(question, name, as_text(self._value(record, name), name))
        question.repaired_from = self._id(record, self._fields.get("repaired_from"))
        if "key_unconfirmed" in self._fields:
            question.key_unconfirmed = str(self._value(record, "key_unconfirmed")).strip().lower() not in _NOT_SET
        for node in as_list(self._structure(record, "source_nodes"), "source_nodes"):
            question.source_nodes.append(as_id(node, "a source node"))
        for part in as_list(self._structure(record, "evidence"), "evidence"):
            question.evidence.append(read_span(part, "a piece of evidence"))
        if (mirror := self._structure(record, "mirror")) is not None:
            question.mirror.CopyFrom(_mirror(mirror))
        if clip := self._clip(record):
            question.clip.CopyFrom(Clip(start=clip.start, end=clip.end))
        self._end_at_its_time(question, record)
        self._add_passage_and_extras(question, record)
        if cause := storage_error(question):
            raise BadValueError(cause)
        return question

    def unreadable(self, record: Mapping[str, Any], row: int, cause: str) -> Question:
        """What stands for a bad row in the bank, with as much as tells a person which it is."""
        question = Question(question=f"(row {row} could not be read)", unreadable=printable(cause), row=row)
        with suppress(BadValueError):
            own, prefix = (
                self._id(record, name or None) for name in (self._fields.get("question_id"), self._layout.id_prefix)
            )
            if own and (prefix or not self._layout.id_prefix):
                question.question_id = (f"{prefix}_{own}" if prefix else own)[: limits.MAX_ID_LENGTH]
            question.task_type = as_text(self._value(record, "task_type"), "task_type")[: limits.MAX_ID_LENGTH]
        return question

    def id_basis(self, question: Question, record: Mapping[str, Any]) -> Question | None:
        """What its id is derived from, where that is not the question itself."""
        inferred = self._layout.inferred
        if question.question_id or question.unreadable or not (inferred or self._layout.times):
            return None
        basis = Question(question=question.question, options=question.options)
        if "video_id" not in inferred:
            basis.video_id = question.video_id
            if {"clip", "start"}.isdisjoint(inferred) and (clip := self._clip(record)):
                basis.clip.CopyFrom(Clip(start=clip.start, end=clip.end))
        return basis

    def _end_at_its_time(self, question: Question, record: Mapping[str, Any]) -> None:
        for name in self._layout.times if question.video_id else ():
            if (time := record.get(name)) is not None and str(time).strip().lower() not in WITHHELD:
                end = seconds(time, f'"{name}"')
                question.clip.end = min(end, question.clip.end) if question.HasField("clip") else end

    def _add_passage_and_extras(self, question: Question, record: Mapping[str, Any]) -> None:
        columns = self._layout.passages
        if self._layout.is_ours and columns == ["passage"] and self._layout.options.columns == ["choices"]:
            question.question = question.question.removeprefix(f"{record.get('passage')}\n\n")  # As a dataset has it.
        if columns:
            clip = question.clip if question.HasField("clip") else None
            question.passage = passage_of(((name, record.get(name)) for name in columns), question.question, clip)
        # A column that is the whole passage need not be carried, and is not where it has our name or would not fit.
        is_large = len(question.passage.encode()) > limits.MAX_QUESTION_BYTES // 3
        copies = [
            name
            for name in columns
            if (is_large or name == "passage") and str(record.get(name) or "").strip() == question.passage
        ]
        question.extra_json = self._extras(
            {name: part for name, part in record.items() if name not in copies} if copies else record
        )

    def _value(self, record: Mapping[str, Any], meaning: str) -> Any:
        return without_nan(record.get(self._fields[meaning])) if meaning in self._fields else None

    def _video(self, record: Mapping[str, Any]) -> str:
        column = self._fields.get("video_id")
        is_other = self._video_by_ending and not names_a_video(alone(record.get(column or "")))
        return "" if is_other else self._id(record, column)

    def _id(self, record: Mapping[str, Any], column: str | None) -> str:
        if column is None:
            return ""
        text = as_id(alone(record.get(column)), column)
        if not self._layout.shape.is_table or (self._layout.is_ours and not _ROUNDED.fullmatch(text)):
            return text
        return cell_id(text, f'"{column}"')

    def _structure(self, record: Mapping[str, Any], meaning: str) -> Any:
        if meaning not in self._fields or is_blank(value := self._value(record, meaning)):
            return None
        return _from_json(value, meaning) if isinstance(value, str) else value

    def _clip(self, record: Mapping[str, Any]) -> Evidence | None:
        if isinstance(text := self._value(record, "clip"), str) and (span := SPAN.fullmatch(text.strip())):
            return read_span(list(span.groups()), "clip")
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
