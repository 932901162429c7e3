"""Our own layout for formats that have columns. Reading it gives the bank back, with the types of its extra fields."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from hardbank.clients.formats.banks.layout import JSON_HEADING
from hardbank.clients.formats.banks.names import USUAL, option_columns, plain
from hardbank.clients.formats.export.serializers import cell
from hardbank.shared.documents.native import LABEL_FIELDS, to_native
from hardbank.shared.domain.questions import LETTERS, with_passage
from hardbank.v1.question_pb2 import Question

Purpose = Literal["table", "parquet", "dataset"]

_OCCASIONAL = ("passage", "images", "written_by", "repaired_from", "key_unconfirmed", "mirror", "clip", "evidence")
# Inspect gives the last four a meaning of its own, and `setup` is a script that it runs.
_RESERVED = {*map(plain, USUAL), "passage", "id", "input", "choices", "target", "metadata", "sandbox", "files", "setup"}


def flat_records(questions: Sequence[Question], purpose: Purpose) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a record for each question. A record leaves out the extra fields that it does not have."""
    natives = [to_native(question) for question in questions]
    occasional = [name for name in _OCCASIONAL if any(name in native for native in natives)]
    fits = all(len(each.options) <= len(LETTERS) and all(each.options[-1:]) for each in questions)
    width = max(2, *(len(question.options) for question in questions)) if fits else 0
    extras = [json.loads(question.extra_json or "{}") for question in questions]
    headings = _headings(extras, purpose)
    records = []
    for question, native, extra in zip(questions, natives, extras, strict=True):
        record = _core(question, native, purpose, width)
        record |= {name: native[name] for name in ("video_id", "task_type", *LABEL_FIELDS)}
        record["source_nodes"] = native["source_nodes"] or None if purpose == "table" else native["source_nodes"]
        record |= {name: cell(native.get(name)) or None for name in occasional}
        if "images" in record and purpose != "table":
            record["images"] = native.get("images", [])
        for name, value in extra.items():
            record[headings[name]] = value if headings[name] == name else json.dumps(value, ensure_ascii=False)
        records.append(record)
    ours = [name for name in records[0] if name not in headings.values()]
    return [*ours, *headings.values()], records


def _core(question: Question, native: dict[str, Any], purpose: Purpose, width: int) -> dict[str, Any]:
    if purpose == "dataset":
        choices = list(question.options)
        text = with_passage(question.passage, question.question)  # A harness shows a model only the input.
        return {"id": question.question_id, "input": text, "choices": choices, "target": question.answer}
    options: dict[str, Any] = {"options": native["options"]}
    if purpose == "table" and width:
        texts = [*question.options, *[""] * width]
        options = {f"option_{letter}": text for letter, text in zip(LETTERS[:width].lower(), texts, strict=False)}
    return {"question_id": question.question_id, "question": question.question, **options, "answer": native["answer"]}


def _headings(extras: list[dict[str, Any]], purpose: Purpose) -> dict[str, str]:
    values: dict[str, list[Any]] = {}
    for extra in extras:
        for name, value in extra.items():
            values.setdefault(name, []).append(value)
    return {name: name if _stands_as_it_is(name, values[name], purpose) else name + JSON_HEADING for name in values}


def _stands_as_it_is(name: str, values: list[Any], purpose: Purpose) -> bool:
    could_be_option = plain(name).startswith("option") or name in option_columns([name, "a", "b", "a0", "a1", "0", "1"])
    if plain(name) in _RESERVED or could_be_option or name.endswith(JSON_HEADING) or len(plain(name)) < 3:
        return False
    kinds = set(map(type, values))
    if purpose == "table":
        return kinds == {str} and all(value and value == value.strip() and "\r" not in value for value in values)
    if kinds == {int}:
        return all(abs(value) < 2**63 for value in values)
    return kinds in ({bool}, {float}) or (kinds == {str} and all(values))
