"""Reads a bank from any file that docs/files.md describes: its container, what its fields mean, then each question."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from hardbank.clients.formats.banks import evidence
from hardbank.clients.formats.banks.fields import find_layout
from hardbank.clients.formats.banks.image_paths import ImagePaths
from hardbank.clients.formats.banks.images import ImageReader
from hardbank.clients.formats.banks.layout import FILE_FIELD, LAYOUTS, Layout, meanings
from hardbank.clients.formats.banks.question_parser import parse_questions
from hardbank.clients.formats.banks.questions import Builder
from hardbank.clients.formats.banks.sources import header_test, read_sources
from hardbank.clients.formats.containers import embedded_images, reader
from hardbank.clients.formats.containers.counts import check_files
from hardbank.clients.formats.containers.image_spool import ImageSpool
from hardbank.clients.formats.containers.records import AMBIGUOUS_KEY, NoBankError, Source, check_rows
from hardbank.clients.formats.containers.tables import restore_defused
from hardbank.clients.formats.containers.values import BadValueError, printable
from hardbank.clients.formats.containers.windows import Window
from hardbank.shared import wording
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.bank_checks import Problem, give_ids
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.names import counted
from hardbank.shared.text_files import Decoder, within_memory
from hardbank.v1.question_pb2 import Evidence, Question
from hardbank.v1.verdict_store_pb2 import UploadBankRequest

_SHOWN = 5
_MAX_LAYOUT_BYTES = 256 * 1024

Report = Callable[[str], None]
_Spans = dict[str, list[Evidence]]
_Opened = tuple[list[tuple[Source, Layout]], dict[str, InvalidInputError], dict[str, _Spans]]


@dataclass
class Reading:
    """The questions that were read from a bank, and the problems that were found."""

    path: Path
    questions: list[Question] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # Of each question.
    layouts: list[Layout] = field(default_factory=list)
    meanings: dict[str, dict[str, str]] = field(default_factory=dict)  # By file.
    problems: list[Problem] = field(default_factory=list)
    id_bases: dict[int, Question] = field(default_factory=dict)  # By position, as `give_ids` takes them.
    images: ImageSpool = field(default_factory=ImageSpool)

    @property
    def layout_json(self) -> str:
        """Empty when it is too large to store. An export then needs the original beside it."""
        written = json.dumps(LAYOUTS.dump_python(self.layouts, exclude_defaults=True))
        return written if len(written) <= _MAX_LAYOUT_BYTES else ""

    def explanation(self) -> Iterator[str]:
        """What each field was taken to mean, once for the files that are alike."""
        alike = defaultdict(list)
        for (name, said), layout in zip(self.meanings.items(), self.layouts, strict=True):
            alike[layout.known_as, tuple(said.items())].append(name)
        for (known_as, pairs), names in alike.items():
            others = f" and {counted(len(names) - 1, 'more file')}" if len(names) > 1 else ""
            yield f"Reading {names[0]}{others}{f', laid out like {known_as}' if known_as else ''}:"
            yield from (f"  {meaning + ':':<17}{source}" for meaning, source in pairs)

    def accept(self, explain: Report | None = None, warn: Report | None = None) -> tuple[list[Question], str]:
        """The questions and their layout, as opaque JSON to store with the bank. Raises if there was any error.

        `explain` gets what each field was taken to mean. Warnings go to `warn`.
        """
        if explain:
            for line in self.explanation():
                explain(line)
        if errors := [problem for problem in self.problems if problem.severity == "error"]:
            lines = [str(problem) for problem in errors[:_SHOWN]]
            if len(errors) > _SHOWN:
                lines.append(f"{_the_check()} lists all {len(errors):,}.")
            reason = errors[0].kind.upper() if errors[0].kind in ("repeated_id", AMBIGUOUS_KEY) else "BAD_FILE"
            raise InvalidInputError(printable("\n".join(lines)), reason=reason)
        if warn:
            for line in _warnings(self):
                warn(line)
        return self.questions, self.layout_json


def read_bank(
    path: Path,
    mapping: BankMapping | None = None,
    explain: Report | None = None,
    warn: Report | None = None,
    *,
    encoding: str | None = None,
) -> list[Question]:
    """The questions of a file, folder or zip, each with an id and a row. Raises only InvalidInputError."""
    return validate_bank(path, mapping, encoding).accept(explain, warn)[0]


def _warnings(reading: Reading) -> Iterator[str]:
    """The first of each kind stands for the others, except that every guessed encoding is named."""
    kinds = defaultdict(list)
    for problem in reading.problems:
        kinds[problem.kind, problem.file if problem.kind == "encoding" else ""].append(problem)
    for first, *others in kinds.values():
        yield (f"{first} (and {len(others):,} more like it, which {_the_check()} lists)." if others else f"{first}.")


def validate_bank(
    path: Path,
    mapping: BankMapping | None = None,
    encoding: str | None = None,
    window: Window | None = None,
    materials: Path | None = None,
) -> Reading:
    """Reads all that can be read, and lists the bad rows and files. Raises only when nothing can be read.

    Images that the bank names by their paths are looked for beside it, and in `materials`.
    """
    mapping, decoder, spool = mapping or BankMapping(), Decoder(encoding), ImageSpool()
    with within_memory(path), ExitStack() as listings:
        with reader.files(path, decoder) as files:
            opened = _open(path, files, mapping, window, spool)
        return _read(path, opened, mapping, decoder, ImagePaths(path, materials, spool, listings))


def validate_source(
    source: Source, mapping: BankMapping, encoding: str | None, spool: ImageSpool, materials: Path | None
) -> Reading:
    """The same for records that come from no file."""
    opened: _Opened = ([(source, find_layout(source, mapping))], {}, {})
    with ExitStack() as listings:
        return _read(
            Path(source.name), opened, mapping, Decoder(encoding), ImagePaths(None, materials, spool, listings)
        )


def _read(path: Path, opened: _Opened, mapping: BankMapping, decoder: Decoder, paths: ImagePaths) -> Reading:
    reading, (found, skipped, spans) = Reading(path, images=paths.spool), opened
    paths.bank_files = [layout.shape.path for _, layout in found]
    for source, layout in found:
        if len(found) > 1:
            _add_file_field(source, layout, mapping)
        try:
            _read_source(source, layout, mapping, reading, paths)
        except InvalidInputError as error:
            skipped[source.name] = error
    if not reading.layouts:
        errors = sorted(skipped.values(), key=lambda error: isinstance(error, NoBankError))
        raise errors[0] if errors else NoBankError(str(path), "the bank holds no questions")
    reading.problems += [_about_file(name, error) for name, error in skipped.items()]
    _tell_files_apart(reading)
    _drop_ids_of_bad_rows(reading.questions)
    reading.problems += give_ids(reading.questions, reading.files, reading.id_bases)
    if mapping.evidence:
        with reader.files(mapping.evidence, decoder) as files:
            spans = {member.name: evidence.read_evidence(member) for member in files}
    for name, by_id in spans.items():
        _add_evidence(reading, name, by_id)
    reading.problems += [Problem("warning", "encoding", notice, name) for name, notice in decoder.notices()]
    order = {name: at for at, name in enumerate(reading.meanings)}
    reading.problems.sort(key=lambda problem: (order.get(problem.file, -1), problem.row))
    return reading


def _open(
    path: Path, files: list[reader.File], mapping: BankMapping, window: Window | None, spool: ImageSpool
) -> _Opened:
    """The sources that hold questions, the files that do not, and the side files of evidence among them."""
    found, skipped, spans, rows = [], {}, {}, 0
    if window is None:
        check_files(files, header_test(mapping), str(path))
    for member in files:
        try:
            # A window would hold few rows with images, and those may refer to later ones.
            slim = embedded_images.without_images(member, spool)
            part = slim or (window.of(member) if window else member)
            if window:
                check_files([part], header_test(mapping), str(path))
            slim = slim or embedded_images.with_late_images(part, spool)
            sources = read_sources(slim, mapping)
            found += [(source, find_layout(source, mapping)) for source in sources]
            rows += sum(len(source.records) for source in sources)
        except InvalidInputError as error:
            if isinstance(error, NoBankError) and member.name != str(path) and evidence.is_grounding(member):
                spans[member.name] = evidence.read_evidence(member)
            else:
                skipped[member.name] = error
        check_rows(rows, str(path))
    return found, skipped, spans


def _about_file(name: str, error: InvalidInputError) -> Problem:
    cause = str(error).removeprefix(name).lstrip(":, ")
    if isinstance(error, NoBankError):
        return Problem("warning", "skipped_file", f"it was not read: {cause}", name)
    return Problem("error", "unreadable_file", cause, name)


def _add_file_field(source: Source, layout: Layout, mapping: BankMapping) -> None:
    """MMLU and MVBench keep each task in a file of its own."""
    if not layout.is_ours:
        layout.columns.append(FILE_FIELD)
        if "task_type" not in mapping.fields:
            layout.fields.setdefault("task_type", FILE_FIELD)
        for record in source.records:
            record.fields[FILE_FIELD] = layout.shape.name


def _read_source(source: Source, layout: Layout, mapping: BankMapping, reading: Reading, paths: ImagePaths) -> None:
    is_csv = layout.shape.container == "csv"
    if is_csv and (count := restore_defused(source.records, is_ours=layout.is_ours)) and not layout.is_ours:
        source.warn("apostrophe", f"the apostrophe that guards against formulas was taken off {counted(count, 'cell')}")
    parsed = parse_questions(source, layout, mapping.key_format)
    if not parsed:
        raise NoBankError(source.name, "the bank holds no questions")
    images = ImageReader(source, layout, parsed, Builder(layout).carried, mapping.fields.get("images"), paths)
    builder = Builder(layout)
    _note_columns(source, layout, builder.carried)
    packed = UploadBankRequest().questions  # Messages in one parent share its memory, and take a third as much.
    first = len(reading.questions)
    for entry in parsed:
        try:
            question = builder.question(entry)
            basis = builder.id_basis(question, entry.record.fields)
            basis = images.add_to(question, entry.record.fields, basis)
        except BadValueError as error:
            row, basis = entry.record.row, None
            question = builder.unreadable(source.first_cells.get(row, entry.record.fields), row, str(error))
        if basis:
            reading.id_bases[len(reading.questions)] = basis
        packed.append(question)
        reading.questions.append(packed[-1])
        reading.files.append(source.name)
    untimed = [each for each in reading.questions[first:] if each.video_id and not each.HasField("clip")]
    for question in untimed if layout.times else ():
        source.warn("no_time", "it has no time, though others do, so all of its video is shown", question.row)
    # A few bad rows are invalid questions. Where most are bad, the file was misread, and the others cannot be trusted.
    if 2 * len(bad := [each for each in reading.questions[first:] if each.unreadable]) > len(parsed):
        reading.problems += [Problem("error", "bad_row", each.unreadable, source.name, each.row) for each in bad]
    source.records.clear()
    reading.problems += source.problems
    reading.layouts.append(layout)
    reading.meanings[source.name] = meanings(layout)


def _note_columns(source: Source, layout: Layout, carried: list[str]) -> None:
    """Records what an export needs to know of the columns."""
    rows = [record.fields for record in source.records if record.fields]
    numeric = [layout.fields.get("question_id"), layout.fields.get("video_id"), *(key.column for key in layout.keys)]
    layout.integers = [name for name in numeric if name and all(type(row.get(name)) is int for row in rows[:1000])]
    if video := layout.fields.get("video_id"):
        shared = {name for step in layout.shape.steps for name in step.shared.values()}
        layout.by_video = [name for name in carried if name in shared or _follows(rows[:5000], name, video)]


def _follows(rows: list[dict[str, object]], column: str, video: str) -> bool:
    """Whether enough rows show that a video always has the same value."""
    first: dict[str, object] = {}
    same = all(first.setdefault(str(row.get(video)), row.get(column)) == row.get(column) for row in rows)
    return same and len(rows) - len(first) >= 10


def _tell_files_apart(reading: Reading) -> None:
    """Where each file numbers its questions afresh, its name goes before them."""
    if len(reading.layouts) == 1:
        return
    pairs = {(each.question_id, file) for each, file in zip(reading.questions, reading.files, strict=True)}
    uses = Counter(question_id for question_id, _ in pairs if question_id)
    shared = [question_id for question_id, count in uses.items() if count > 1]
    smallest = min(Counter(reading.files).values(), default=0)
    if len(shared) <= smallest / 2 or not all(re.fullmatch(r"[Qq]?[0-9]+", name) for name in shared):
        return
    layouts = dict(zip(reading.meanings, reading.layouts, strict=True))
    for name, layout in layouts.items():
        if "question_id" in layout.fields and not layout.id_prefix:
            layout.id_prefix = FILE_FIELD
            reading.meanings[name] = meanings(layout)
    for question, file in zip(reading.questions, reading.files, strict=True):
        if question.question_id and layouts[file].id_prefix == FILE_FIELD:
            question.question_id = f"{layouts[file].shape.name}_{question.question_id}"


def _drop_ids_of_bad_rows(questions: list[Question]) -> None:
    """What was taken for a bad row's id may be anything, so where another row has it too, it gets a derived one."""
    if bad := [each for each in questions if each.unreadable]:
        uses = Counter(each.question_id for each in questions)
        for question in bad:
            if uses[question.question_id] > 1:
                question.question_id = ""


def _add_evidence(reading: Reading, name: str, spans: _Spans) -> None:
    matched = [question for question in reading.questions if question.question_id in spans]
    if not matched:
        ids = [next(iter(spans), "none"), *(question.question_id for question in reading.questions[:1])]
        cause = f"none of its ids is in the bank (compare {' with '.join(ids)})"
        reading.problems.append(Problem("error", "evidence", cause, name))
        return
    for question in matched:
        question.evidence.extend([span for span in spans[question.question_id] if span not in question.evidence])
    if missing := len(reading.questions) - len(matched):
        reading.problems.append(
            Problem("warning", "evidence", f"it has no span for {counted(missing, 'question')}", name)
        )
    for said in reading.meanings.values():
        said["evidence"] = f"{name}, for {counted(len(matched), 'question')}"


def _the_check() -> str:
    return wording.either("`hardbank bank check`", "“Check the bank”")
