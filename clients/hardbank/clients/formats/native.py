"""The native record of a question, in both directions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from hardbank.clients.formats._keys import key_letter, without_labels
from hardbank.clients.formats._values import (
    BadValueError,
    as_id,
    as_list,
    as_object,
    as_seconds,
    as_text,
    check_storable,
    field_name,
)
from hardbank.shared.questions import LETTERS
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question

LABEL_FIELDS = ("difficulty", "family", "skill_target", "sub_pattern")
_FIELDS = frozenset(Question.DESCRIPTOR.fields_by_name) - {"extra_json", "row"}
_WRITTEN_WHEN_PRESENT = frozenset({"mirror", "clip", "evidence", "written_by"})


def to_native(question: Question) -> dict[str, Any]:
    """The record that a native bank holds for the question."""
    record: dict[str, Any] = {
        "question_id": question.question_id,
        "video_id": question.video_id or None,
        "task_type": question.task_type or None,
        **_wording(question),
        "source_nodes": list(question.source_nodes),
        **{field: getattr(question, field) or None for field in LABEL_FIELDS},
    }
    if question.HasField("mirror"):
        record["mirror"] = _wording(question.mirror)
    if question.HasField("clip"):
        record["clip"] = {"start": question.clip.start, "end": question.clip.end}
    if question.evidence:
        record["evidence"] = [{"start": part.start, "end": part.end, "text": part.text} for part in question.evidence]
    if question.written_by:
        record["written_by"] = question.written_by
    return record | _extra_fields(question)


def from_native(value: Any) -> Question:
    """Raises BadValueError, to which the caller adds the file and row."""
    record = _respelled(as_object(value, "a question"))
    wording = _read_wording(record, "")
    return Question(
        question_id=as_id(record.get("question_id"), "question_id"),
        video_id=as_id(record.get("video_id"), "video_id"),
        question=wording.question,
        options=wording.options,
        answer=wording.answer,
        source_nodes=[as_id(node, "a source node") for node in as_list(record.get("source_nodes"), "source_nodes")],
        mirror=_read_mirror(record.get("mirror")),
        clip=None if record.get("clip") is None else _read_clip(record["clip"], "clip"),
        evidence=[_read_evidence(part) for part in as_list(record.get("evidence"), "evidence")],
        extra_json=extra_json({name: value for name, value in record.items() if name not in _FIELDS}),
        **_labels(record),
    )


def extra_json(fields: Mapping[str, Any]) -> str:
    for name, value in fields.items():
        check_storable([name, value], f'the field "{name}"')
    return json.dumps(fields, ensure_ascii=False) if fields else ""


def _wording(question: Question | Mirror) -> dict[str, Any]:
    return {"question": question.question, "options": _labelled(question.options), "answer": question.answer or None}


def _labelled(options: Sequence[str]) -> list[str]:
    if len(options) > len(LETTERS):
        return list(options)
    return [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]


def _extra_fields(question: Question) -> dict[str, Any]:
    """One that has a native field's name is renamed, so that it can never replace the key or the wording."""
    fields: dict[str, Any] = json.loads(question.extra_json or "{}")
    renamed = {}
    for name, value in fields.items():
        free = name
        while free in _FIELDS or (free != name and free in fields):
            free = f"extra_{free}"
        renamed[free] = value
    return renamed


def _respelled(record: dict[str, Any]) -> dict[str, Any]:
    """Takes "Answer" for "answer", in a record that has no field of that exact name."""
    result = {}
    for name, value in record.items():
        usual = name if name in _FIELDS else field_name(name)
        is_free = usual in _FIELDS - _WRITTEN_WHEN_PRESENT and usual not in record and usual not in result
        result[usual if is_free else name] = value
    return result


def _labels(record: Mapping[str, Any]) -> dict[str, Any]:
    return {field: as_text(record.get(field), field) for field in ("task_type", "written_by", *LABEL_FIELDS)}


def _read_wording(record: Mapping[str, Any], owner: str) -> Mirror:
    written = as_list(record.get("options"), f"{owner}options")
    options = without_labels([as_text(option, f"each of {owner}options") for option in written])
    return Mirror(
        question=as_text(record.get("question"), f"{owner}question"),
        options=options,
        answer=key_letter(as_text(record.get("answer"), f"{owner}answer"), options),
    )


def _read_mirror(value: Any) -> Mirror | None:
    if value is None:
        return None
    mirror = _read_wording(_respelled(as_object(value, "mirror")), "the mirror's ")
    if not mirror.question.strip():
        raise BadValueError("the mirror has no question text")
    return mirror


def _read_clip(value: Any, field: str) -> Clip:
    bounds = as_object(value, field)
    return Clip(
        start=as_seconds(bounds.get("start"), f"the start of {field}"),
        end=as_seconds(bounds.get("end"), f"the end of {field}"),
    )


def _read_evidence(value: Any) -> Evidence:
    clip = _read_clip(value, "a piece of evidence")
    return Evidence(start=clip.start, end=clip.end, text=as_text(value.get("text"), "the text of evidence"))
