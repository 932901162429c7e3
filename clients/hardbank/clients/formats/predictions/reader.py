"""Reads the answers that a solver gave earlier."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from hardbank.clients.formats.banks.names import option_columns
from hardbank.clients.formats.banks.questions import cell_id
from hardbank.clients.formats.containers import reader
from hardbank.clients.formats.containers.counts import check_files
from hardbank.clients.formats.containers.file_sets import Member, open_files
from hardbank.clients.formats.containers.reader import File
from hardbank.clients.formats.containers.records import NoBankError, Record, Source, check_rows, check_unpacked
from hardbank.clients.formats.containers.tables import is_total
from hardbank.clients.formats.containers.values import BadValueError, as_id, field_name, located, parse_json, printable
from hardbank.clients.formats.predictions import groups, logs
from hardbank.clients.formats.predictions.answers import numerals, read_answers
from hardbank.clients.formats.predictions.claims import read_claims
from hardbank.clients.formats.predictions.entries import ID_PARTS, IDS, PREDICTIONS, Entry, entry_of
from hardbank.clients.formats.predictions.logs import helm, inspect_ai
from hardbank.clients.formats.predictions.logs.folders import without_side_files
from hardbank.clients.formats.predictions.matching import BankIndex, Match, match
from hardbank.clients.formats.predictions.quotes import positions
from hardbank.clients.formats.predictions.recording import NO_ANSWER, Answer, Recording
from hardbank.shared import limits
from hardbank.shared.domain.recordings import replay
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted
from hardbank.shared.text_files import Decoder, within_memory
from hardbank.v1.question_pb2 import Question

_NAMES_A_PREDICTION = re.compile(r".*(?:pred|guess).*|.*_(?:response|reply|output|choice)")
_BESIDE_A_KEY = re.compile(rf"options|choices|candidates|a0|{_NAMES_A_PREDICTION.pattern}")
_DIGITS = re.compile(r"[0-9]+")


class KeysOnlyError(InvalidInputError):
    """The file holds a bank's keys, and no model's answers."""


def read_predictions(
    path: Path, bank: Sequence[Question] = (), warn: Callable[[str], None] = lambda _: None, encoding: str | None = None
) -> Recording:
    """One prediction for each question id, in the file's order. Raises only InvalidInputError.

    With `bank`, an entry whose id is not the bank's is matched by the question that it quotes.
    """
    decoder, index = Decoder(encoding), BankIndex(bank)
    with within_memory(path):
        entries = read_path(path, decoder, index)
        decoder.report(warn)
        return as_recording(entries, str(path), index, warn)


def read_path(path: Path, decoder: Decoder, bank: BankIndex) -> list[Entry]:
    """One model's entries, from a file, a folder or a zip."""
    if is_inspect_archive(path.name) and not path.is_dir():
        return inspect_ai.archive_entries(path, printable(str(path)))
    if not reader.is_set(path):
        check_files([file := reader.one_file(path, decoder)], is_header, file.name)
        return read_file(file, bank)
    with open_files(path) as members:
        chosen = [
            each for each in without_side_files(members) if reader.is_data(each.path) or is_inspect_archive(each.path)
        ]
        if not chosen:
            found = ", ".join(member.path for member in members[:5]) or "nothing"
            raise NoBankError(str(path), f"it holds no JSON, CSV, TSV, Parquet, xlsx or .eval file, only {found}")
        check_members(chosen, path)
        return read_members(chosen, str(path), decoder, bank)


def is_inspect_archive(name: str) -> bool:
    return name.lower().endswith(inspect_ai.SUFFIX)


def check_members(members: Collection[Member], path: Path) -> None:
    if len(members) > limits.MAX_BANK_FILES:
        raise InvalidInputError(f"{path}: it holds more than {limits.MAX_BANK_FILES:,} files", reason="TOO_LARGE")
    if not path.is_dir():
        check_unpacked(sum(member.size for member in members), str(path))


def read_members(members: Sequence[Member], name: str, decoder: Decoder, bank: BankIndex) -> list[Entry]:
    by_path = {PurePosixPath(member.path): member for member in members}
    counted_files = [File.of(each, decoder) for path, each in by_path.items() if path.name != helm.INSTANCES]
    check_files(counted_files, is_header, name)
    entries: list[Entry] = []
    for path, member in by_path.items():
        if is_inspect_archive(member.path):
            if not is_inspect_archive(member.on_disk.name):
                raise InvalidInputError(f"{member.name}: a zip in a zip is not read; unpack one", reason="BAD_FILE")
            entries += inspect_ai.archive_entries(member.on_disk, member.name)
        elif path.name == helm.DISPLAY and (beside := by_path.get(path.with_name(helm.INSTANCES))):
            check_files([File.of(beside, decoder)], is_header, beside.name)
            shown, instances = (parse_json(decoder.decode(it.read(), it.name), it.name) for it in (member, beside))
            entries += helm.entries(shown, member.name, instances)
        elif path.name != helm.INSTANCES or path.with_name(helm.DISPLAY) not in by_path:
            entries += read_file(File.of(member, decoder), bank)
        check_rows(len(entries), name)
    return entries


