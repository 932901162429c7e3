"""Reads the answers that a solver gave earlier."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hardbank.clients.formats.banks.names import option_columns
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
    field_name,
    located,
    parse_json,
    printable,
)
from hardbank.clients.formats.predictions import eval_logs
from hardbank.clients.formats.predictions.answers import numerals, read_answers
from hardbank.clients.formats.predictions.matching import BankIndex, Match, match
from hardbank.clients.formats.predictions.recording import NO_ANSWER, Answer, Recording
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted
from hardbank.shared.text_files import Decoder
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import Prediction

IDS = ("question_id", "id", "qid", "uid", "q_uid", "sample_id", "index")
ID_PARTS = frozenset((*IDS, "video", "video_id"))
# A reading that was already made goes before the raw reply.
PREDICTIONS = (
    *("prediction", "pred", "predicted", "predicted_answer", "pred_answer", "model_answer", "choice"),
    *("reply", "response", "output", "model_output", "model_outputs", "generated_text", "completion"),
)
WRAPPERS = ("predictions", "results", "data")
_NAMES_A_PREDICTION = re.compile(r".*(?:pred|guess).*|.*_(?:response|reply|output|choice)")
_BESIDE_A_KEY = re.compile(rf"options|choices|candidates|a0|{_NAMES_A_PREDICTION.pattern}")
_DIGITS = re.compile(r"[0-9]+")
_field_name = lru_cache(4096)(field_name)


class Entry(NamedTuple):
    """What a file says about one question, under the names that `field_name` gives."""

    place: str
    fields: dict[str, Any]
    is_exact: bool = False  # Its digits are an option's text, never an index.


class KeysOnlyError(InvalidInputError):
    """The file holds a bank's keys, and no model's answers."""


def read_predictions(
    path: Path, bank: Sequence[Question] = (), warn: Callable[[str], None] = lambda _: None, encoding: str | None = None
) -> list[Prediction]:
    """One prediction for each question id, in the file's order. Raises only InvalidInputError.

    With `bank`, an entry whose id is not the bank's is matched by the question that it quotes.
    """
    decoder = Decoder(encoding)
    refuse_binary_log(str(path))
    members = (each for each in reader.files(path, decoder) if each.name == str(path) or not is_totals(each.path))
    entries = read_entries(members, str(path))
    decoder.report(warn)
    return list(as_recording(entries, str(path), BankIndex(bank), warn))


def refuse_binary_log(name: str) -> None:
    if name.endswith(".eval"):
        advice = "convert it with `inspect log convert --to json`, or run Inspect with --log-format json"
        raise NoBankError(name, f"Inspect's binary logs are not read; {advice}")


def is_totals(path: str) -> bool:
    """lm-eval keeps its totals beside the samples."""
    return bool(re.search(r"(?:^|/)results_[^/]*\.json$", path))


def read_entries(members: Iterable[File], name: str) -> list[Entry]:
    entries = []
    for member in members:
        for entry in _records(member):
            entries.append(entry)
            check_rows(len(entries), name)
    return entries


def as_recording(entries: Sequence[Entry], name: str, bank: BankIndex, warn: Callable[[str], None]) -> Recording:
    """One model's entries, each under its id in the bank."""
    with located(name):
        if not entries:
            raise BadValueError("the file holds no predictions")
        sources = _answer_fields(set().union(*(entry.fields for entry in entries)), name)
    values = [entry.fields.get(sources[0]) for entry in entries]
    if len(sources) > 1:
        values = [next((each.fields[field] for field in sources if field in each.fields), None) for each in entries]
    answers = read_answers(values, lambda at: entries[at].place)
    if marked := numerals([answer for answer, entry in zip(answers, entries, strict=True) if not entry.is_exact]):
        answers = [old if each.is_exact else marked.get(old, old) for old, each in zip(answers, entries, strict=True)]
    found = find_questions(entries, bank)
    if dropped := follow_option_order(answers, entries, found, bank):
        warn(
            f"{name}: {counted(dropped, 'prediction')} for options in another order than the bank's count as no answer."
        )
    return without_repeats(Recording([each.question_id for each in found], answers), entries)


def find_questions(entries: Sequence[Entry], bank: BankIndex) -> list[Match]:
    found = match([(_question_id(entry), entry.fields) for entry in entries], bank)
    for entry, (question_id, _) in zip(entries, found, strict=True):
        if not 0 < len(question_id) <= limits.MAX_ID_LENGTH:
            with located(entry.place):
                too_long = f"its id is longer than {limits.MAX_ID_LENGTH} characters"
                raise BadValueError(too_long if question_id else "it has no question_id")
    return found


def follow_option_order(answers: list[Answer], entries: Sequence[Entry], found: list[Match], bank: BankIndex) -> int:
    """Clears the answers whose letter would name another option in the bank, and counts them."""
    dropped = 0
    for at, (entry, (question_id, is_reordered)) in enumerate(zip(entries, found, strict=True)):
        if not (entry.is_exact or is_reordered):
            continue
        kind, said = answers[at]
        ours = list(bank.by_id[question_id].options) if question_id in bank.by_id else []
        # Inspect's index is into the choices that it logged.
        if entry.is_exact and kind == "index" and ours.count(picked := str(entry.fields["options"][said])) == 1:
            answers[at] = Answer("index", ours.index(picked))
        elif (
            is_reordered and kind and not (kind == "text" and said in ours and not (len(said) == 1 and said.isalpha()))
        ):
            answers[at] = NO_ANSWER
            dropped += 1
    return dropped


