"""What counts as an edit to a question, for files that are compared in memory and stored banks compared in SQL."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from hardbank.shared.hashing import digest
from hardbank.v1.question_pb2 import Question

# An id that was derived from the content changes with any edit. One of these still tells, and they are tried in order.
MARKS: dict[str, Callable[[Question], tuple[str, ...]]] = {
    "wording": lambda each: (each.video_id, each.question.strip()),
    "options": lambda each: (each.video_id, *each.options),
}


def content(question: Question) -> Iterator[str]:
    """The same for two questions just when there is no edit between them."""
    for field, value in question.ListFields():
        if (name := field.name) == "options":
            yield from (name, *(option.strip() for option in value))
        elif name == "extra_json":
            extra = sorted(json.loads(value).items())
            yield from (f"{name} {key!a} {text}" for key, each in extra if (text := as_text(each)))
        elif name != "row" and (text := as_text(value) if isinstance(value, str) else digest(value)):
            yield f"{name} {text}"


def as_text(value: Any) -> str:
    """What a table does to a value, such as turning 7 into "7", is no edit."""
    if value is None or value == []:
        return ""
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)
