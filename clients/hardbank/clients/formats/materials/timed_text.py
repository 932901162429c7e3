"""Reads one file of timed text: JSON, SRT or WebVTT."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from hardbank.clients.formats.containers.values import (
    BadValueError,
    as_id,
    as_list,
    as_object,
    as_seconds,
    as_text,
    field_name,
    located,
    parse_json,
)
from hardbank.clients.formats.materials.subtitles import read_subtitles
from hardbank.shared import limits
from hardbank.v1.materials_pb2 import Cue

SUFFIXES = (".json", ".srt", ".vtt")


def read_timed_text(text: str, name: str) -> list[Cue]:
    """The file's cues, without those that say nothing. `name` ends in one of SUFFIXES."""
    if not name.lower().endswith(".json"):
        return read_subtitles(text, name, is_vtt=name.lower().endswith(".vtt") or text.startswith("WEBVTT"))
    document = parse_json(text, name)
    if isinstance(document, dict):
        return _by_second(document, name)
    with located(name):
        return _entries(as_list(document, "timed text"), f"{name}, entry ", 1)


def walk(cues: Iterable[Cue]) -> Iterator[Cue]:
    for cue in cues:
        yield cue
        yield from walk(cue.children)


def _by_second(captions: dict[str, Any], name: str) -> list[Cue]:
    cues = []
    for second, text in captions.items():
        with located(f'{name}, key "{second[:40]}"'):
            cues.append(Cue(start=as_seconds(second, "the key"), text=_text(text)))
    cues.sort(key=lambda cue: cue.start)
    length = 1.0
    for cue, following in pairwise(cues):
        cue.end = following.start
        length = cue.end - cue.start
    if cues:
        cues[-1].end = cues[-1].start + length
    return [cue for cue in cues if cue.text]


def _entries(values: list[Any], prefix: str, depth: int) -> list[Cue]:
    cues = [_entry(value, f"{prefix}{number}", depth) for number, value in enumerate(values, 1)]
    return [cue for cue in cues if cue.text or cue.id or cue.children]


def _entry(value: Any, place: str, depth: int) -> Cue:
    with located(place):
        if depth > limits.MAX_TREE_DEPTH:
            raise BadValueError(f"the tree is more than {limits.MAX_TREE_DEPTH} levels deep")
        fields = {field_name(key): part for key, part in as_object(value, "an entry").items()}
        children = _entries(as_list(fields.get("children"), "children"), f"{place}.", depth + 1)
        if "text" not in fields and not fields.get("children"):
            raise BadValueError('it has neither "text" nor "children"')
        start, end = _bounds(fields, children)
        node_id = as_id(fields.get("id"), "id")
        if len(node_id) > limits.MAX_ID_LENGTH:
            raise BadValueError(f"its id is longer than {limits.MAX_ID_LENGTH} characters")
        return Cue(start=start, end=end, text=_text(fields.get("text")), id=node_id, children=children)


def _bounds(fields: dict[str, Any], children: list[Cue]) -> tuple[float, float]:
    start, end = fields.get("start"), fields.get("end")
    if children:
        start = min(child.start for child in children) if start is None else start
        end = max(child.end for child in children) if end is None else end
    start, end = as_seconds(start, "start"), as_seconds(end, "end")
    if end < start:
        raise BadValueError(f"it ends at {end:g} s, before it starts at {start:g} s")
    return start, end


def _text(value: Any) -> str:
    text = as_text(value, "the text").strip()
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise BadValueError(f"the text is longer than {limits.MAX_TEXT_LENGTH:,} characters")
    return text
