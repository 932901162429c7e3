"""Finds a bank's records in a file. JSON may hold a list, a list under one key, a map by id, or groups of those."""

import re
from typing import Any

from hardbank.clients.formats.banks.names import USUAL, Vocabulary, named, plain
from hardbank.clients.formats.containers.reader import File, json_lines, read_tables_or_text
from hardbank.clients.formats.containers.records import (
    IsHeader,
    Record,
    Shape,
    Source,
    Step,
    check_columns,
    no_question,
)
from hardbank.clients.formats.containers.values import BadValueError, as_object, parse_json
from hardbank.shared import limits
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.columns import is_prose, kind_of_file, names_a_passage
from hardbank.shared.errors import InvalidInputError

_WRAPPERS = frozenset(
    "questions examples data items records rows row qa qas qapairs samples instances results mcquestion bank".split()  # noqa: SIM905
)


def read_sources(member: File, mapping: BankMapping) -> list[Source]:
    """The records that may be questions. Raises NoBankError for a file that holds something else."""
    vocabulary = Vocabulary(mapping)
    found = read_tables_or_text(member, header_test(mapping), mapping.sheet)
    sources = [_from_json(found, member, vocabulary)] if isinstance(found, str) else found
    for source in sources:
        source.shape.path = member.path.removesuffix(".gz")
        source.shape.is_one_of_sheets = len(sources) > 1
    return sources


def header_test(mapping: BankMapping) -> IsHeader:
    is_by_position = re.fullmatch(r"column_[0-9]+", mapping.fields.get("question", ""))
    return None if is_by_position else Vocabulary(mapping).is_header


def _from_json(text: str, member: File, vocabulary: Vocabulary) -> Source:
    lines = json_lines(text, member)
    source = Source(member.name, Shape(container="json" if lines is None else "jsonl"))
    if lines is not None:
        walk = Walk(source, vocabulary)
        for number, line in lines:
            try:
                node = parse_json(line, "", number)
            except InvalidInputError as error:
                source.add(Record(number, {}, re.sub(r"^(?:, line [0-9]+, |: )", "", str(error))))
            else:
                walk.visit(node, (), {}, row=number)
        return source
    return from_document(parse_json(text, member.name), source, vocabulary)


def from_document(document: Any, source: Source, vocabulary: Vocabulary) -> Source:
    """Fills `source` with the records of a JSON value."""
    walk, records = Walk(source, vocabulary), from_columns(document, vocabulary)
    if not walk.holds_records(records or document):
        raise no_question(source.name, first_names(document))
    walk.visit(records or document, (), {}, row=0)
    if records:
        source.shape.steps = [Step(kind="columns")]
    return source


def from_columns(document: Any, vocabulary: Vocabulary) -> list[dict[str, Any]] | None:
    """The records of a data frame that was saved column by column, or as a header and rows."""
    if not isinstance(document, dict):
        return None
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    columns = list(document.values())
    if not vocabulary.is_header(document):
        return None
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return [{name: column[row] for name, column in document.items()} for row in columns[0]]
    return None


def first_names(node: Any) -> list[str]:
    """The fields of what is likeliest to be the first record, for a message."""
    while isinstance(node, dict | list) and node:
        parts = list(node.values()) if isinstance(node, dict) else node
        inner = next((part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)), None)
        if inner is None and not all(isinstance(part, dict) for part in parts):
            break
        node = inner or parts[0]
    return list(node) if isinstance(node, dict) else []


def _is_material(name: str, value: Any) -> bool:
    """Whether a member at the top of a file belongs to each of its questions, and does not only describe the file."""
    is_text = names_a_passage(name, has_video=True) or (names_a_passage(name, has_video=False) and is_prose(value))
    is_file = (kind := kind_of_file(value)) == "video" or (kind in ("image", "audio") and kind in plain(name))
    return is_text or is_file or plain(name) in USUAL["video_id"]


def _lacks_questions(group: Any, depth: int = 0) -> bool:
    """Whether a group with no question in it holds records all the same, since they have a key."""
    if isinstance(group, dict) and group and depth < limits.MAX_TREE_DEPTH:
        return all(_lacks_questions(part, depth + 1) for part in group.values())
    return isinstance(group, list) and any(isinstance(item, dict) and named(item, ["answer"]) for item in group)


