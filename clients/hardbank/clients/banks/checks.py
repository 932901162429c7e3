"""Checks a bank that was read from a file: what reading it found, the checks of its questions, and its videos."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hardbank.clients.formats.banks.reader import Reading
from hardbank.clients.formats.containers.records import AMBIGUOUS_KEY
from hardbank.clients.formats.materials.settings import DEFAULTS, MaterialSettings
from hardbank.shared.documents.findings import shortcuts_document
from hardbank.shared.domain.bank_checks import Problem, check_questions, missing_videos, only_warnings
from hardbank.shared.domain.shortcuts import audit_shortcuts
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.findings_pb2 import ShortcutAudit


class BankCheck(NamedTuple):
    reading: Reading
    problems: list[Problem]  # By file and row.
    shortcuts: ShortcutAudit

    def document(self) -> dict[str, Any]:
        problems = self.problems
        severities = Counter(problem.severity for problem in problems)
        return {
            "ok": only_warnings(problems),
            "questions": len(self.reading.questions),
            "errors": severities["error"],
            "invalid": len({(problem.file, problem.row) for problem in problems if problem.severity == "invalid"}),
            "warnings": severities["warning"],
            "kinds": dict(Counter(problem.kind for problem in problems).most_common()),
            "fields": self.reading.meanings,
            "problems": [{name: part or None for name, part in problem._asdict().items()} for problem in problems],
            "shortcuts": shortcuts_document(self.shortcuts),
        }


def check_bank(
    reading: Reading, materials: Path | None = None, encoding: str | None = None, settings: MaterialSettings = DEFAULTS
) -> BankCheck:
    # Where the keys' format is unclear none was read, and one error already says so.
    unclear = {problem.file for problem in reading.problems if problem.kind == AMBIGUOUS_KEY}
    refused = {(problem.file, problem.row) for problem in reading.problems if problem.kind == "bad_row"}
    found = (each for each in check_questions(reading.questions, reading.files) if (each.file, each.row) not in refused)
    read = [each for each in reading.problems if each.kind != "missing_image"]  # The checks find those again.
    problems = [*read, *(each for each in found if each.kind != "unlabelled" or each.file not in unclear)]
    if materials is not None:
        problems += _check_materials(reading, materials, encoding, settings)
    order = {name: at for at, name in enumerate(reading.meanings)}
    ids = {(file, each.row): each.question_id for each, file in zip(reading.questions, reading.files, strict=True)}
    problems = [each._replace(question_id=each.question_id or ids.get((each.file, each.row), "")) for each in problems]
    problems.sort(key=lambda problem: (order.get(problem.file, -1), problem.row))
    return BankCheck(reading, problems, audit_shortcuts(reading.questions))


def _check_materials(
    reading: Reading, materials: Path, encoding: str | None, settings: MaterialSettings
) -> Iterator[Problem]:
    from hardbank.clients.formats.materials.reader import read_materials

    asked = [question for question in reading.questions if question.video_id]
    found = {}
    warnings: list[str] = (
        []
        if asked or any(each.images for each in reading.questions)
        else ["it is not used, because no question has a video id"]
    )
    try:
        videos = read_materials(materials, asked, warnings.append, encoding, settings) if asked else ()
        found = {video.video_id: video.problem for video in videos}
    except InvalidInputError as error:
        yield Problem("error", "materials", str(error).removeprefix(f"{materials}: "), str(materials))
        if error.reason != "NO_MATERIALS":  # The videos after the faulty file were not looked at.
            return
    for text in warnings:
        yield Problem("warning", "materials", text.removeprefix(f"{materials}: "), str(materials))
    yield from missing_videos(reading.questions, reading.files, found, str(materials))
