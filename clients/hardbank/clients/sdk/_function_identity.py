"""Tells one Python function from another, and from itself after an edit, by its code and what that code uses.

The user's own functions, classes and modules are followed. Of a library's objects, only the type and the public
attributes count, since their insides change from run to run.
"""

import dis
import hashlib
import re
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from typing import Any

Description = dict[str, str]  # A hash for each variable that the function can reach, by the way to it.

_PLAIN = (str, bytes, int, float, complex, types.NoneType, types.EllipsisType, range, PurePath, Enum, Decimal, date)
_LIBRARY_DEPTH = 2  # Reaches a client's `config.model`.
_DEEPEST = 40


def describe(function: object) -> Description:
    return dict(_Walk().parts(function, "", 0, _LIBRARY_DEPTH))


def hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # It holds them, so that no id is used again.

    def parts(self, value: Any, path: str, depth: int, library: int) -> Iterator[tuple[str, str]]:
        if isinstance(value, _PLAIN):
            yield path, hashed(hex(value) if type(value) is int else value)
        elif depth > _DEEPEST or (id(value) in self._seen and not isinstance(value, tuple | frozenset)):
            yield path, hashed(getattr(value, "__qualname__", type(value).__qualname__))
        else:
            self._seen[id(value)] = value
            own, members, library = self._open(value, depth, library)
            yield path, hashed((type(value).__qualname__, own))
            for name, member in members.items():
                yield from self.parts(member, f"{path}/{name}", depth + 1, library)

    def _open(self, value: Any, depth: int, library: int) -> tuple[object, Mapping[str, Any], int]:
        """What the value is by itself, its members, and how many more levels of library objects count."""

        def whole(item: object) -> object:
            return item if type(item) is str else list(self.parts(item, "", depth + 1, library))

        if isinstance(value, re.Pattern):
            return (value.pattern, value.flags), {}, library
        if isinstance(value, types.FunctionType):
            is_own = _is_own(value.__globals__.get("__name__"))
            own = _code(value.__code__) if is_own else value.__qualname__
            return own, _variables(value, is_own=is_own), library
        if isinstance(value, types.MethodType | staticmethod | classmethod):
            return None, {"function": value.__func__, "self": getattr(value, "__self__", None)}, library
        if isinstance(value, property):
            return None, {"get": value.fget}, library
        if isinstance(value, partial):
            return None, {"function": value.func, "arguments": value.args, "keywords": value.keywords}, library
        if isinstance(value, types.ModuleType | types.BuiltinFunctionType):
            return value.__name__, {"self": getattr(value, "__self__", None)}, library
        if isinstance(value, type):
            return value.__qualname__, _class_members(value), library
        if isinstance(value, dict | types.MappingProxyType):
            return [(whole(key), whole(item)) for key, item in list(value.items())], {}, library
        if isinstance(value, list | tuple | deque):
            return [whole(item) for item in list(value)], {}, library
        if isinstance(value, set | frozenset):
            return sorted(repr(whole(item)) for item in list(value)), {}, library
        if hasattr(type(value), "__array__"):
            return _array(value, whole), {}, library
        attributes = _attributes(value)
        if _is_own(type(value).__module__):
            return None, attributes | {"class": type(value)}, library
        public = {name: each for name, each in attributes.items() if library and not name.startswith("_")}
        return None, public | _wrapped(attributes), max(library - 1, 0)


def _code(code: types.CodeType) -> object:
    """Without its file and lines, which change each time that a cell is run."""
    constants = [
        _code(each)
        if isinstance(each, types.CodeType)
        else sorted(map(repr, each))
        if type(each) is frozenset
        else each
        for each in code.co_consts
    ]
    return code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, code.co_freevars, constants


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _variables(function: types.FunctionType, *, is_own: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"defaults": function.__defaults__, "keyword defaults": function.__kwdefaults__}
    found |= {f".{name}": each for name, each in vars(function).items()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not assigned yet.
            found[name] = cell.cell_contents
    if not is_own:
        return found
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    used = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    found |= {name: function.__globals__[name] for name in used if name in function.__globals__}
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    modules = [each for each in found.values() if isinstance(each, types.ModuleType)]
    modules += [
        sys.modules[step.argval] for step in steps if step.opname == "IMPORT_NAME" and step.argval in sys.modules
    ]
    for module in modules:  # It grows, for a package's modules.
        for name in names if _is_own(module.__name__) else ():
            if name in vars(module):
                found[f"{module.__name__}.{name}"] = member = vars(module)[name]
                modules += [member] if isinstance(member, types.ModuleType) and member not in modules else []
    return found


def _class_members(cls: type) -> dict[str, Any]:
    own = [each for each in reversed(cls.__mro__) if _is_own(each.__module__)]
    return {
        f"{base.__name__}.{name}": member
        for base in own
        for name, member in vars(base).items()
        if isinstance(member, types.FunctionType) or not (name.startswith(("__", "_abc_")))
    }


def _attributes(value: object) -> dict[str, Any]:
    slots = {
        name: getattr(value, name, None)
        for base in type(value).__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(base)
    }
    with suppress(TypeError):
        return slots | {str(name): each for name, each in vars(value).items()}
    return slots


def _wrapped(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The function inside a decorator such as `lru_cache`."""
    return {"__wrapped__": attributes["__wrapped__"]} if "__wrapped__" in attributes else {}


def _array(value: Any, whole: Any) -> object:
    """The cells of an array or a data frame."""
    import numpy

    try:
        array = numpy.asarray(value)
    except (TypeError, ValueError, RuntimeError):  # Such as a tensor on a GPU.
        return repr(value)
    cells = whole(array.tolist()) if array.dtype.hasobject else hashlib.sha256(array.tobytes()).hexdigest()
    labels = [list(map(str, axis)) for axis in getattr(value, "axes", ())]
    return array.shape, cells, labels


def _is_own(module: str | None) -> bool:
    """Whether the module is the user's. A notebook's has no file."""
    if module != "__main__" and (module or "").partition(".")[0] in (*sys.stdlib_module_names, "hardbank"):
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module == "__main__" or not (file and file.startswith(_library_folders()))


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [folder for folder in sys.path if PurePath(folder).name in ("site-packages", "dist-packages")]
    return (*installed, sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