class Walk:
    """Adds a document's records to `source`. The keys of the maps above a record become its fields @1, @2 and so on."""

    def __init__(self, source: Source, vocabulary: Vocabulary) -> None:
        self._source = source
        self._is_record = vocabulary.is_record

    def holds_records(self, node: Any, depth: int = 0) -> bool:
        if not isinstance(node, dict | list):
            return False
        if depth > limits.MAX_TREE_DEPTH:
            message = f"{self._source.name}: its groups are nested more than {limits.MAX_TREE_DEPTH} levels deep"
            raise InvalidInputError(message, reason="TOO_LARGE")
        if self._is_record(node):
            return True
        return any(self.holds_records(part, depth + 1) for part in (node.values() if isinstance(node, dict) else node))

    def visit(self, node: Any, steps: tuple[Step, ...], inherited: dict[str, Any], row: int) -> None:
        """`row` is the line of JSON Lines. With 0, records are counted."""
        check_columns(len(inherited), self._source.name)  # Each record gets a copy.
        is_record = self._is_record(node)
        is_faulty_list = isinstance(node, list) and bool(steps) and _lacks_questions(node)
        if is_record or not (is_faulty_list or self.holds_records(node, len(steps))):
            self._add(node, steps, inherited, row, is_record)
        elif isinstance(node, list):
            below = (*steps, Step(kind="list"))
            for item in node:
                self.visit(item, below, inherited, row)
        else:
            self._visit_members(node, steps, inherited, row)

    def _add(self, node: Any, steps: tuple[Step, ...], inherited: dict[str, Any], row: int, is_record: bool) -> None:
        if not is_record and self._is_empty_group(node, steps):
            return
        if is_record and not self._source.shape.steps:
            self._source.shape.steps = list(steps)
        row = row or len(self._source.records) + 1
        try:
            fields = as_object(node, "a question")
            self._source.add(Record(row, inherited | fields if inherited else fields))
        except BadValueError as error:
            self._source.add(Record(row, {}, str(error)))

    def _is_empty_group(self, node: Any, steps: tuple[Step, ...]) -> bool:
        if isinstance(node, dict) and node:
            return all(part == [] for part in node.values()) or any(
                part == [] and plain(name) in _WRAPPERS for name, part in node.items()
            )
        return node in ([], {}) and bool(steps) and steps[-1].kind == "map"

    def _visit_members(
        self, node: dict[str, Any], steps: tuple[Step, ...], inherited: dict[str, Any], row: int
    ) -> None:
        leading = [name for name, part in node.items() if self.holds_records(part, len(steps) + 1)]
        first = node[leading[0]]
        others = dict(node)
        for name in leading:
            del others[name]
        is_top = not steps and not row
        is_wrapper = plain(leading[0]) in _WRAPPERS or any(
            not isinstance(part, dict | list) for part in others.values()
        )
        is_lone_list = is_top and isinstance(first, list) and not any(map(str.isdigit, leading[0]))
        if len(leading) == 1 and (is_wrapper or is_lone_list):
            shared = {name: part for name, part in others.items() if not is_top or _is_material(name, part)}
            taken = first[0] if isinstance(first, list) and isinstance(first[0], dict) else {}
            names = {name: f"group_{name}" if name in taken else name for name in shared}
            constants = {name: part for name, part in others.items() if name not in shared}
            step = Step(kind="member", name=leading[0], shared=names, constants=constants)
            self.visit(first, (*steps, step), inherited | {names[name]: shared[name] for name in shared}, row)
            return
        # Beside records, an object that lacks its question is a faulty record. Beside groups, it describes them.
        are_records = self._is_record(first)
        beside = {
            name: part
            for name, part in others.items()
            if part != [] and not (are_records and isinstance(part, dict)) and not _lacks_questions(part)
        }
        step = Step(kind="map", name=f"@{sum(step.kind == 'map' for step in steps) + 1}")
        if is_top:
            step.constants = {name: part for name, part in beside.items() if not _is_material(name, part)}
        step.shared = {name: name for name in beside if name not in step.constants}
        inherited = inherited | {name: beside[name] for name in step.shared}
        for name, part in node.items():
            if name not in beside:
                self.visit(part, (*steps, step), inherited | {step.name: name}, row)
