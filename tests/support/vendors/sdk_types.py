"""Checks JSON against an SDK's TypedDicts. Unlike pydantic, it refuses unknown keys, as the vendors do."""

import collections.abc
import functools
import types
import typing
from typing import get_args, get_origin

import typing_extensions
from typing_extensions import get_type_hints, is_typeddict

_WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


class Breach(Exception):
    """A request breaks a rule of the vendor's."""


def require(condition, message):
    if not condition:
        raise Breach(message)


def check(value, kind, path="body"):
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        check(value, kind.__value__, path)
    elif origin in _WRAPPERS:
        check(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        _check_union(value, arguments, path)
    elif origin in (typing.Literal, typing_extensions.Literal):
        require(value in arguments, f"{path}: Input should be one of {arguments}")
    elif is_typeddict(kind):
        require(isinstance(value, dict), f"{path}: Input should be an object")
        fields, required = _fields(kind)
        require(not (missing := required - value.keys()), f"{path}: Field required: {missing}")
        for name in sorted(value, key=lambda name: name != "type"):
            require(name in fields, f"{path}.{name}: Extra inputs are not permitted")
            check(value[name], fields[name], f"{path}.{name}")
    elif origin in (dict, collections.abc.Mapping):
        require(isinstance(value, dict), f"{path}: Input should be an object")
    elif origin:
        require(isinstance(value, list) and len(arguments) == 1, f"{path}: Input should be a list")
        for at, item in enumerate(value):
            check(item, arguments[0], f"{path}.{at}")
    elif kind not in (object, typing.Any):
        plain = {float: int | float, None: types.NoneType}.get(kind, kind)
        require(not isinstance(plain, typing.ForwardRef) and isinstance(value, plain), f"{path}: should be {kind}")


def _check_union(value, kinds, path):
    """Of several failures, the one that got furthest is the likeliest to be meant."""
    problems = []
    for kind in kinds:
        try:
            return check(value, kind, path)
        except Breach as breach:
            problems.append(str(breach))
    raise Breach(max(problems, key=lambda problem: (".type:" not in problem, problem.partition(":")[0].count("."))))


@functools.cache
def _fields(kind):
    fields = get_type_hints(kind, include_extras=True)
    required = {name for name, hint in fields.items() if get_origin(hint) is typing_extensions.Required}
    return fields, required


def objects_in(schema):
    """Every schema in a JSON Schema, itself included."""
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for inner in (*named, *schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])):
        yield from objects_in(inner)


def check_strict(holder):
    """OpenAI's rules for a tool or a format that says it is strict."""
    for node in objects_in(holder.get("parameters") or holder["schema"]) if holder.get("strict") else ():
        if node.get("type") == "object":
            require(node.get("additionalProperties") is False, "'additionalProperties' must be false")
            every = set(node.get("required", [])) == node.get("properties", {}).keys()
            require(every, "Invalid schema: 'required' must include every key in properties")
