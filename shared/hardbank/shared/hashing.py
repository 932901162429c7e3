"""Content hashes. They are stored, so what goes into one must not depend on a library's version."""

import hashlib
import json
from typing import Any

from google.protobuf.message import Message


def digest(*parts: object) -> str:
    """SHA-256 in hex over JSON values and protobuf messages."""
    return hashlib.sha256(_as_json(parts).encode()).hexdigest()


def _plain(value: Any) -> object:
    # Serialized protobuf is not canonical. Set fields by number are, and stay so when fields are added.
    if isinstance(value, Message):
        return {field.number: content for field, content in value.ListFields()}
    return dict(value) if hasattr(value, "items") else list(value)


_as_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain, check_circular=False).encode
