"""Documents as the text of their files. Long ones are written a part at a time, to save memory."""

import json
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from hardbank.shared.documents.campaigns import verdict_document
from hardbank.shared.escapes import escaped_json
from hardbank.v1.verdict_pb2 import Entry

_ON_ONE_LINE = json.JSONEncoder(ensure_ascii=False)
_INDENTED = json.JSONEncoder(ensure_ascii=False, indent=2)


def indented(document: object) -> str:
    return _indented(document) + "\n"


def json_line(document: object) -> str:
    return escaped_json(_ON_ONE_LINE.encode(document)) + "\n"


def verdict_line(entry: Entry) -> str:
    return json_line(verdict_document(entry))


def utf8(text: str) -> bytes:
    """Encodes JSON text. Half of a surrogate pair, which a caller's JSON can hold, becomes an escape again."""
    return text.encode(errors="backslashreplace")


def _indented(document: object) -> str:
    try:
        return escaped_json(to_json(document, indent=2).decode())  # The standard library indents in pure Python.
    except PydanticSerializationError:  # A caller's JSON can hold half of a surrogate pair, or be nested too deeply.
        return escaped_json(_INDENTED.encode(document))


class IndentedList:
    """Gives, piece by piece, the text that `indented` gives for a list."""

    def __init__(self) -> None:
        self._is_empty = True

    def items(self, records: list[Any]) -> str:
        if not records:
            return ""
        before, self._is_empty = "[" if self._is_empty else ",", False
        return before + _indented(records).removeprefix("[").removesuffix("\n]")

    def end(self) -> str:
        return "[]\n" if self._is_empty else "\n]\n"
