"""Checks the arguments of the SDK's methods against their annotations, so that a wrong one is named at once."""

import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from hardbank.shared.config.settings import suggestion
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.report_pb2 import Report

C = TypeVar("C", bound=type)

_ALSO: dict[Any, Any] = {Path: os.PathLike, int: numbers.Integral, float: numbers.Real, bool: numbers.Integral}
_WORDS: dict[Any, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    Path: "a path",
    Callable: "a function",
    Mapping: "a dict",
    Sequence: "a list",
    Iterable: "records (a list of dicts, a DataFrame or a dataset)",
}


class ArgumentError(InvalidInputError, TypeError):
    """An argument is unknown, or of the wrong type."""

    REASON = "BAD_ARGUMENT"


def checked(cls: C) -> C:
    """Has each public method of the class check its arguments."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _checking(method, cls.__name__ if name == "__init__" else name))
    return cls


def _checking(method: Callable[..., Any], title: str) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        signature, hints, options = _described(method)
        takes_any = any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values()) and not options
        for name in () if takes_any else keywords.keys() - hints.keys():
            raise ArgumentError(f'{title}() has no option "{name}". {suggestion(name, list(hints)[1:])}')
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise ArgumentError(f"{title}(): {error}") from None
        for name, value in (given | keywords).items():
            if name in hints and not (value is None and name in options) and not _fits(value, hints[name]):
                raise ArgumentError(f"{title}(): {name} must be {_wanted(hints[name])}, not {_found(value)}")
        return method(*arguments, **{name: _as_python(value) for name, value in keywords.items()})

    return call


@cache
def _described(method: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any], set[str]]:
    """Its signature, the type of each name that it takes, and which of those are in its **options."""
    signature = inspect.signature(method)
    hints: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for name, each in signature.parameters.items():
        if typing.get_origin(each.annotation) is typing.Unpack:
            options = typing.get_type_hints(typing.get_args(each.annotation)[0])
        elif each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            hints[name] = Any if each.annotation is each.empty else each.annotation
    return signature, hints | options, set(options)


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Any or not isinstance(kind, type):
        return True
    if kind in (Sequence, Collection):  # A set or a generator does as well. An array has no truth value.
        if not isinstance(value, Iterable) or isinstance(value, bytes) or hasattr(value, "__array__"):
            return False
        return not isinstance(value, Collection) or all(_fits(each, parts[0]) for each in value)
    if kind is Iterable:
        return not isinstance(value, bytes) and any(hasattr(value, way) for way in ("__iter__", "to_pylist"))
    if kind in (int, float) and isinstance(value, bool):
        return False
    return isinstance(value, _ALSO.get(kind, kind)) or (kind is bool and type(value).__name__ == "bool")


def _as_python(value: Any) -> Any:
    """A number of numpy's, as a frame's cell is, would pass for no number at all where a cap is read."""
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value


def _wanted(hint: Any) -> str:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        *others, last = dict.fromkeys(_wanted(part) for part in parts if part is not types.NoneType)
        return f"{', '.join(others)} or {last}" if others else last
    if kind is Sequence:
        return "a list of text" if parts == (str,) else "a list of those"
    return _WORDS.get(kind) or f"a {kind.__name__}"


def _found(value: object) -> str:
    if isinstance(value, Report | Campaign):
        return f"a {type(value).__name__}. Its id is {'.campaign' * isinstance(value, Report)}.campaign_id"
    shown = repr(value) if isinstance(value, str | numbers.Number | list | tuple | None) else ""
    return shown if 0 < len(shown) <= 60 else f"a {type(value).__name__}"
