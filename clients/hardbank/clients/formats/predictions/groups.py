"""Finds the entries of a JSON document: a list, a map by id, or groups of those, such as by video or by task."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

from hardbank.clients.formats.banks import names
from hardbank.clients.formats.containers.values import BadValueError, as_list, field_name
from hardbank.clients.formats.predictions.entries import IDS, PREDICTIONS, WRAPPERS, Entry, entry_of
from hardbank.shared import limits

_ANSWERS = frozenset((*PREDICTIONS, "answer"))


def json_entries(document: Any, name: str, known: Container[str]) -> Iterable[Entry]:
    """`known` are the bank's ids. Only they can tell a group's map by id from a record with no answer."""
    if not isinstance(document, dict):
        items = enumerate(as_list(document, "a file of predictions"), 1)
        return (entry for row, item in items for entry in within(item, f"{name}, row {row}", known))
    if _is_one_record({field_name(key) for key in document}):
        return [entry_of(document, f"{name}, line 1")]
    if lists := [key for key in WRAPPERS if isinstance(document.get(key), list | dict)]:
        return json_entries(document[lists[0]], name, known)
    if any(isinstance(part, list) and _holds_records(part) for part in document.values()):
        return within(document, name, known)
    return (entry for key, part in document.items() for entry in _under(key, part, name, known, (), {}))


def within(
    node: Any, place: str, known: Container[str], groups: tuple[str, ...] = (), shared: dict[str, Any] | None = None
) -> Iterator[Entry]:
    """A record, or the records of a group. They inherit its video."""
    shared = shared or {}
    if not _holds_records(node, len(groups)) or _is_record(node):
        entry = entry_of(node, place)
        yield Entry(place, shared | entry.fields, groups=groups) if shared or groups else entry
    elif isinstance(node, list):
        for row, item in enumerate(node, 1):
            yield from within(item, f"{place}, row {row}", known, groups, shared)
    else:
        own = {key: part for key, part in node.items() if isinstance(part, str | int)}
        videos = {field_name(key): own[key] for key in names.named(own, names.USUAL["video_id"])}
        groups += tuple(str(own[key]) for key in names.named(own, (*names.USUAL["video_id"], "id")))
        for key, part in node.items():
            if _holds_records(part):
                yield from _under(key, part, place, known, groups, shared | videos)


def _under(
    key: str, part: Any, place: str, known: Container[str], groups: tuple[str, ...], shared: dict[str, Any]
) -> Iterator[Entry]:
    """The key is an entry's id, or a group's name."""
    if _holds_records(part) and not _is_record(part):
        yield from within(part, f'{place}, "{key}"', known, (*groups, key), shared)
    elif isinstance(part, dict) and not _is_record(part) and _is_map_by_id(key, part, known):
        for inner, value in part.items():
            yield from _under(inner, value, f'{place}, "{key}"', known, (*groups, key), shared)
    elif part != []:
        place = f'{place}, id "{key}"'
        fields = entry_of(part, place).fields if isinstance(part, dict) else {"prediction": part}
        yield Entry(place, shared | fields | {"question_id": key}, groups=groups)


def _is_map_by_id(key: str, part: dict[str, Any], known: Container[str]) -> bool:
    """Also a group of which the bank has no question left, since a record's fields are not named by numbers."""
    is_flat = not any(isinstance(value, list | dict) for value in part.values())
    return is_flat and any(inner in known or f"{key}_{inner}" in known or inner[-1:].isdigit() for inner in part)


def _is_record(node: Any) -> bool:
    return isinstance(node, dict) and any(
        not isinstance(part, list | dict) and (key in _ANSWERS or field_name(key) in _ANSWERS)
        for key, part in node.items()
    )


def _holds_records(node: Any, depth: int = 0) -> bool:
    if not isinstance(node, dict | list):
        return False
    if depth > limits.MAX_TREE_DEPTH:
        raise BadValueError(f"its groups are nested more than {limits.MAX_TREE_DEPTH} levels deep")
    parts = node.values() if isinstance(node, dict) else node
    return _is_record(node) or any(_holds_records(part, depth + 1) for part in parts)


def _is_one_record(fields: set[str]) -> bool:
    """JSON Lines with a single line looks like a map."""
    return not fields.isdisjoint(IDS) and not fields.isdisjoint(_ANSWERS)
