"""Tells one Python function from another, and from itself after an edit, by its code and what that code uses.

The user's own functions, classes and modules are followed. Of a library's objects, only the type and what they show
in public count, since their insides change from run to run.
"""

import dis
import hashlib
import importlib.util
import re
import sys
import sysconfig
import types
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Any

Description = dict[str, str]  # A hash for each variable that the function can reach, by the way to it.

_PLAIN = (str, bytes, int, float, complex, types.NoneType, types.EllipsisType, range, PurePath, Enum, Decimal, date)
_LIBRARY_DEPTH = 2  # Reaches a client's `config.model`.
_DEEPEST = 40
_NOT_OWN = sys.stdlib_module_names | {"hardbank"}
_NO_VALUE = re.compile(r"^<| at 0x")


def describe(function: object) -> Description:
    return dict(_Walk().parts(function, "", 0, _LIBRARY_DEPTH))


def hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()


class _Walk:
    def __init__(self) -> None:
        # Each with its number, which tells a second way to it from one to another. Holding it keeps its id in use.
        self._seen: dict[tuple[int, int], tuple[int, object]] = {}

    def parts(self, value: Any, path: str, depth: int, library: int) -> Iterator[tuple[str, str]]:
        is_own, key = _is_own(type(value).__module__), (id(value), library)
        if isinstance(value, _PLAIN) and not is_own:
            yield path, hashed(hex(value) if type(value) is int else value)
        elif depth > _DEEPEST:
            yield path, hashed(getattr(value, "__qualname__", type(value).__qualname__))
        elif key in self._seen:
            yield path, hashed(("seen", self._seen[key][0]))
        else:
            if type(value) not in (tuple, frozenset):  # Whether equal ones are one object is up to the compiler.
                self._seen[key] = (len(self._seen), value)
            own, members, library = self._open(value, depth, library)
            if is_own and not isinstance(value, type):  # Also where it is a kind of tuple, dict or enum.
                members = {**members, **_attributes(value), "class": type(value)}
            yield path, hashed((type(value).__qualname__, own))
            for name, member in members.items():
                yield from self.parts(member, f"{path}/{name}", depth + 1, library)

    def _open(self, value: Any, depth: int, library: int) -> tuple[object, Mapping[str, Any], int]:
        """What the value is by itself, its members, and how many more levels of library objects count."""

        def whole(item: object) -> object:
            return item if type(item) is str else list(self.parts(item, "", depth + 1, library))

        if isinstance(value, _PLAIN):
            return repr(value), {}, library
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
            default = {"default": value.default_factory} if isinstance(value, defaultdict) else {}
            return [(whole(key), whole(item)) for key, item in list(value.items())], default, library
        if isinstance(value, list | tuple | deque):
            return [whole(item) for item in list(value)], {}, library
        if isinstance(value, set | frozenset):
            # The first of an enum's members to be met brings its class, and a set's order differs between processes.
            items = sorted(value, key=lambda item: repr(item) if isinstance(item, _PLAIN) else "")
            return sorted(repr(whole(item)) for item in items), {}, library
        if hasattr(type(value), "__array__"):
            return _array(value, whole), {}, library
        if _is_own(type(value).__module__):
            return None, {}, library
        attributes = _attributes(value)
        public = {name: each for name, each in attributes.items() if library and not name.startswith("_")}
        properties = {  # Such as a client's `base_url`. Reading the property itself could do anything.
            name: _shown(each)
            for name, each in attributes.items()
            if library and name.startswith("_") and isinstance(getattr(type(value), name[1:], None), property)
        }
        is_opaque = all(name.startswith("_") for name in attributes)
        return _shown(value) if is_opaque else None, public | properties | _wrapped(attributes), max(library - 1, 0)


def _shown(value: object) -> str:
    """Its repr, where that gives its value and not its identity."""
    with suppress(Exception):
        return "" if _NO_VALUE.search(text := repr(value)) else text
    return ""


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
    imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    modules += [sys.modules[name] for name in imported if name in sys.modules]
    found |= {f"import {name}": _sources(name) for name in imported if name not in sys.modules}
    for module in modules:  # It grows, for a package's modules.
        for name in names if _is_own(module.__name__) else ():
            if name in vars(module):
                found[f"{module.__name__}.{name}"] = member = vars(module)[name]
                modules += [member] if isinstance(member, types.ModuleType) and member not in modules else []
    return found


def _sources(module: str) -> list[bytes]:
    """The files of a module of the user's that the function will import. Importing it here would run it."""
    top = module.partition(".")[0]
    with suppress(ImportError, ValueError, OSError):
        spec = None if top in _NOT_OWN else importlib.util.find_spec(top)
        places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        own = [Path(place) for place in places if place and not place.startswith(_library_folders())]
        return [file.read_bytes() for at in own for file in (sorted(at.rglob("*.py")) if at.is_dir() else [at])]
    return []


def _class_members(cls: type) -> dict[str, Any]:
    own = [each for each in reversed(cls.__mro__) if _is_own(each.__module__)]
    return {
        f"{base.__name__}.{name}": member
        for base in own
        for name, member in vars(base).items()
        if isinstance(member, types.FunctionType) or name == "__call__" or not name.startswith(("__", "_abc_"))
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
    if module != "__main__" and (module or "").partition(".")[0] in _NOT_OWN:
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module == "__main__" or not (file and file.startswith(_library_folders()))


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [folder for folder in sys.path if PurePath(folder).name in ("site-packages", "dist-packages")]
    return (*installed, sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
