"""Finds what a later version breaks of a release's pinned facts. Additions break nothing, unless they are required."""

import json
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(folder.name for folder in HERE.glob("[0-9]*"))

_ABSENT = object()
# What a caller is held to. Such a limit may go or widen, and never come or narrow.
_LIMITS = {
    "required": lambda old, new: old is True or not new,
    "choices": lambda old, new: old is not _ABSENT and all(each in new for each in old),
    "minimum": lambda old, new: old is not _ABSENT and new <= old,
    "maximum": lambda old, new: old is not _ABSENT and new >= old,
}


def pinned(release, part):
    return json.loads((HERE / release / f"{part}.json").read_text(encoding="utf-8"))


def breaks(old, new):
    found = [f"{name} is gone" for name in old if name not in new]
    for name, facts in new.items():
        if name in old and _is_replaced(name, old, new):
            continue
        if name in old:
            found += [
                f"{name}: {key} was {old[name].get(key)!r}, and is {facts.get(key)!r}"
                for key in sorted({*old[name], *facts})
                if not _holds(key, old[name].get(key, _ABSENT), facts.get(key, _ABSENT))
            ]
        elif facts.get("required") and name.rpartition(" ")[0] in old:
            found.append(f"{name} is new, and required")
    return found


def _is_replaced(name, old, new):
    """Whether it has changed, and the new version knows the old value. What such a model is sent may change too."""
    value, facts = old[name].get("value"), new[name]
    replaced = value != facts.get("value") and value in facts.get("replaces", ())
    return replaced or any(_is_replaced(model, old, new) for model in facts.get("by", ()))


def _holds(key, old, new):
    if key in _LIMITS:
        return new is _ABSENT or _LIMITS[key](old, new)
    if key == "includes" and _ABSENT not in (old, new):
        return set(old) <= set(new)
    return old is _ABSENT or old == new
