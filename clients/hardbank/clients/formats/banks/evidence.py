"""Reads evidence spans from a side file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from hardbank.clients.formats.banks.names import USUAL, named, plain
from hardbank.clients.formats.banks.questions import cell_id, read_span
from hardbank.clients.formats.containers import reader
from hardbank.clients.formats.containers.counts import check_files
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.containers.values import BadValueError, as_id, as_list, as_object, located, parse_json
from hardbank.shared.domain.questions import is_stretch
from hardbank.v1.question_pb2 import Evidence

_SPANS = ("evidence", "spans", "location")


def is_grounding(member: File) -> bool:
    """Whether it is NExT-GQA's kind, which a folder's bank takes without being told."""
    found = reader.read_tables_or_text(member, _is_header) if reader.suffix(member) == ".json" else None
    if not isinstance(found, str) or '"location"' not in found or reader.json_lines(found, member):
        return False
    document = parse_json(found, member.name)
    return isinstance(document, dict) and all(map(_is_video, document.values()))


def read_evidence(member: File) -> dict[str, list[Evidence]]:
    """The spans of each question id."""
    spans = defaultdict(list)
    for place, question_id, values in _entries(member):
        with located(f"{member.name}, {place}"):
            is_one = isinstance(values, dict) or (
                as_list(values, "the spans") and not isinstance(values[0], dict | list)
            )
            for value in [values] if is_one else values or []:
                span = read_span(value, "a span")
                if not is_stretch(span.start, span.end):
                    raise BadValueError(f"the span ends at {span.end:g} s, before it starts at {span.start:g} s")
                spans[question_id].append(span)
    return spans


def _is_video(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("location"), dict)


def _is_header(names: Any) -> bool:
    return bool(named(names, USUAL["question_id"]) and named(names, ["start"]) and named(names, ["end"]))


def _entries(member: File) -> Iterator[tuple[str, str, Any]]:
    check_files([member], _is_header, member.name)
    found = reader.read_tables_or_text(member, _is_header)
    if not isinstance(found, str):
        for record in (record for source in found for record in source.records):
            yield _entry(record.fields, f"row {record.row}", member, record.fault)
    elif lines := reader.json_lines(found, member):
        for number, line in lines:
            yield _entry(parse_json(line, member.name, number), f"line {number}", member)
    elif isinstance(document := parse_json(found, member.name), dict):
        for key, value in document.items():
            if _is_video(value):
                yield from ((f'video "{key}"', f"{key}_{qid}", spans) for qid, spans in value["location"].items())
            else:
                yield f'id "{key}"', key, value
    else:
        with located(member.name):
            records = as_list(document, "a file of evidence")
        yield from (_entry(record, f"row {row}", member) for row, record in enumerate(records, 1))


def _entry(value: Any, place: str, member: File, fault: str = "") -> tuple[str, str, Any]:
    with located(f"{member.name}, {place}"):
        fields = {plain(name): part for name, part in as_object(value, "an entry").items()}
        if fault or not (ids := named(fields, USUAL["question_id"])):
            raise BadValueError(fault or "it has no question_id")
        spans = next((fields[name] for name in _SPANS if name in fields), fields)
        return place, cell_id(as_id(fields[ids[0]], "the id"), "the id"), spans
