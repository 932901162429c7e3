"""Turns the fields that hold a question's passage or subtitles into one text."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hardbank.clients.formats.banks.names import named
from hardbank.clients.formats.containers.values import BadValueError, as_seconds, as_text, check_storable, without_nan
from hardbank.shared.domain.columns import repeats
from hardbank.shared.domain.questions import overlaps
from hardbank.v1.question_pb2 import Clip

_TIMES = re.compile(r"^\s*([0-9:.,]+) *--> *([0-9:.,]+)", re.MULTILINE)


def passage_of(values: Iterable[tuple[str, Any]], wording: str, clip: Clip | None) -> str:
    """Takes each field's name and value. Timed lines outside the clip are left out."""
    texts = (_text(value, name, clip).strip() for name, value in values if not repeats(value, wording))
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _text(value: Any, name: str, clip: Clip | None) -> str:
    if isinstance(value, str) and re.match(r"\s*\[\s*\{", value):  # A table holds a list as text.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    check_storable(value := without_nan(value), name)
    if isinstance(value, list):
        return "\n".join(filter(None, (_text(part, name, clip) for part in value)))
    if isinstance(value, dict):
        return _line(value, clip)
    text = as_text(value, name).replace("\r\n", "\n")
    if clip is None or "-->" not in text:
        return text
    blocks = ((block, _TIMES.search(block)) for block in re.split(r"\n\s*\n", text))
    return "\n\n".join(block for block, times in blocks if not times or _is_within(times[1], times[2], clip))


def _line(members: dict[str, Any], clip: Clip | None) -> str:
    text, start, end = (
        next((members[name] for name in named(members, names)), None)
        for names in (("text", "line", "content"), ("start", "starttime", "timestamp"), ("end", "endtime"))
    )
    if isinstance(start, list) and len(start) == 2:
        start, end = start
    if start is not None and not _is_within(start, start if end is None else end, clip):
        return ""
    if isinstance(text, str) and len(members) == 1:
        return text
    if isinstance(text, str) and end is not None and len(members) <= 3:
        return f"[{start}-{end}] {text}"
    return json.dumps(members, ensure_ascii=False)


def _is_within(start: Any, end: Any, clip: Clip | None) -> bool:
    try:
        return clip is None or overlaps(as_seconds(start, "start"), as_seconds(end, "end"), clip)
    except BadValueError:
        return True
