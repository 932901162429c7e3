"""Reads a reply as a pydantic model, whatever response_format promised."""

import json
import re
import sys
from typing import Any, TypeVar

import pydantic
from pydantic import BaseModel

from hardbank.shared.limits import MAX_FINAL_LENGTH, MAX_TEXT_LENGTH
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.types import Completion, ToolCall

T = TypeVar("T", bound=BaseModel)

_NOT_FINISHED = {
    "truncated": "The reply was cut off at the token limit. Be briefer.",
    "refused": "The reply was a refusal.",
    "unfinished": "The reply was not finished.",
}
_OPENS_OBJECT = re.compile(r"""\{\s*(?:\}|["'“]|//|/\*|\w+\s*:)""")
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]|```', re.DOTALL)
_MAX_REPAIRED_LENGTH = MAX_TEXT_LENGTH // 2
_MAX_REPAIR_LINES = 1_000_000
_MAX_PROBLEMS = 4


def parse(completion: Completion, schema: type[T]) -> T:
    if completion.ending != "finished":
        raise MalformedReplyError(_NOT_FINISHED[completion.ending])
    return _read(completion.text, schema, "The reply")


def parse_arguments(call: ToolCall, schema: type[T]) -> T:
    # Some servers give a call without arguments an empty string.
    return _read(call.arguments.strip() or "{}", schema, "The tool call")


def _read(text: str, schema: type[T], what: str) -> T:
    """The last object with any of the schema's fields counts. An earlier one may be a draft, so is no fallback."""
    if len(text) > MAX_FINAL_LENGTH:
        raise MalformedReplyError(f"{what} is far too long.")
    if text.startswith("{"):
        try:
            return schema.model_validate_json(text)  # Most replies are just what was asked for.
        except pydantic.ValidationError:
            pass
    found = _objects(text)
    if not found:
        raise MalformedReplyError(f"{what} holds no JSON object.")
    fields = {field.alias or name for name, field in schema.model_fields.items()}
    chosen = [source for source in found if any(name in source for name in fields)] or found
    value = _decoded(chosen[-1])
    if not isinstance(value, dict):
        raise MalformedReplyError(f"{what} is not valid JSON.")
    try:
        # A half of a surrogate pair could not be stored.
        return schema.model_validate_json(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except pydantic.ValidationError as error:
        raise MalformedReplyError(f"{what} does not fit the schema. {_problems(error)}") from None


def _objects(text: str) -> list[str]:
    """The outermost objects, in order, amid prose and code fences."""
    found, end = [], 0
    while opening := _OPENS_OBJECT.search(text, end):
        end = _end_of_object(text, opening.start())
        found.append(text[opening.start() : end])
    return found


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACE.finditer(text, start):
        if token[0] == "```":
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return token.end()
    return len(text)


def _decoded(source: str) -> Any:
    try:
        return json.loads(source, strict=False)
    except RecursionError:
        return None
    except ValueError:
        return _repaired(source) if len(source) <= _MAX_REPAIRED_LENGTH else None


def _repaired(source: str) -> Any:
    """json-repair has no limit of its own, and takes far more than linear time on some short texts.

    So the lines that it runs are counted. A clock would let one reply read differently after a resume.
    """
    import json_repair

    left = _MAX_REPAIR_LINES

    def count(*_: object) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise TimeoutError
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        return json_repair.loads(source, skip_json_loads=True)
    except (ValueError, RecursionError, TimeoutError):
        return None
    finally:
        sys.settrace(earlier)


def _problems(error: pydantic.ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))[:60] or 'object'}: {problem['msg'].removeprefix('Value error, ')[:160]}"
        for problem in error.errors()[:_MAX_PROBLEMS]
    )
