"""OpenCompass's files under `predictions/`, and those under `results/` that have details. Both go by row number."""

from collections.abc import Iterator
from typing import Any

from hardbank.clients.formats.predictions.entries import Entry

_PROMPTS = ("origin_prompt", "prompt")


def is_log(document: Any) -> bool:
    is_result = isinstance(document, dict) and "details" in document
    signs = {"origin_prompt", "prompt", "origin_prediction"} if is_result else {"origin_prompt"}
    return any(not signs.isdisjoint(item) for item in _rows(document).values())


def entries(document: Any, name: str) -> Iterator[Entry]:
    for row, item in _rows(document).items():
        fields = {
            "question": _prompt(item),
            "answer": _first(item, "gold", "references", "refr"),
            "correct": _first(item, "correct", "is_correct"),
            "prediction": _first(item, "prediction", "predictions", "pred"),
        }
        yield Entry(f"{name}, row {row}", fields, is_shown=True, row=row)


def _rows(document: Any) -> dict[int, dict[str, Any]]:
    if isinstance(document, list):  # The lines of a run that has not finished.
        document = {str(item["idx"]): item for item in document if isinstance(item, dict) and "idx" in item}
    rows = document.get("details", document) if isinstance(document, dict) else None
    items = rows.items() if isinstance(rows, dict) else ()
    return {int(row): item for row, item in items if row.isdecimal() and len(row) < 10 and isinstance(item, dict)}


def _first(item: dict[str, Any], *names: str) -> Any:
    value = next((item[name] for name in names if name in item), None)
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _prompt(item: dict[str, Any]) -> str:
    """A text, or the last of the user's turns."""
    if isinstance(by_label := item.get("origin_prediction"), dict):
        item = by_label
    prompt = _first(item, *_PROMPTS)
    turns = prompt if isinstance(prompt, list) else [prompt]
    asked = [turn for turn in turns if not isinstance(turn, dict) or turn.get("role") in ("HUMAN", "user")]
    text = asked[-1] if asked else None
    return str((_first(text, "prompt", "content") if isinstance(text, dict) else text) or "")
