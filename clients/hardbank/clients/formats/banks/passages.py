"""Turns the fields that hold a question's passage or subtitles into one text."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hardbank.clients.formats.banks.names import named
from hardbank.clients.formats.banks.options import literal
from hardbank.clients.formats.containers.values import BadValueError, as_seconds, as_text, check_storable, without_nan
from hardbank.shared.domain.columns import repeats, tells_the_key
from hardbank.shared.domain.questions import overlaps
from hardbank.v1.question_pb2 import Clip

_TIME = r"[0-9][0-9:.,]*"
# Where a cue starts: in SRT or VTT, or as a line such as "[00:08] …". Its text runs to the next.
_CUE = re.compile(
    rf"^(?:[0-9]+\n)?[ \t]*[\[(]?(?:({_TIME}) *--> *({_TIME})|([0-9]+:[0-9]{{2}}[0-9:.]*)(?: ?- ?({_TIME}))?[\])])",
    re.MULTILINE,
)
_MEMBERS = (
    ("text", "line", "content", "caption", "sentence"),
    ("start", "starttime", "from", "timestamp", "time"),
    ("end", "endtime", "to"),
    ("duration",),
)


def passage_of(values: Iterable[tuple[str, Any]], wording: str, clip: Clip | None) -> str:
    """Takes each field's name and value. Timed lines outside the clip are left out."""
    texts = (_text(value, name, clip).strip() for name, value in values if not repeats(name, value, wording))
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _text(value: Any, name: str, clip: Clip | None) -> str:
    if isinstance(value, str) and re.match(r"""\s*(?:\[\s*[\[{]|[\[{]\s*["'])""", value):
        with suppress(BadValueError):  # A table holds a list or an object as text.
            if parsed := literal(value.strip(), parse_float=float):
                return _text(parsed[0], name, clip)
    check_storable(value := without_nan(value), name)
    if isinstance(value, list | tuple):
        if len(value) == 3 and all(map(_is_time, value[:2])) and isinstance(value[2], str):
            return _line(dict(zip(("start", "end", "text"), value, strict=True)), name, clip)
        return "\n".join(filter(None, (_text(part, name, clip) for part in value)))
    if isinstance(value, dict):
        return _line(value, name, clip)
    text = as_text(value, name).replace("\r\n", "\n")
    if clip is None or not (cues := list(_CUE.finditer(text))):
        return text
    ends = [*(cue.start() for cue in cues[1:]), len(text)]
    kept = [
        text[cue.start() : end]
        for cue, end in zip(cues, ends, strict=True)
        if _is_within(cue[1] or cue[3], cue[2] or cue[4] or cue[3], clip)
    ]
    return "".join([text[: cues[0].start()], *kept]) if kept else ""


def _line(members: dict[str, Any], name: str, clip: Clip | None) -> str:
    # A member such as "is_supporting" marks where the answer is.
    members = {
        str(key): part for key, part in members.items() if not (isinstance(part, bool) and tells_the_key(str(key)))
    }
    if members and all(_is_time(key) and isinstance(part, str) for key, part in members.items()):
        return "\n".join(f"[{key}] {part}" for key, part in members.items() if _is_within(key, key, clip))
    text, start, end, duration = (next((members[key] for key in named(members, keys)), None) for keys in _MEMBERS)
    if isinstance(start, list) and len(start) == 2:
        start, end = start
    if end is None and _is_time(start) and _is_time(duration):
        end = round(as_seconds(start, name) + as_seconds(duration, name), 3)
    if start is None:  # A transcriber's result has its whole text beside its timed parts.
        if cues := next((part for part in members.values() if _are_cues(part)), None):
            return _text(cues, name, clip)
    elif not _is_within(start, start if end is None else end, clip):
        return ""
    if isinstance(text, str) and len(members) == 1:
        return text
    if isinstance(text, str) and end is not None and (len(members) <= 3 or "tokens" in members):
        return f"[{start}-{end}] {text.strip()}"
    return json.dumps(members, ensure_ascii=False, default=str)


def _are_cues(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and all(named(first, keys) for keys in _MEMBERS[:2])


def _is_time(value: Any) -> bool:
    try:
        as_seconds(value, "a time")
    except BadValueError:
        return False
    return True


def _is_within(start: Any, end: Any, clip: Clip | None) -> bool:
    """What has no readable time is kept."""
    is_timed = _is_time(start) and _is_time(end)
    return clip is None or not is_timed or overlaps(as_seconds(start, "start"), as_seconds(end, "end"), clip)