def read_file(file: File, bank: BankIndex) -> list[Entry]:
    found = list(islice(_entries(file, bank), limits.MAX_QUESTIONS + 1))
    check_rows(len(found), file.name)
    # As in a bank of several files, the file's name may be part of an id.
    outer = (file.path.removesuffix(".gz").rpartition(".")[0],)
    return [Entry(*entry[:-1], outer + entry.groups) for entry in found]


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
    claims = read_claims(entries, found, besides=sources)
    is_exact = all(entry.is_exact for entry, answer in zip(entries, answers, strict=True) if answer.kind)
    return without_repeats(Recording([each.question_id for each in found], answers, claims, is_exact=is_exact), entries)


def find_questions(entries: Sequence[Entry], bank: BankIndex) -> list[Match]:
    found = match([_question_id(entry) for entry in entries], entries, bank)
    for entry, (question_id, *_) in zip(entries, found, strict=True):
        if not 0 < len(question_id) <= limits.MAX_ID_LENGTH:
            with located(entry.place):
                too_long = f"its id is longer than {limits.MAX_ID_LENGTH} characters"
                raise BadValueError(too_long if question_id else "it has no question_id")
    return found


def follow_option_order(answers: list[Answer], entries: Sequence[Entry], found: list[Match], bank: BankIndex) -> int:
    """Mends the answers whose letter would name another option in the bank. Clears and counts those that it cannot."""
    dropped = 0
    for at, (entry, (question_id, _, quote)) in enumerate(zip(entries, found, strict=True)):
        kind, said = answers[at]
        if not quote or not kind:
            continue
        question = bank.by_id[question_id]
        if kind == "text" and said in question.options and not (len(said) == 1 and said.isalpha()):
            continue
        if entry.is_shown:
            pick = replay(answers[at].message(), quote.options).choice
            ours = None if pick is None else positions(quote, question)[pick]
            answers[at] = NO_ANSWER if ours is None else Answer("index", ours)
        else:
            answers[at] = NO_ANSWER
            dropped += 1
    return dropped


def without_repeats(recording: Recording, entries: Sequence[Entry]) -> Recording:
    if len(set(recording.ids)) == len(recording):
        return recording
    first: dict[str, int] = {}
    for at, (question_id, answer) in enumerate(zip(recording.ids, recording.answers, strict=True)):
        earlier = first.setdefault(question_id, at)
        if (answer.kind or recording.answers[earlier].kind) and recording.answers[earlier] != answer:
            with located(entries[at].place):
                file, _, where = entries[earlier].place.rpartition(", ")
                where = where if entries[at].place.startswith(f"{file}, ") else entries[earlier].place
                raise BadValueError(f'the id "{question_id}" already has another answer, in {where}')
    return recording.only(list(first.values()))


def is_header(names: Collection[str]) -> bool:
    fields = set(map(field_name, names))
    return len(fields - {""}) > 1 and not fields.isdisjoint((*IDS, "question"))


def _entries(member: File, bank: BankIndex) -> Iterator[Entry]:
    name = member.name
    try:
        found = reader.read_tables_or_text(member, is_header)
    except NoBankError as error:
        raise NoBankError(
            name, "it is neither JSON nor a table with a question_id column and a prediction column"
        ) from error
    if not isinstance(found, str):
        yield from (table_entry(record, source) for source in found for record in without_total(source))
        return
    if not found.strip():
        return
    with located(name):
        if lines := reader.json_lines(found, member):
            by_line = {number: parse_json(line, name, number) for number, line in lines}
            if logs.is_log(document := list(by_line.values())):
                yield from logs.entries(document, name)
            else:
                for at, line in by_line.items():
                    yield from groups.within(line, f"{name}, line {at}", bank.by_id)
        elif logs.is_log(document := parse_json(found, name)):
            yield from logs.entries(document, name)
        else:
            yield from groups.json_entries(document, name, bank.by_id)


def without_total(source: Source) -> list[Record]:
    has_total = source.shape.is_table and source.records and is_total(source.records[-1].fields)
    return source.records[:-1] if has_total else source.records


def table_entry(record: Record, source: Source) -> Entry:
    place = f"{source.name}, row {record.row}"
    fields = entry_of(record.fields, place).fields
    try:
        if record.fault:
            raise BadValueError(record.fault)
        if source.shape.is_table:
            fields |= {name: cell_id(fields[name], name) for name in fields.keys() & ID_PARTS}
    except BadValueError:
        with located(place):
            raise
    return Entry(place, fields, groups=(source.shape.sheet,) if source.shape.sheet else ())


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
