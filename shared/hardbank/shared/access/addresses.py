"""The query of an agent's address, which may hold a key. The services keep it, to call the agent, and show nobody."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from hardbank.v1.model_pb2 import ModelSpec

M = TypeVar("M", bound=Message)

AGENT_SCHEMES = ("http://", "https://", "grpc://", "grpcs://")
HIDDEN = "[hidden]"

_SECRET_NAME = re.compile("key|token|secret|pass|sig|auth|code", re.IGNORECASE)
_LONG_VALUE = 8  # A shorter one, as in ?v=2, is a secret only under a name that says so.


def query_of(spec: str) -> str:
    """Empty for any spec but an agent's address."""
    return spec.partition("?")[2] if spec.startswith(AGENT_SCHEMES) else ""


def shown(spec: str) -> str:
    return f"{spec.partition('?')[0]}?{HIDDEN}" if query_of(spec) else spec


def echoes_of(spec: str) -> re.Pattern[str] | None:
    """Matches the query, and each value that may be a key, as a server or a library might repeat them."""
    if not (query := query_of(spec).partition("#")[0]):
        return None
    pairs = [part.partition("=") for part in re.split("[&;]", query)]
    values = [
        value or name for name, _, value in pairs if len(value or name) >= _LONG_VALUE or _SECRET_NAME.search(name)
    ]
    decoded = {form(each) for each in (query, *values) for form in (str, unquote, unquote_plus)}
    forms = {form(each) for each in decoded for form in (str, quote, quote_plus)}
    patterns = (
        re.escape(each) if len(each) >= _LONG_VALUE else rf"(?<!\w){re.escape(each)}(?!\w)"
        for each in sorted(forms, key=len, reverse=True)
    )
    return re.compile("|".join(patterns), re.IGNORECASE)


def has_query(message: Message) -> bool:
    return any(query_of(model.spec) for _, model in models_in(message))


def without_queries(message: M) -> M:
    """The message itself if it holds no query, and otherwise a copy."""
    if not has_query(message):
        return message
    copy = type(message)()
    copy.CopyFrom(message)
    for _, model in models_in(copy):
        model.spec = shown(model.spec)
    return copy


def models_in(value: object, name: str = "model") -> Iterator[tuple[str, ModelSpec]]:
    """Every model that a message names, at any depth, with the name of its field."""
    if isinstance(value, ModelSpec):
        yield name, value
    elif isinstance(value, Message):
        for field in _fields_to_models(value.DESCRIPTOR):
            content = getattr(value, field.name)
            if isinstance(content, Message):
                content = [content] if value.HasField(field.name) else []
            for each in content.values() if field.message_type.GetOptions().map_entry else content:
                yield from models_in(each, field.name)


@cache
def _fields_to_models(kind: Descriptor) -> list[Any]:
    return [field for field in kind.fields if _leads_to_a_model(field, set())]


def _leads_to_a_model(field: FieldDescriptor, seen: set[Descriptor]) -> bool:
    if (kind := field.message_type) is None or kind in seen:
        return False
    seen.add(kind)
    return kind is ModelSpec.DESCRIPTOR or any(_leads_to_a_model(each, seen) for each in kind.fields)
