"""Reads the answers that a solver gave earlier."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from hardbank.clients.formats import _nextqa
from hardbank.clients.formats._keys import integer
from hardbank.clients.formats._tables import read_table
from hardbank.clients.formats._values import (
    BadValueError,
    as_id,
    as_list,
    as_object,
    as_text,
    field_name,
    located,
    parse_json,
    without_zero_fraction,
)
from hardbank.shared import limits
from hardbank.shared.text_files import read_text
from hardbank.v1.verdict_pb2 import Prediction

_IDS = ("question_id", "id", "qid", "uid")
# A reading that was already made goes before the raw reply.
_PREDICTIONS = (
    *("prediction", "pred", "predicted", "predicted_answer", "pred_answer", "model_answer", "choice"),
    *("reply", "response", "output", "model_output", "model_outputs", "generated_text", "completion"),
)
_BESIDE_A_KEY = re.compile(r"options|choices|candidates|a0|.*(?:pred|guess).*|.*_(?:response|reply|output|choice)")
_DIGITS = re.compile(r"[0-9]+")
_NO_NUMBER = re.compile(r"-1(?:\.0)?|n/?a|nan|null|-?inf|#[a-z/0]+[!?]?", re.IGNORECASE)


class _Record(NamedTuple):
    place: str
    fields: dict[str, Any]


def read_predictions(path: Path) -> list[Prediction]:
    """One prediction for each question id, in the file's order. Raises only InvalidInputError."""
    with located(str(path)):
        records = _records(read_text(path), path)
        if not records:
            raise BadValueError("the file holds no predictions")
        sources = _answer_fields({field for record in records for field in record.fields})
    predictions = []
    for record in records:
        with located(record.place):
            value = next((record.fields[field] for field in sources if field in record.fields), None)
            predictions.append(_prediction(_question_id(record.fields), value))
    _mark_numerals(predictions)
    return _without_repeats(predictions, records)


def _records(text: str, path: Path) -> list[_Record]:
    name, start = str(path), text.lstrip()[:1]
    if not start:
        return []
    if path.suffix.lower() in (".csv", ".tsv") or (start not in "[{" and "json" not in path.suffix.lower()):
        return _table_records(text, name)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and lines[0][1].rstrip().endswith("}") and lines[1][1].lstrip().startswith("{"):
        return [_record(parse_json(line, name, number), f"{name}, line {number}") for number, line in lines]
    return _json_records(parse_json(text, name), name)


def _table_records(text: str, name: str) -> list[_Record]:
    table = read_table(text, name, lambda names: len(names) > 1 and any(field in names for field in _IDS))
    if not table:
        raise BadValueError("it is neither JSON nor a table with a question_id column and a prediction column")
    records = []
    for row, cells in table.rows:
        ids = {field: without_zero_fraction(cells[field]) for field in _IDS if field in cells}
        records.append(_Record(f"{name}, row {row}", cells | ids))
    return records


def _json_records(document: Any, name: str) -> list[_Record]:
    if not isinstance(document, dict):
        items = as_list(document, "a file of predictions")
        return [_record(item, f"{name}, row {row}") for row, item in enumerate(items, 1)]
    if _is_one_record({field_name(key) for key in document}):
        return [_record(document, f"{name}, line 1")]
    records = []
    for key, value in document.items():
        record = _record(value if isinstance(value, dict) else {"prediction": value}, f'{name}, id "{key}"')
        record.fields["question_id"] = key
        records.append(record)
    return records


def _is_one_record(names: set[str]) -> bool:
    """JSON Lines with a single line looks like a map."""
    return not names.isdisjoint(_IDS) and not names.isdisjoint((*_PREDICTIONS, "answer"))


def _record(value: Any, place: str) -> _Record:
    with located(place):
        return _Record(place, {field_name(key): part for key, part in as_object(value, "a prediction").items()})


def _answer_fields(names: Collection[str]) -> list[str]:
    """Decided for the whole file: a record that lacks its prediction must not fall back to the key."""
    if found := [field for field in _PREDICTIONS if field in names]:
        return found
    if "answer" not in names:
        raise BadValueError('no field holds the model\'s answer; name it "prediction"')
    if sign := next((name for name in sorted(names) if _BESIDE_A_KEY.fullmatch(name)), None):
        raise BadValueError(f'beside "{sign}", "answer" is likely the key; name the model\'s answer "prediction"')
    return ["answer"]


def _question_id(fields: dict[str, Any]) -> str:
    video = fields.get("video", fields.get("video_id"))
    qid = as_id(fields.get("qid"), "qid")
    if "question_id" not in fields and video is not None and _DIGITS.fullmatch(qid):
        question_id = _nextqa.question_id(as_id(video, "video"), qid)
    else:
        question_id = next((as_id(fields[field], field) for field in _IDS if field in fields), "")
    if not question_id:
        raise BadValueError("it has no question_id")
    if len(question_id) > limits.MAX_ID_LENGTH:
        raise BadValueError(f"its id is longer than {limits.MAX_ID_LENGTH} characters")
    return question_id


def _prediction(question_id: str, value: Any) -> Prediction:
    if isinstance(value, float) and math.isnan(value):  # How a data frame writes a missing value.
        value = None
    text = as_text(value, "the prediction")
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise BadValueError(f"the reply has {len(text):,} characters, and the limit is {limits.MAX_TEXT_LENGTH:,}")
    if not text.strip():
        return Prediction(question_id=question_id)
    if isinstance(value, str) or value != int(value):
        return Prediction(question_id=question_id, text=text)
    if abs(value) >= 2**31:
        raise BadValueError(f"{text[:40]} is too large for an index; put an option's text in quotes")
    return Prediction(question_id=question_id, index=int(value))


def _mark_numerals(predictions: list[Prediction]) -> None:
    """Digits among other text are options' texts. In a file of hardly anything else, they may be indices."""
    texts = [prediction for prediction in predictions if prediction.HasField("text")]
    numerals = [_numeral(prediction.text) for prediction in texts]
    # One stray cell must not change how all the others are read.
    if numerals.count(None) > len(numerals) / 10 or not any(numerals):
        return
    for prediction, numeral in zip(texts, numerals, strict=True):
        if numeral:
            prediction.numeral = numeral
        elif numeral is not None:
            prediction.ClearField("text")


def _numeral(text: str) -> str | None:
    """Digits, empty for a mark of a missing number, and None for anything else."""
    text = text.strip()
    if _DIGITS.fullmatch(text):
        return text
    if _NO_NUMBER.fullmatch(text):
        return ""
    number = integer(text)
    return str(number) if number is not None and 0 <= number < limits.MAX_OPTIONS else None


def _without_repeats(predictions: list[Prediction], records: list[_Record]) -> list[Prediction]:
    first: dict[str, tuple[Prediction, str]] = {}
    for prediction, record in zip(predictions, records, strict=True):
        earlier, place = first.setdefault(prediction.question_id, (prediction, record.place))
        if earlier != prediction:
            with located(record.place):
                where = place.rpartition(", ")[2]
                raise BadValueError(f'the id "{prediction.question_id}" already has another answer, in {where}')
    return [prediction for prediction, _ in first.values()]
