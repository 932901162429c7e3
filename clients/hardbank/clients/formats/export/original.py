"""Puts questions back into the records and nesting that their bank came in."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from hardbank.clients.formats.banks.layout import FILE_FIELD, Key, Layout, Options
from hardbank.clients.formats.containers.records import Step
from hardbank.clients.formats.export.original_images import put_back
from hardbank.shared.documents.native import to_native
from hardbank.shared.domain.questions import LETTERS, key_index
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question

Record = dict[str, Any]

_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")
_PLACED = (
    "passage",
    "video_id",
    "task_type",
    "clip",
    "evidence",
    "source_nodes",
    "mirror",
    "sub_pattern",
    "written_by",
    "repaired_from",
    "key_unconfirmed",
)
_OPTIONAL = ("start", "end", "clip", "evidence", "mirror", "written_by", "repaired_from", "key_unconfirmed")


def split_by_file(questions: Sequence[Question], layouts: Sequence[Layout]) -> list[list[Question]]:
    """The questions of each file. A new one joins those of its task type, or else of its video."""
    if len(layouts) == 1:
        return [list(questions)]
    files = {layout.shape.name: at for at, layout in enumerate(layouts)}
    homes = [files.get(_extras(each).get(FILE_FIELD, each.task_type)) for each in questions]
    by_group: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    for question, home in zip(questions, homes, strict=True):
        for group in _group_keys(question) if home is not None else ():
            by_group[group][home or 0] += 1
    shares: list[list[Question]] = [[] for _ in layouts]
    for question, home in zip(questions, homes, strict=True):
        nearest = (by_group[group].most_common(1)[0][0] for group in _group_keys(question) if group in by_group)
        shares[next(nearest, 0) if home is None else home].append(question)
    return shares


def unplaced(questions: Sequence[Question], layout: Layout) -> list[str]:
    """Our fields that some question has, and the layout has no column for."""
    placed = {*layout.fields, *(["clip"] if "end" in layout.fields or layout.times else [])}
    placed |= {"passage"} if layout.passages else set()
    present = {field.name for question in questions for field, _ in question.ListFields()}
    return [name for name in _PLACED if name in present and name not in placed]


def original_records(
    questions: Sequence[Question], layout: Layout, relatives: Iterable[Question]
) -> tuple[list[str], list[Record]]:
    """The columns and records. A new question takes what describes its video, such as its size, from `relatives`."""
    of_video: dict[str, Record] = defaultdict(dict)
    for relative in (*relatives, *questions) if layout.by_video else ():
        of_video[relative.video_id] |= {
            name: part for name, part in _extras(relative).items() if name in layout.by_video
        }
    written = (put_back(each, _extras(each), layout) for each in questions)
    values = [of_video[each.video_id] | carried | _own_fields(each, layout) for each, carried in written]
    added = [name for record in values for name in record] if layout.shape.has_header else []
    columns = [name for name in dict.fromkeys([*layout.columns, *added]) if name != FILE_FIELD]
    return columns, [{name: record[name] for name in columns if name in record} for record in values]


def refolded(record: Record, outer: str) -> Record:
    """Turns question.stem back into {"question": {"stem": …}}."""
    result: Record = {}
    for name, value in record.items():
        if outer and name.startswith(f"{outer}."):
            result.setdefault(outer, {})[name.removeprefix(f"{outer}.")] = value
        else:
            result[name] = value
    return result


def nested(records: list[Record], steps: Sequence[Step]) -> Any:
    """The JSON document around the records. It takes the fields that belong to their groups out of them."""
    if not steps:
        return records[0]
    step, below = steps[0], steps[1:]
    if step.kind == "columns":
        names = dict.fromkeys(name for record in records for name in record)
        return {name: [record.get(name) for record in records] for name in names}
    if step.kind == "list":
        return [nested(group, below) for group in _groups(records, below)]
    shared = {name: records[0][column] for name, column in step.shared.items() if column in records[0]}
    records = [{name: part for name, part in each.items() if name not in step.shared.values()} for each in records]
    if step.kind == "member":
        return step.constants | shared | {step.name: nested(records, below)}
    groups = defaultdict(list)
    for number, record in enumerate(records):
        key = record.pop(step.name, None) if step.name.startswith("@") else record.get(step.name)
        key = "other" if key in (None, "") else str(key)
        groups[f"{key}_{number}" if key in groups and not _holds_many(below) else key].append(record)
    return step.constants | shared | {key: nested(group, below) for key, group in groups.items()}


def _holds_many(steps: Sequence[Step]) -> bool:
    return any(step.kind != "member" for step in steps)


def _groups(records: list[Record], below: Sequence[Step]) -> Iterable[list[Record]]:
    if not _holds_many(below):
        return ([record] for record in records)
    groups = defaultdict(list)
    for record in records:
        groups[json.dumps([record.get(column) for column in below[0].shared.values()])].append(record)
    return groups.values()


def _group_keys(question: Question) -> list[tuple[str, str]]:
    return [(question.task_type, question.video_id), (question.task_type, "any"), ("any", question.video_id)]


def _extras(question: Question) -> Record:
    extras: Record = json.loads(question.extra_json or "{}")
    return extras


def _own_fields(question: Question, layout: Layout) -> Record:
    meanings = to_native(question) | {"question": _text(question, layout)}
    for bound in ("start", "end"):
        seconds = getattr(question.clip, bound)
        meanings[bound] = (int(seconds) if seconds.is_integer() else seconds) if question.HasField("clip") else None
    if layout.id_prefix:
        prefix = layout.shape.name if layout.id_prefix == FILE_FIELD else question.video_id
        meanings["question_id"] = question.question_id.removeprefix(f"{prefix}_")
    optional = [layout.fields.get(meaning) for meaning in _OPTIONAL]
    record = {column: meanings.get(meaning) for meaning, column in layout.fields.items() if meaning != "context"}
    carried = _extras(question)
    for meaning in layout.inferred:  # As it was written.
        if (column := layout.fields.get(meaning)) in carried or meanings.get(meaning) is None:
            record.pop(column or "", None)
    for columns, value in ((layout.passages, question.passage), (layout.times, meanings["end"])):
        if value and columns and carried.keys().isdisjoint(columns):
            record[columns[0]] = value
    if layout.options.right:
        key = key_index(question)
        record[layout.options.right] = None if key is None else question.options[key]
        question = Question(
            question_id=question.question_id, options=[text for at, text in enumerate(question.options) if at != key]
        )
    record = {column: value for column, value in record.items() if value is not None or column not in optional}
    record |= _options(question, layout.options)
    record |= {key.column: _key(question, key, layout) for key in layout.keys}
    for column in layout.integers:
        if isinstance(text := record.get(column), str) and _INTEGER.fullmatch(text):
            record[column] = int(text)
    return record


def _text(question: Question, layout: Layout) -> str:
    text, options = question.question, layout.options
    if context := _extras(question).get(layout.fields.get("context", "")):
        text = text.removeprefix(f"{context}\n\n")
    return text if options.columns else text + options.lead_in + options.separator.join(_labelled(question, options))


def _label(index: int, alphabet: str) -> str:
    if alphabet.isdigit() or index >= len(LETTERS):
        return str(index + (alphabet != "0"))
    return LETTERS[index].lower() if alphabet == "a" else LETTERS[index]


def _labelled(question: Question, form: Options) -> list[str]:
    return [form.label.replace("{}", _label(at, form.alphabet)) + text for at, text in enumerate(question.options)]


def _options(question: Question, form: Options) -> Record:
    texts = _labelled(question, form)
    texts += [form.padding] * (form.width - len(texts))
    if len(form.columns) == 1:
        return {form.columns[0]: _in_one_field(texts, key_index(question), form)}
    if form.columns and len(texts) > len(form.columns):
        raise InvalidInputError(
            f'question "{question.question_id}" has {len(texts)} options, and the layout holds {len(form.columns)}',
            reason="DOES_NOT_FIT",
        )
    return dict(zip(form.columns, texts, strict=False))


def _in_one_field(texts: list[str], key: int | None, form: Options) -> Any:
    labels: list[Any] = [_label(at, form.alphabet) for at in range(len(texts))]
    flags = [int(at == key) for at in range(len(texts))]
    match form.style:
        case "objects":
            members = {form.text_member: texts, form.label_member: labels, form.flag_member: list(map(bool, flags))}
            return [{name: values[at] for name, values in members.items() if name} for at in range(len(texts))]
        case "parallel":
            members = {form.text_member: texts, form.label_member: labels, form.flag_member: flags}
            return {name: values for name, values in members.items() if name}
        case "by_label":
            return dict(zip(labels, texts, strict=True))
        case "scores" if len(set(texts)) == len(texts):
            return dict(zip(texts, flags, strict=True))
        case "scores":  # A map cannot hold a text twice.
            return {text: int(key is not None and text == texts[key]) for text in texts}
        case "python_text":
            return repr(texts)
        case "joined" if form.label or not any(form.separator in text for text in texts):
            return form.separator.join(texts)
        case "json_text" | "joined":
            return json.dumps(texts, ensure_ascii=False)
    return texts


def _key(question: Question, key: Key, layout: Layout) -> str | None:
    index = key_index(question)
    if index is None:
        return question.answer or None
    if key.format == "text":
        return question.options[index]
    if key.format != "letter":
        return str(index + (key.format == "index1"))
    has_labels = layout.options.style in ("objects", "parallel", "by_label") and layout.options.alphabet.isdigit()
    label = _label(index, layout.options.alphabet if has_labels else "A")
    dressed = key.template.replace("{label}", label).replace("{lower}", label.lower())
    return dressed.replace("{text}", question.options[index])
