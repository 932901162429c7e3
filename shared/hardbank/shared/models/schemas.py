"""JSON Schemas in the plain form that most servers take."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs")
_VALUES = ("default", "const", "enum", "examples")
_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
}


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
def strict_schema(model: type[BaseModel]) -> dict[str, Any]:
    """In the form that vendors enforce: every field is required, and there are no others."""

    def closed(schema: dict[str, Any]) -> dict[str, Any]:
        schema.pop("default", None)
        if "properties" in schema:
            schema |= {"required": list(schema["properties"]), "additionalProperties": False}
        return schema

    strict: dict[str, Any] = _mapped(json_schema(model), closed)
    return strict


def unbounded(schema: dict[str, Any]) -> dict[str, Any]:
    """Without limits on numbers and lengths, which some servers refuse. A reply is still held to them."""
    plain: dict[str, Any] = _mapped(schema, lambda each: {key: each[key] for key in each if key not in _BOUNDS})
    return plain


def require_every_field(schema: dict[str, Any]) -> None:
    """As `json_schema_extra`, for a model that asks for all its fields and forgives a reply that lacks some."""
    schema["required"] = list(schema["properties"])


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


def _mapped(node: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A copy, with the change made to it and to every schema within it."""
    if isinstance(node, list):
        return [_mapped(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {}
    for key, value in node.items():
        if key in _NAMED_SCHEMAS:
            copy[key] = {name: _mapped(schema, change) for name, schema in value.items()}
        else:
            copy[key] = value if key in _VALUES else _mapped(value, change)
    return change(copy)
