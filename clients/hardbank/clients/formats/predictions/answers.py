"""Turns the values that a file gives for one model into its answers. Each distinct value is read once."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from hardbank.clients.formats.banks.keys import integer
from hardbank.clients.formats.containers.values import BadValueError, as_text, located, without_nan
from hardbank.clients.formats.predictions.recording import NO_ANSWER, Answer, shared_answer
from hardbank.shared import limits

_DIGITS = re.compile(r"[0-9]+")
_NO_NUMBER = re.compile(r"-1(?:\.0)?|n/?a|nan|null|-?inf|#[a-z/0]+[!?]?", re.IGNORECASE)
# What VLMEvalKit and lmms-eval log in place of a reply. The error after it could be read as a pick.
_FAILURES = ("Failed to obtain answer", "[LMMS_EVAL_REQUEST_FAILED")
_CELL_LENGTH = 32_767  # Excel's limit, in UTF-16 units. The cut reply keeps it when it is saved in another format.
_TRIMMED = 16  # Spaces that a cut reply may have lost since.
FAILED = Answer(said="record that the model's call failed")
CUT = Answer(said=f"were cut at {_CELL_LENGTH:,} characters, the most that a spreadsheet's cell holds")


def read_answers(values: Sequence[Any], place: Callable[[int], str]) -> list[Answer]:
    """An answer for each value. `place` names a position, for messages."""
    known: dict[str | int | None, Answer] = {}
    answers = []
    try:
        for value in values:
            # True and 1.0 would be found under 1.
            if type(value) not in (str, int) and value is not None:
                answer = _answer(without_nan(value))
            elif (answer := known.get(value)) is None:  # type: ignore[assignment]
                answer = known[value] = _answer(value)
            answers.append(answer)
    except BadValueError:
        with located(place(len(answers))):
            raise
    return answers


def numerals(answers: Sequence[Answer]) -> dict[Answer, Answer]:
    """What to read otherwise. Digits among other text are options' texts; among hardly any, they may be indices."""
    texts = {answer: count for answer, count in Counter(answers).items() if answer.kind == "text"}
    found = {answer: digits for answer in texts if (digits := _numeral(answer.said)) is not None}
    others = sum(count for answer, count in texts.items() if answer not in found)
    # One stray cell must not change how all the others are read.
    if others > sum(texts.values()) / 10 or not any(found.values()):
        return {}
    return {answer: shared_answer("numeral", digits) if digits else NO_ANSWER for answer, digits in found.items()}


def _answer(value: Any) -> Answer:
    text = as_text(value, "the prediction")
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise BadValueError(f"the reply has {len(text):,} characters, and the limit is {limits.MAX_TEXT_LENGTH:,}")
    if not text.strip():
        return NO_ANSWER
    if text.lstrip().startswith(_FAILURES):
        return FAILED
    if _is_cut(text):
        return CUT
    if isinstance(value, str) or value != int(value):
        return Answer("text", text)
    if abs(value) >= 2**31:
        raise BadValueError(f"{text[:40]} is too large for an index; put an option's text in quotes")
    return shared_answer("index", int(value))


def _is_cut(text: str) -> bool:
    """Such a reply has lost its conclusion, and what is left may hold an early guess."""
    lengths = (len(text), len(text.encode("utf-16-le")) // 2) if len(text) > _CELL_LENGTH // 3 else ()
    return any(0 <= _CELL_LENGTH - length <= _TRIMMED for length in lengths)


def _numeral(text: str) -> str | None:
    """Digits, empty for a mark of a missing number, and None for anything else."""
    text = text.strip()
    if _DIGITS.fullmatch(text):
        return text
    if _NO_NUMBER.fullmatch(text):
        return ""
    number = integer(text)
    return str(number) if number is not None and 0 <= number < limits.MAX_OPTIONS else None
