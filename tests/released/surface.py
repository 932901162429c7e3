"""Describes the installed version's public surface, as a map from each name to what callers rely on.

A name is its parent's name, a space and one more word. `compatibility.py` says how each attribute may change.
"""

import ast
import asyncio
import dataclasses
import enum
import functools
import hashlib
import importlib
import inspect
import json
import operator
import pkgutil
import re
import tempfile
import typing
from contextlib import closing
from importlib.metadata import distribution
from pathlib import Path

import fastapi
import mcp
import pydantic
import typer

from hardbank.clients import sdk
from tests.support.processes import COMMAND, Shell

# Besides the SDK, the docs and the Dockerfile name these, or return them.
_IMPORTS = {
    "hardbank.services.materials.encoder": ["Encoder.encode", "Encoder.load"],
    "hardbank.services.mirror_gen.local": ["Embed", "Finding", "Reason", "find_key"],
    "hardbank.shared.replies": ["read_answer", "read_choice"],
}
_PROTOCOLS = ("__init__", "__call__", "__enter__", "__exit__")
_LIMITS = {
    "minimum": ("minimum", "exclusiveMinimum", "minLength", "minItems"),
    "maximum": ("maximum", "exclusiveMaximum", "maxLength", "maxItems"),
}


def python():
    for module, names in {sdk.__name__: sdk.__all__, **_IMPORTS}.items():
        for name in names:
            yield from _object(f"{module}.{name}", operator.attrgetter(name)(importlib.import_module(module)))
    with tempfile.TemporaryDirectory() as home, sdk.Client(home=home) as client:
        for name in _public(client):
            if type(part := getattr(client, name)).__module__.startswith("hardbank."):
                yield from _members(f"Client.{name}", part, _public(part))


def commands():
    [script] = distribution("hardbank").entry_points.select(group="console_scripts", name="hardbank")
    [app] = [each for each in vars(inspect.getmodule(script.load())).values() if isinstance(each, typer.Typer)]
    yield from _command(script.name, typer.main.get_command(app))


def config():
    [model] = [each for each in typing.get_args(typing.get_type_hints(sdk.Client.__init__)["config"]) if _model(each)]
    schema = model.model_json_schema()
    yield from _schema("config", schema, schema)

    def loaded(environment):
        try:
            return model.load(None, environment, print)
        except sdk.InvalidInputError:
            return None

    for key in type(loaded({}).hardbank).model_fields:
        if loaded({f"HARDBANK_{key.upper()}": "7"}) != loaded({}):
            yield f"HARDBANK_{key.upper()}", {}
    # The variables that are no key of the config are read where they are used.
    for folder in importlib.import_module("hardbank").__path__:
        for path in Path(folder).rglob("*.py"):
            for node in ast.walk(ast.parse(text)) if "HARDBANK_" in (text := path.read_text("utf-8")) else ():
                if isinstance(node, ast.Constant) and re.fullmatch("HARDBANK_[A-Z_]+", str(node.value)):
                    yield node.value, {}


def tools():
    async def listed(shell):
        command = mcp.StdioServerParameters(command=COMMAND, args=["mcp"], cwd=shell.folder, env=shell.env)
        async with mcp.Client(command) as client:
            return (await client.list_tools()).tools

    with tempfile.TemporaryDirectory() as folder, closing(Shell(Path(folder))) as shell:
        for tool in asyncio.run(listed(shell)):
            yield from _schema(tool.name, tool.input_schema, tool.input_schema)


def routes():
    app, console = fastapi.FastAPI(), importlib.import_module("hardbank.clients.console")
    modules = pkgutil.walk_packages(console.__path__, f"{console.__name__}.")
    values = [value for each in modules for value in vars(importlib.import_module(each.name)).values()]
    for router in {id(each): each for each in values if isinstance(each, fastapi.APIRouter)}.values():
        app.include_router(router)
    document = app.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (name := f"{method.upper()}:{re.sub('{[^}]*}', '*', path)}"), {}
            for each in operation.get("parameters", ()):
                if each["in"] == "query":
                    yield from _schema(f"{name} {each['name']}", each["schema"], document, each["required"])


def migrations():
    """A released migration may move to another folder, and never change."""
    for folder in importlib.import_module("hardbank").__path__:
        for path in Path(folder).rglob("migrations/[0-9]*.py"):
            text = path.read_text("utf-8")
            yield f"{path.name}, {text.splitlines()[0]}, {hashlib.sha256(text.encode()).hexdigest()}", {}