def without_repeats(recording: Recording, entries: Sequence[Entry]) -> Recording:
    if len(set(recording.ids)) == len(recording):
        return recording
    first: dict[str, tuple[Answer, str]] = {}
    for question_id, answer, entry in zip(recording.ids, recording.answers, entries, strict=True):
        earlier, place = first.setdefault(question_id, (answer, entry.place))
        if earlier != answer:
            with located(entry.place):
                where = place.rpartition(", ")[2]
                raise BadValueError(f'the id "{question_id}" already has another answer, in {where}')
    return Recording(list(first), [answer for answer, _ in first.values()])


def is_header(names: Collection[str]) -> bool:
    fields = set(map(field_name, names))
    return len(fields - {""}) > 1 and not fields.isdisjoint((*IDS, "question"))


def _records(member: File) -> Iterable[Entry]:
    name = member.name
    try:
        found = reader.read_tables_or_text(member, is_header)
    except NoBankError as error:
        raise NoBankError(
            name, "it is neither JSON nor a table with a question_id column and a prediction column"
        ) from error
    if not isinstance(found, str):
        return [table_entry(record, source) for source in found for record in without_total(source)]
    if not found.strip():
        return []
    if lines := reader.json_lines(found, member):
        records = [_record(parse_json(line, name, number), f"{name}, line {number}") for number, line in lines]
        return _lm_eval_records(records) if eval_logs.is_lm_eval_sample(records[0].fields) else records
    with located(name):
        return _json_records(parse_json(found, name), name)


def without_total(source: Source) -> list[Record]:
    has_total = source.shape.is_table and source.records and is_total(source.records[-1].fields)
    return source.records[:-1] if has_total else source.records


def table_entry(record: Record, source: Source) -> Entry:
    place = f"{source.name}, row {record.row}"
    fields = _record(record.fields, place).fields
    try:
        if record.fault:
            raise BadValueError(record.fault)
        if source.shape.is_table:
            fields |= {name: cell_id(fields[name], name) for name in fields.keys() & ID_PARTS}
    except BadValueError:
        with located(place):
            raise
    return Entry(place, fields)


def _lm_eval_records(samples: list[Entry]) -> Iterator[Entry]:
    """A task with several filters logs each document once for each. The first is taken."""
    for place, sample, _ in samples:
        with located(place):
            if not eval_logs.is_lm_eval_sample(sample):
                raise BadValueError("it is not a sample of lm-eval, as the first line is")
            if sample.get("filter") == samples[0].fields.get("filter"):
                doc = _record(sample["doc"], place).fields
                fields = {name: part for name, part in doc.items() if name not in PREDICTIONS}
                yield Entry(place, fields | {"prediction": eval_logs.lm_eval_answer(sample)})


def _json_records(document: Any, name: str) -> list[Entry]:
    if eval_logs.is_inspect_log(document):
        return [Entry(f"{name}, sample {row}", fields, True) for row, fields, _ in eval_logs.inspect_records(document)]
    if not isinstance(document, dict):
        items = as_list(document, "a file of predictions")
        return [_record(item, f"{name}, row {row}") for row, item in enumerate(items, 1)]
    if _is_one_record({field_name(key) for key in document}):
        return [_record(document, f"{name}, line 1")]
    if lists := [key for key in WRAPPERS if isinstance(document.get(key), list | dict)]:
        return _json_records(document[lists[0]], name)
    records = []
    for key, value in document.items():
        place = f'{name}, id "{key}"'
        record = _record(value, place) if isinstance(value, dict) else Entry(place, {"prediction": value})
        record.fields["question_id"] = key
        records.append(record)
    return records


def _is_one_record(names: set[str]) -> bool:
    """JSON Lines with a single line looks like a map."""
    return not names.isdisjoint(IDS) and not names.isdisjoint((*PREDICTIONS, "answer"))


def _record(value: Any, place: str) -> Entry:
    if not isinstance(value, dict):
        with located(place):
            as_object(value, "a prediction")
    return Entry(place, {_field_name(key): part for key, part in value.items()})


def _answer_fields(names: Collection[str], file: str) -> list[str]:
    """Decided for the whole file: a record that lacks its prediction must not fall back to the key."""
    if found := [field for field in PREDICTIONS if field in names]:
        return found
    if "answer" not in names:
        raise BadValueError('no field holds the model\'s answer; name it "prediction"')
    if signs := [name for name in sorted(names) if _BESIDE_A_KEY.fullmatch(name)] or option_columns(sorted(names)):
        cause = f'beside "{signs[0]}", "answer" is likely the key; name the model\'s answer "prediction"'
        is_bank = not any(map(_NAMES_A_PREDICTION.fullmatch, names))
        raise (KeysOnlyError if is_bank else InvalidInputError)(printable(f"{file}: {cause}"), reason="BAD_FILE")
    return ["answer"]


def _question_id(entry: Entry) -> str:
    fields = entry.fields
    given = fields.get("question_id", None if "qid" in fields else fields.get("id"))
    if type(given) is int or (type(given) is str and given.isascii()):
        return str(given)  # The usual case, which needs none of the checks below.
    with located(entry.place):
        video = as_id(fields.get("video", fields.get("video_id")), "video") if "qid" in fields else ""
        if "question_id" not in fields and video and _DIGITS.fullmatch(qid := as_id(fields["qid"], "qid")):
            return f"{video}_{qid}"
        return next((as_id(fields[field], field) for field in IDS if field in fields), "")
