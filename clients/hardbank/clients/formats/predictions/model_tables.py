"""Reads one file that holds several models' answers: a column for each model, or a row for each answer."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from hardbank.clients.formats.banks import names
from hardbank.clients.formats.containers import reader
from hardbank.clients.formats.containers.counts import check_files
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.containers.records import NoBankError, Record, Shape, Source, check_columns, listed
from hardbank.clients.formats.containers.values import as_list, as_object, field_name, located, parse_json, printable
from hardbank.clients.formats.predictions import fit, logs
from hardbank.clients.formats.predictions import reader as predictions
from hardbank.clients.formats.predictions.answers import numerals, read_answers
from hardbank.clients.formats.predictions.claims import read_claims
from hardbank.clients.formats.predictions.entries import ID_PARTS, IDS, PREDICTIONS, WRAPPERS, Entry
from hardbank.clients.formats.predictions.matching import BankIndex
from hardbank.clients.formats.predictions.recording import Answer, Recording
from hardbank.clients.formats.predictions.tally import Tally, is_position, keys_of
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted, some

_MODELS = ("model", "model_name", "model_id", "solver", "system")
_UNNAMED = re.compile(r"|Unnamed: [0-9]+(?:\.[0-9]+)?|__index_level_[0-9]+__|level_[0-9]+|\.\.\.[0-9]+")
_ABOUT_A_QUESTION = frozenset(
    (
        *(name for usual in names.USUAL.values() for name in usual),
        *names.COUNTERS,
        *names.CONTEXTS,
        *("row", "split", "subset", "source", "src", "dataset", "domain", "note", "notes", "comment", "comments"),
        *("remark", "remarks", "explanation", "rationale", "language", "level", "year"),
        *("truth", "reference", "expected", "majority", "majorityvote", "consensus", "score", "accuracy"),
    )
)
_NO_ANSWERS = 0.9  # The share of cells that name no option. A few may, by chance.


def check_models(count: int, name: str) -> None:
    if count > limits.MAX_MODELS:
        message = f"{name}: it holds {count:,} models, and the limit is {limits.MAX_MODELS:,}"
        raise InvalidInputError(message, reason="TOO_LARGE")


def read_table(file: File, own_name: str, bank: BankIndex, warn: Callable[[str], None]) -> dict[str, Recording]:
    """Each model's answers. A file of one model's predictions gives that model, under `own_name`."""
    check_files([file], predictions.is_header, file.name)
    sources = _sources(file, bank)
    columns = _columns(sources)
    fields = {field_name(column) for column in columns}
    if model := next((column for name in _MODELS for column in columns if field_name(column) == name), None):
        if not fields.isdisjoint((*PREDICTIONS, "answer")):
            return _by_row(sources, model, file.name, bank, warn)
        cause = f'beside "{model}", no column holds the answer ({listed(columns)}); name it "prediction"'
        raise InvalidInputError(printable(f"{file.name}: {cause}"), reason="BAD_FILE")
    if not columns or not fields.isdisjoint((*PREDICTIONS, "filtered_resps", "questions")):
        recording = predictions.as_recording(predictions.read_file(file, bank), file.name, bank, warn)
        warn(f'{file.name}: it is laid out as one model\'s predictions, so it gives the one model "{own_name}".')
        return {own_name: recording}
    return _by_column(sources, columns, file.name, bank, warn)


def _sources(file: File, bank: BankIndex) -> list[Source]:
    try:
        found = reader.read_tables_or_text(file, predictions.is_header)
    except NoBankError as error:
        cause = "it has no question_id column; a leaderboard's table has that, and a column for each model"
        raise NoBankError(file.name, cause if file.read().strip() else "the file is empty") from error
    if not isinstance(found, str):
        return found
    source = Source(file.name, Shape(container="json"))
    with located(file.name):
        if lines := reader.json_lines(found, file):
            for number, line in lines:
                source.add(Record(number, as_object(parse_json(line, file.name, number), f"line {number}")))
        else:
            for number, row in enumerate(_json_rows(parse_json(found, file.name), file.name, bank), 1):
                source.add(Record(number, as_object(row, f"row {number}")))
    return [source]


def _json_rows(document: Any, name: str, bank: BankIndex) -> list[Any]:
    """The rows of a list, or of a map by question, by model or by column. None for one model's own layouts."""
    if logs.is_log(document):
        return []
    if not isinstance(document, dict):
        return as_list(document, "a leaderboard")
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):  # A data frame's split.
        return [
            dict(zip(map(str, document["columns"]), as_list(row, "a row"), strict=False)) for row in document["data"]
        ]
    if wrapped := [key for key in (*WRAPPERS, "models") if isinstance(document.get(key), list | dict)]:
        return _json_rows(document[wrapped[0]], name, bank)
    has_id = any(field_name(key) in IDS for key in document)
    if not all(isinstance(part, list | dict) for part in document.values()):
        return [document] if has_id else []
    parts = {key: part if isinstance(part, dict) else dict(enumerate(part)) for key, part in document.items()}
    inner = dict.fromkeys(key for part in parts.values() for key in part)
    if has_id:
        check_columns(len(parts), name)
        return [{column: part.get(row) for column, part in parts.items()} for row in inner]
    known = bank.by_id.keys()
    is_by_question = len(known & parts.keys()) > len(known & inner.keys()) or (
        known.isdisjoint(inner) and len(parts) > len(inner)
    )
    if is_by_question:
        return [{**as_object(part, f'the id "{key}"'), "question_id": key} for key, part in document.items()]
    if not any(isinstance(cell, dict) for part in parts.values() for cell in part.values()):
        check_columns(len(parts), name)
        by_model = {model: as_object(part, f'the model "{model}"') for model, part in document.items()}
        return [{"question_id": key} | {model: part.get(str(key)) for model, part in by_model.items()} for key in inner]
    return [
        {**as_object(cell, "a prediction"), "model": model} | ({"question_id": key} if isinstance(key, str) else {})
        for model, part in parts.items()
        for key, cell in part.items()
    ]