def _public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def _model(thing):
    return inspect.isclass(thing) and issubclass(thing, pydantic.BaseModel)


def _plain(value):
    return json.loads(json.dumps(value, default=lambda each: "a function" if callable(each) else str(each)))


def _object(name, thing):
    if typing.is_typeddict(thing):
        yield name, {}
        yield from ((f"{name} {key}", {"required": key in thing.__required_keys__}) for key in thing.__annotations__)
    elif _model(thing):
        yield from _schema(name, schema := thing.model_json_schema(), schema)
    elif isinstance(thing, enum.EnumType):
        yield name, {}
        yield from ((f"{name} {member.name}", {}) for member in thing)
    elif inspect.isclass(thing):
        yield from _class(name, thing)
    elif inspect.isroutine(thing):
        yield from _function(name, thing)
    else:
        yield name, {}


def _class(name, cls):
    ours = [each for each in cls.__mro__ if each.__module__.startswith("hardbank.")]
    names = {key for each in ours for key in vars(each) if not key.startswith("_") or key in _PROTOCOLS}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    yield from _members(name, cls, names)
    if issubclass(cls, Exception):
        yield f"{name} bases", {"includes": [each.__name__ for each in cls.__mro__[1:]]}
        yield f"{name} reason", {"default": cls("").reason}


def _members(name, thing, names):
    yield name, {}
    for key in names:
        member = getattr(thing, key, None)
        if inspect.isroutine(member) and not isinstance(member, functools.cached_property):
            yield from _function(f"{name} {key}", member)
        else:
            yield f"{name} {key}", {"value": member} if inspect.isclass(thing) and isinstance(member, str) else {}


def _function(name, function):
    yield name, {"async": inspect.iscoroutinefunction(function)}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind == each.VAR_KEYWORD and typing.get_origin(each.annotation) is typing.Unpack:
            [options] = typing.get_args(each.annotation)
            for key in options.__annotations__:
                yield f"{name} {key}", {"required": key in options.__required_keys__, "keyword": True}
        elif each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            yield f"{name} {'**' if each.kind == each.VAR_KEYWORD else '*'}", {}
        else:
            facts = {"required": True} if each.default is each.empty else {"default": _plain(each.default)}
            facts |= {} if each.kind == each.KEYWORD_ONLY else {"position": position}
            facts |= {} if each.kind == each.POSITIONAL_ONLY else {"keyword": True}
            yield f"{name} {each.name}", facts


def _command(name, command):
    yield name, {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        schema = pydantic.TypeAdapter(typing.get_type_hints(command.callback)[each.name]).json_schema()
        facts = dict(_schema("", schema, schema, each.required))[""]
        if schema_items := [form["items"] for form in _forms(schema, schema) if "items" in form]:
            # A flag that may be repeated also takes a single value.
            facts["includes"] += [form["type"] for items in schema_items for form in _forms(items, schema)]
        facts["includes"] += [each.envvar] if isinstance(each.envvar, str) else each.envvar or []
        facts |= {} if each.required else {"default": _plain(each.default)}
        facts |= {key: limit for key, limit in (("minimum", each.min), ("maximum", each.max)) if limit is not None}
        for word in [f"#{arguments.index(each) + 1}"] if each in arguments else [*each.opts, *each.secondary_opts]:
            yield f"{name} {word}", facts
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner)


def _forms(schema, root):
    """The alternatives of a JSON Schema, with references followed."""
    if "$ref" in schema:
        return _forms(functools.reduce(dict.get, schema["$ref"].split("/")[1:], root), root)
    return [form for each in schema["anyOf"] for form in _forms(each, root)] if "anyOf" in schema else [schema]


def _schema(name, schema, root, required=False):
    forms = _forms(schema, root)
    facts = {"required": required, "includes": sorted({form["type"] for form in forms if "type" in form})}
    if "default" in schema and not any("properties" in form for form in forms):
        facts["default"] = schema["default"]
    for form in forms:
        if choices := form.get("enum") or form.get("propertyNames", {}).get("enum"):
            facts["choices"] = choices
        facts |= {limit: form[key] for limit, keys in _LIMITS.items() for key in keys if key in form}
        for key, inner in form.get("properties", {}).items():
            yield from _schema(f"{name} {key}", inner, root, key in form.get("required", ()))
        for key in ("items", "additionalProperties"):
            if isinstance(form.get(key), dict):
                yield from _schema(f"{name} *", form[key], root)
    yield name, facts
