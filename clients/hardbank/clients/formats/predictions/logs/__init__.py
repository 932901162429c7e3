"""The logs of other harnesses. Each module turns one harness's log into entries."""

from collections.abc import Iterator
from typing import Any

from hardbank.clients.formats.predictions.entries import Entry
from hardbank.clients.formats.predictions.logs import helm, inspect_ai, lm_eval, opencompass

_HARNESSES = (inspect_ai, lm_eval, helm, opencompass)


def is_log(document: Any) -> bool:
    """Whether a JSON value, or the list of a file's lines, is a harness's log."""
    return any(harness.is_log(document) for harness in _HARNESSES)


def entries(document: Any, name: str) -> Iterator[Entry]:
    return next(harness for harness in _HARNESSES if harness.is_log(document)).entries(document, name)  # type: ignore[no-any-return]