def _columns(sources: list[Source]) -> list[str]:
    columns: dict[str, Any] = {}
    for source in sources:
        for record in source.records:
            columns.update(record.fields)
    return list(columns)


def _by_row(
    sources: list[Source], column: str, name: str, bank: BankIndex, warn: Callable[[str], None]
) -> dict[str, Recording]:
    rows = defaultdict(list)
    for source in sources:
        for record in predictions.without_total(source):
            model = record.fields.get(column)
            if not record.fault and (model is None or isinstance(model, dict | list) or not str(model).strip()):
                raise InvalidInputError(f"{source.name}, row {record.row}: it names no model", reason="BAD_FILE")
            rows[printable(str(model))].append((record, source))
    check_models(len(rows), name)
    notes: list[str] = []
    models = {}
    for model, own in rows.items():
        entries = [predictions.table_entry(record, source) for record, source in own]
        models[model] = predictions.as_recording(entries, f'{name}, model "{model}"', bank, notes.append)
    if notes:
        warn(notes[0] + (f" So do some of {counted(len(notes) - 1, 'more model')}." if notes[1:] else ""))
    return models


def _by_column(
    sources: list[Source], columns: list[str], name: str, bank: BankIndex, warn: Callable[[str], None]
) -> dict[str, Recording]:
    if not predictions.is_header(columns):
        cause = f"it needs a question_id column and a column for each model, and {listed(columns)}"
        raise NoBankError(name, printable(cause))
    rows = [(record, source) for source in sources for record in predictions.without_total(source)]
    cells = [record.fields for record, _ in rows]
    unnamed = {column for source in sources for column in source.shape.unnamed}
    others = {column: None for column in columns if column in unnamed or _is_about_a_question(column)}
    if _are_options(options := names.option_columns(columns), cells):
        others |= dict.fromkeys(options)
    models = [column for column in columns if column not in others]
    check_models(len(models), name)
    if not models:
        raise NoBankError(name, printable(f"no column holds a model's answers ({listed(columns)})"))
    entries = [
        predictions.table_entry(Record(row, {key: fields[key] for key in others if key in fields}, fault), source)
        for (row, fields, fault), source in rows
    ]
    found = predictions.find_questions(entries, bank)
    ids = [each.question_id for each in found]
    claims = read_claims(entries, found, scored=False)
    is_reordered, has_repeats = any(each.reordered for each in found), len(set(ids)) < len(ids)
    recordings, dropped = {}, 0
    for model in models:
        recording = Recording(ids, _column(model, cells, entries), claims)
        if is_reordered:
            recording.answers = list(recording.answers)
            dropped += predictions.follow_option_order(recording.answers, entries, found, bank)
        recordings[printable(model)] = _merged(recording, entries) if has_repeats else recording
    fit.refuse_scores(name, recordings.values(), bank.by_id)
    if len(wordy := _name_no_options(recordings, bank)) < len(recordings):
        others |= dict.fromkeys(wordy)
        recordings = {model: each for model, each in recordings.items() if model not in wordy}
    used = next((column for id_name in IDS for column in others if field_name(column) == id_name), None)
    if unused := [
        f'"{column}"' if column not in unnamed else "one with no name" for column in others if column != used
    ]:
        warn(printable(f"{name}: these columns are not taken for models: {some(unused, 12)}."))
    if dropped:
        warn(f"{name}: {counted(dropped, 'answer')} for options in another order than the bank's count as no answer.")
    return recordings


def _column(model: str, cells: list[dict[str, Any]], entries: Sequence[Entry]) -> list[Answer]:
    values = [fields.get(model) for fields in cells]
    if bool in set(map(type, values)):  # Scores, or the options of a true-or-false bank. The bank tells which.
        values = [str(value) if isinstance(value, bool) else value for value in values]
    answers = read_answers(values, lambda at: f'{entries[at].place}, column "{model}"')
    if marked := numerals(answers):
        answers = [marked.get(answer, answer) for answer in answers]
    return answers


def _merged(recording: Recording, entries: Sequence[Entry]) -> Recording:
    """With one answer for each id. Where tables with different models were joined, an empty cell is no conflict."""
    answered = {name for name, answer in zip(recording.ids, recording.answers, strict=True) if answer.kind}
    kept = [at for at, name in enumerate(recording.ids) if recording.answers[at].kind or name not in answered]
    return predictions.without_repeats(recording.only(kept), [entries[at] for at in kept])


def _name_no_options(recordings: dict[str, Recording], bank: BankIndex) -> list[str]:
    """The columns of free text, such as a category under a name of its own."""
    texts = {model: each for model, each in recordings.items() if not any(map(is_position, set(each.answers)))}
    keys = keys_of(bank.by_id.values()) if texts else {}
    return [model for model, each in texts.items() if Tally(each, keys).unreadable_share > _NO_ANSWERS]


def _is_about_a_question(column: str) -> bool:
    return bool(
        field_name(column) in ID_PARTS or names.plain(column) in _ABOUT_A_QUESTION or _UNNAMED.fullmatch(column)
    )


def _are_options(columns: list[str], cells: list[dict[str, Any]]) -> bool:
    """Models may be named A, B and C too. Those often agree, and a question's options never do."""
    rows = [
        [str(fields[column]) for column in columns if fields.get(column) not in (None, "")] for fields in cells[:200]
    ]
    differing = sum(len(set(row)) == len(row) and any(len(cell) > 1 for cell in row) for row in rows)
    return differing > 0.8 * len(rows)
