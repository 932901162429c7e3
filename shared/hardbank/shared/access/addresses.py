"""The query of an agent's address, which may hold a key. The services keep it, to call the agent, and show nobody."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from hardbank.shared.hashing import digest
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


def profile_name(spec: str) -> str:
    """The name of the profile that the config may list under this spec. Names are shown, so none holds a query."""
    return f"{shown(spec)}{digest(spec)[:8]}" if query_of(spec) and HIDDEN not in spec else spec


def echoes_of(spec: str) -> re.Pattern[str] | None:
    """Matches the query, and each value that may be a key, as a server or a library might repeat them."""
    if not (query := query_of(spec).partition("#")[0]):
        return None
    pairs = [part.partition("=") for part in re.split("[&;]", query)]
    values = [
        value or name for name, _, value in pairs if len(value or name) >= _LONG_VALUE or _SECRET_NAME.search(name)
    ]
    patterns = []
    for secret in sorted({query, *values, *map(unquote, (query, *values))}, key=len, reverse=True):
        pattern = "".join(map(_spellings, secret))
        patterns.append(pattern if len(secret) >= _LONG_VALUE else rf"(?<!\w){pattern}(?!\w)")
    return re.compile("|".join(patterns), re.IGNORECASE)


def _spellings(character: str) -> str:
    """Matches it plain, and as an address, JSON or HTML may have it. Each library escapes its own choice."""
    if character.isascii() and character.isalnum():
        return character
    forms = ["&amp;"] if character == "&" else []
    for each in "+ " if character in "+ " else character:
        in_address = "".join(f"%(?:25)?{byte:02x}" for byte in each.encode())
        forms += [in_address, rf"\\u{ord(each):04x}", f"&#(?:x{ord(each):x}|0*{ord(each)});", rf"\\?{re.escape(each)}"]
    return f"(?:{'|'.join(forms)})"


def without_queries(message: M) -> M:
    """The message itself if it holds no query, and otherwise a copy."""
    if not any(query_of(model.spec) for _, model in models_in(message)):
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
