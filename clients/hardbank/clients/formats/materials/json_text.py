"""Reads timed text in JSON: by second, as a list or tree of entries, or as a transcriber writes it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from hardbank.clients.formats.containers.counts import check_cues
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
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.materials_pb2 import Cue

_LISTS = ("segments", "chunks", "transcription", "transcript", "subtitles", "captions", "cues", "body", "words")
_TEXTS = ("text", "line", "content", "caption", "sentence", "word")
_STARTS, _ENDS = ("start", "start_time", "from"), ("end", "end_time", "to")
_PAIRS = ("timestamp", "timestamps")
_OPEN = -1  # The end of a cue that lasts until the next.
_KEY = re.compile(r"""["']([\w.:]{1,40})["']\s*:""")


class StrayFileError(InvalidInputError):
    """A file that is no timed text at all, such as a downloader's notes, as against timed text with a fault."""


def read_json_text(text: str, name: str) -> list[Cue]:
    with _stray_unless(lambda: _has_keys_of_text(text)):
        document = parse_json(text, name)
    if isinstance(document, dict):
        fields = _fields(document)
        lists = [fields[each] for each in _LISTS if isinstance(fields.get(each), list)]
        if found := next((each for each in lists if any(map(_is_entry, each))), None):
            return _transcript(found, name)
        if lists and not any(lists) and not str(fields.get("text") or "").strip():  # A transcript of silence.
            return []
        with _stray_unless(
            lambda: any(key.strip()[:1].isdigit() and isinstance(value, str) for key, value in document.items())
        ):
            return _by_second(document, name)
    with _stray_unless(lambda: isinstance(document, list) and any(map(_is_entry, document))), located(name):
        entries = as_list(document, "timed text")
        if any(isinstance(entry, dict) and {"seek", "tokens"} <= entry.keys() for entry in entries):  # Whisper's.
            return _transcript(entries, name)
        return _outermost(entries, name)


@contextmanager
def _stray_unless(is_timed_text: Callable[[], bool]) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        if is_timed_text():
            raise
        raise StrayFileError(str(error), reason=error.reason) from error


def _has_keys_of_text(text: str) -> bool:
    """For a file that is not valid JSON: whether it has seconds for keys, or the keys of an entry."""
    keys = {found[1] for found in _KEY.finditer(text)}
    return any(key[0].isdigit() for key in keys) or are_keys_of_an_entry(keys)


def are_keys_of_an_entry(keys: Iterable[str]) -> bool:
    return _is_entry({key: [] for key in keys})


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {field_name(key): part for key, part in entry.items()}


def _is_entry(value: Any) -> bool:
    fields = _fields(value) if isinstance(value, dict) else {}
    is_timed = not fields.keys().isdisjoint(_STARTS) or isinstance(_first(fields, _PAIRS), list | dict)
    return "children" in fields or (is_timed and not fields.keys().isdisjoint(_TEXTS))


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _transcript(entries: list[Any], name: str) -> list[Cue]:
    """A transcriber's ids only count its segments. Times are rounded as in the SRT that it writes beside them."""
    cues = _outermost(entries, name)
    if any(cue.children for cue in cues):
        return cues
    return [Cue(start=round(cue.start, 3), end=round(cue.end, 3), text=cue.text) for cue in cues if cue.text]


def _by_second(captions: dict[str, Any], name: str) -> list[Cue]:
    check_cues(len(captions), name)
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


def _outermost(entries: list[Any], name: str) -> list[Cue]:
    check_cues(len(entries), name)
    return _entries(entries, f"{name}, entry ", 1)


def _entries(values: list[Any], prefix: str, depth: int) -> list[Cue]:
    cues = [_entry(value, f"{prefix}{number}", depth) for number, value in enumerate(values, 1)]
    for cue, following in zip(cues, [*cues[1:], None], strict=False):
        if cue.end == _OPEN:
            cue.end = following.start if following and following.start > cue.start else cue.start + 1
    return [cue for cue in cues if cue.text or cue.id or cue.children]


def _entry(value: Any, place: str, depth: int) -> Cue:
    with located(place):
        if depth > limits.MAX_TREE_DEPTH:
            raise BadValueError(f"the tree is more than {limits.MAX_TREE_DEPTH} levels deep")
        fields = _fields(as_object(value, "an entry"))
        children = _entries(as_list(fields.get("children"), "children"), f"{place}.", depth + 1)
        if fields.keys().isdisjoint(_TEXTS) and not fields.get("children"):
            raise BadValueError('it has neither "text" nor "children"')
        start, end = _bounds(fields, children)
        node_id = as_id(fields.get("id"), "id")
        if len(node_id) > limits.MAX_ID_LENGTH:
            raise BadValueError(f"its id is longer than {limits.MAX_ID_LENGTH} characters")
        text, speaker = _text(_first(fields, _TEXTS)), fields.get("speaker")
        if text and isinstance(speaker, str) and speaker.strip() and not text.startswith(f"{speaker.strip()}:"):
            text = _text(f"{speaker.strip()}: {text}")
        return Cue(start=start, end=end, text=text, id=node_id, children=children)


def _bounds(fields: dict[str, Any], children: list[Cue]) -> tuple[float, float]:
    start, end, pair = (_first(fields, names) for names in (_STARTS, _ENDS, _PAIRS))
    if isinstance(pair, dict) and start is None:
        start, end = _first(pair, _STARTS), _first(pair, _ENDS)
    elif isinstance(pair, list) and len(pair) == 2 and start is None:
        # Whisper leaves out an end that it did not hear, and at the edge of a window can put it before the start.
        start, end = as_seconds(pair[0], "start"), _OPEN if pair[1] is None else as_seconds(pair[1], "end")
        return start, end if end >= start else _OPEN
    if end is None and fields.get("duration") is not None:
        end = round(as_seconds(start, "start") + as_seconds(fields["duration"], "duration"), 6)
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
