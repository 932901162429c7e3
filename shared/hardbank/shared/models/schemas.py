"""JSON Schemas in the plain form that most servers take."""

import json
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs")
_VALUES = ("default", "const", "enum", "examples")


@lru_cache(maxsize=256)
def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Without titles, which only cost tokens, and without references, which not every server follows."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    try:
        plain: dict[str, Any] = _inlined(schema, definitions)
    except RecursionError:  # A model that holds itself needs its references.
        return model.model_json_schema()
    return plain


@lru_cache(maxsize=256)
def instruction(model: type[BaseModel]) -> str:
    """For the prompt: some servers ignore response_format, and others enforce it without showing it to the model."""
    schema = json.dumps(json_schema(model), ensure_ascii=False, separators=(",", ":"))
    return f"Give your reply as one JSON object that fits this JSON Schema: {schema}"


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    plain = _inlined(definitions[node["$ref"].rpartition("/")[2]], definitions) if "$ref" in node else {}
    for key, value in node.items():
        if key in _NAMED_SCHEMAS:
            plain[key] = {name: _inlined(schema, definitions) for name, schema in value.items()}
        elif key not in ("$ref", "title", "discriminator"):
            plain[key] = value if key in _VALUES else _inlined(value, definitions)
    return plain
