"""Reads the answers that a solver gave earlier."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hardbank.clients.formats.banks.keys import integer
from hardbank.clients.formats.banks.questions import cell_id
from hardbank.clients.formats.containers import reader
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.containers.records import NoBankError, Record, Source, check_rows
from hardbank.clients.formats.containers.tables import is_total
from hardbank.clients.formats.containers.values import (
    BadValueError,
    as_id,
    as_list,
    as_object,
    as_text,
    field_name,
    located,
    parse_json,
    without_nan,
)
from hardbank.clients.formats.predictions import eval_logs
from hardbank.clients.formats.predictions.matching import match
from hardbank.shared import limits
from hardbank.shared.names import counted
from hardbank.shared.text_files import Decoder
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Prediction

_IDS = ("question_id", "id", "qid", "uid", "q_uid", "sample_id", "index")
# A reading that was already made goes before the raw reply.
_PREDICTIONS = (
    *("prediction", "pred", "predicted", "predicted_answer", "pred_answer", "model_answer", "choice"),
    *("reply", "response", "output", "model_output", "model_outputs", "generated_text", "completion"),
)
_WRAPPERS = ("predictions", "results", "data")
_BESIDE_A_KEY = re.compile(r"options|choices|candidates|a0|.*(?:pred|guess).*|.*_(?:response|reply|output|choice)")
_DIGITS = re.compile(r"[0-9]+")
_NO_NUMBER = re.compile(r"-1(?:\.0)?|n/?a|nan|null|-?inf|#[a-z/0]+[!?]?", re.IGNORECASE)


class _Record(NamedTuple):
    place: str
    fields: dict[str, Any]
    is_exact: bool = False  # Its digits are an option's text, never an index.


def read_predictions(
    path: Path, bank: Sequence[Question] = (), warn: Callable[[str], None] = lambda _: None, encoding: str | None = None
) -> list[Prediction]:
    """One prediction for each question id, in the file's order. Raises only InvalidInputError.

    With `bank`, an entry whose id is not the bank's is matched by the question that it quotes.
    """
    decoder = Decoder(encoding)
    records = list(_all_records(path, decoder))
    decoder.report(warn)
    with located(str(path)):
        if not records:
            raise BadValueError("the file holds no predictions")
        sources = _answer_fields({field for record in records for field in record.fields})
    predictions = []
    for record in records:
        with located(record.place):
            value = next((record.fields[field] for field in sources if field in record.fields), None)
            predictions.append(_prediction(_question_id(record.fields), without_nan(value)))
    _mark_numerals([each for each, record in zip(predictions, records, strict=True) if not record.is_exact])
    if dropped := _fit_to_bank(predictions, records, bank):
        warn(
            f"{path}: {counted(dropped, 'prediction')} for options in another order than the bank's count as no answer."
        )
    return _without_repeats(predictions, records)


def _fit_to_bank(predictions: list[Prediction], records: list[_Record], bank: Sequence[Question]) -> int:
    """Gives each its id in the bank, and counts those whose letter would name another option there."""
    options = {question.question_id: question.options for question in bank}
    entries = [(each.question_id, record.fields) for each, record in zip(predictions, records, strict=True)]
    dropped = 0
    for prediction, record, found in zip(predictions, records, match(entries, bank), strict=True):
        with located(record.place):
            prediction.question_id = _checked(found.question_id)
        if record.is_exact and prediction.HasField("index"):  # Inspect's index is into the choices that it logged.
            picked, ours = str(record.fields["options"][prediction.index]), list(options.get(found.question_id, ()))
            if ours.count(picked) == 1:
                prediction.index = ours.index(picked)
                continue
        is_letter = len(prediction.text) == 1 and prediction.text.isalpha()
        is_text = not is_letter and prediction.text in options.get(found.question_id, ())
        if found.is_reordered and not is_text and prediction.WhichOneof("value"):
            prediction.ClearField("value")
            dropped += 1
    return dropped


def _all_records(path: Path, decoder: Decoder) -> Iterator[_Record]:
    if path.suffix == ".eval":
        advice = "convert it with `inspect log convert --to json`, or run Inspect with --log-format json"
        raise NoBankError(str(path), f"Inspect's binary logs are not read; {advice}")
    count = 0
    for member in reader.files(path, decoder):
        if member.name != str(path) and re.search(r"(?:^|/)results_[^/]*\.json$", member.path):
            continue  # lm-eval's totals, which it keeps beside the samples.
        for record in _records(member):
            count += 1
            check_rows(count, str(path))
            yield record


def _is_header(names: Collection[str]) -> bool:
    fields = set(map(field_name, names))
    return len(fields - {""}) > 1 and not fields.isdisjoint((*_IDS, "question"))


def _records(member: File) -> Iterable[_Record]:
    name = member.name
    try:
        found = reader.read_tables_or_text(member, _is_header)
    except NoBankError as error:
        raise NoBankError(
            name, "it is neither JSON nor a table with a question_id column and a prediction column"
        ) from error
    if not isinstance(found, str):
        return [_table_record(record, source) for source in found for record in _without_total(source)]
    if not found.strip():
        return []
    if lines := reader.json_lines(found, member):
        records = [_record(parse_json(line, name, number), f"{name}, line {number}") for number, line in lines]
        return _lm_eval_records(records) if eval_logs.is_lm_eval_sample(records[0].fields) else records
    with located(name):
        return _json_records(parse_json(found, name), name)


def _without_total(source: Source) -> list[Record]:
    has_total = source.shape.is_table and source.records and is_total(source.records[-1].fields)
    return source.records[:-1] if has_total else source.records


def _table_record(record: Record, source: Source) -> _Record:
    place = f"{source.name}, row {record.row}"
    fields = _record(record.fields, place).fields
    with located(place):
        if record.fault:
            raise BadValueError(record.fault)
        if source.shape.is_table:
            fields |= {name: cell_id(fields[name], name) for name in (*_IDS, "video", "video_id") if name in fields}
    return _Record(place, fields)


def _lm_eval_records(samples: list[_Record]) -> Iterator[_Record]:
    """A task with several filters logs each document once for each. The first is taken."""
    for place, sample, _ in samples:
        with located(place):
            if not eval_logs.is_lm_eval_sample(sample):
                raise BadValueError("it is not a sample of lm-eval, as the first line is")
            if sample.get("filter") == samples[0].fields.get("filter"):
                doc = _record(sample["doc"], place).fields
                fields = {name: part for name, part in doc.items() if name not in _PREDICTIONS}
                yield _Record(place, fields | {"prediction": eval_logs.lm_eval_answer(sample)})


def _json_records(document: Any, name: str) -> list[_Record]:
    if eval_logs.is_inspect_log(document):
        return [
            _Record(f"{name}, sample {row}", fields, True) for row, fields, _ in eval_logs.inspect_records(document)
        ]
    if not isinstance(document, dict):
        items = as_list(document, "a file of predictions")
        return [_record(item, f"{name}, row {row}") for row, item in enumerate(items, 1)]
    if _is_one_record({field_name(key) for key in document}):
        return [_record(document, f"{name}, line 1")]
    if lists := [key for key in _WRAPPERS if isinstance(document.get(key), list | dict)]:
        return _json_records(document[lists[0]], name)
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
    video = as_id(fields.get("video", fields.get("video_id")), "video") if "qid" in fields else ""
    if "question_id" not in fields and video and _DIGITS.fullmatch(qid := as_id(fields["qid"], "qid")):
        return f"{video}_{qid}"
    return next((as_id(fields[field], field) for field in _IDS if field in fields), "")


def _checked(question_id: str) -> str:
    if not question_id:
        raise BadValueError("it has no question_id")
    if len(question_id) > limits.MAX_ID_LENGTH:
        raise BadValueError(f"its id is longer than {limits.MAX_ID_LENGTH} characters")
    return question_id


def _prediction(question_id: str, value: Any) -> Prediction:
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
