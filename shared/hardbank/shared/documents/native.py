"""The native record of a question."""

import json
from collections.abc import Sequence
from typing import Any

from hardbank.shared.domain.images import reference
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.question_pb2 import Mirror, Question

LABEL_FIELDS = ("difficulty", "family", "skill_target", "sub_pattern")
_FIELDS = frozenset(Question.DESCRIPTOR.fields_by_name) - {"extra_json", "row", "unreadable"}


def to_native(question: Question) -> dict[str, Any]:
    """The record that a native bank holds for the question."""
    record: dict[str, Any] = {
        "question_id": question.question_id,
        "video_id": question.video_id or None,
        "task_type": question.task_type or None,
        **({"passage": question.passage} if question.passage else {}),
        **_wording(question),
        "source_nodes": list(question.source_nodes),
        **{field: getattr(question, field) or None for field in LABEL_FIELDS},
    }
    if question.images:
        record["images"] = list(map(reference, question.images))
    if question.HasField("mirror"):
        record["mirror"] = _wording(question.mirror)
    if question.HasField("clip"):
        record["clip"] = {"start": question.clip.start, "end": question.clip.end}
    if question.evidence:
        record["evidence"] = [{"start": part.start, "end": part.end, "text": part.text} for part in question.evidence]
    if question.written_by:
        record["written_by"] = question.written_by
    if question.repaired_from:
        record["repaired_from"] = question.repaired_from
    if question.key_unconfirmed:
        record["key_unconfirmed"] = True
    return record | _extra_fields(question) if question.extra_json else record


def _wording(question: Question | Mirror) -> dict[str, Any]:
    return {"question": question.question, "options": _labelled(question.options), "answer": question.answer or None}


def _labelled(options: Sequence[str]) -> list[str]:
    if len(options) > len(LETTERS):
        return list(options)
    return [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]


def _extra_fields(question: Question) -> dict[str, Any]:
    """The fields carried through. One with a native name is renamed, so that it cannot replace the key or wording."""
    fields: dict[str, Any] = json.loads(question.extra_json)
    renamed = {}
    if isinstance(fields.get("passage"), str) and not question.passage:  # As 0.1.0 stored a passage.
        renamed["passage"] = fields.pop("passage")
    for name, value in fields.items():
        free = name
        while free in _FIELDS or (free != name and free in fields):
            free = f"extra_{free}"
        renamed[free] = value
    return renamed
