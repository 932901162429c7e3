"""Finds every problem of a bank at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from hardbank.clients.formats.banks.keys import WITHHELD
from hardbank.clients.formats.banks.reader import Reading
from hardbank.clients.formats.containers.records import AMBIGUOUS_KEY, Problem
from hardbank.shared import limits
from hardbank.shared.domain.duplicates import near_duplicates
from hardbank.shared.domain.questions import comparable, grading_error, key_index, key_text, repeated_options
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question

Check = Callable[[Reading], Iterator[Problem]]


def check_bank(reading: Reading, materials: Path | None = None) -> list[Problem]:
    """What reading it found and what the checks find, by file and row."""
    problems = [*reading.problems, *(problem for check in _CHECKS for problem in check(reading))]
    if materials is not None:
        problems += _missing_videos(reading, materials)
    order = {name: at for at, name in enumerate(reading.meanings)}
    ids = {(file, each.row): each.question_id for each, file in zip(reading.questions, reading.files, strict=True)}
    problems = [each._replace(question_id=each.question_id or ids.get((each.file, each.row), "")) for each in problems]
    return sorted(problems, key=lambda problem: (order.get(problem.file, -1), problem.row))


def _gradable(reading: Reading) -> Iterator[Problem]:
    unsettled = {problem.file for problem in reading.problems if problem.kind == AMBIGUOUS_KEY}
    for question, file in zip(reading.questions, reading.files, strict=True):
        place = (file, question.row, question.question_id)
        kind = _kind_of_defect(question)
        if kind == "unlabelled" and file not in unsettled:
            written = f' ("{question.answer}")' if question.answer else ""
            yield Problem("invalid", kind, f"it is unlabelled: its key is missing or withheld{written}", *place)
        elif kind and kind != "unlabelled":
            yield Problem("invalid", kind, str(grading_error(question)), *place)
        if kind != "repeated_key" and (repeated := [text for text in repeated_options(question.options[:100]) if text]):
            yield Problem("warning", "repeated_option", f'the option "{repeated[0]}" is repeated', *place)
        if question.HasField("mirror") and (cause := _mirror_defect(question)):
            yield Problem("warning", "bad_mirror", f"its mirror cannot be used: {cause}", *place)


def _kind_of_defect(question: Question) -> str | None:
    if not grading_error(question):
        return None
    if not 2 <= len(question.options) <= limits.MAX_OPTIONS:
        return "option_count"
    if question.answer.lower() in WITHHELD:
        return "unlabelled"
    if key_index(question) is None:
        return "key_out_of_range"
    return "repeated_key" if all(map(comparable, question.options)) else "empty_option"


def _mirror_defect(question: Question) -> str | None:
    if grading_error(question.mirror) or grading_error(question):
        return grading_error(question.mirror)
    is_same = comparable(key_text(question.mirror)) == comparable(key_text(question))
    return "it has the same right answer" if is_same else None


def _duplicates(reading: Reading) -> Iterator[Problem]:
    for later, earlier, is_exact in near_duplicates(reading.questions):
        question, first, file = reading.questions[later], reading.questions[earlier], reading.files[later]
        where = f"row {first.row}" + ("" if reading.files[earlier] == file else f" of {reading.files[earlier]}")
        message = f"it repeats {where}" if is_exact else f"it is nearly the same as {where}"
        if (
            not grading_error(question)
            and not grading_error(first)
            and comparable(key_text(question)) != comparable(key_text(first))
        ):
            message += ", with another key"
        kind = "duplicate" if is_exact else "near_duplicate"
        yield Problem("warning", kind, message, file, question.row, question.question_id)


def _missing_videos(reading: Reading, materials: Path) -> Iterator[Problem]:
    from hardbank.clients.formats.materials.reader import read_materials

    asked = defaultdict(list)
    for question, file in zip(reading.questions, reading.files, strict=True):
        asked[question.video_id].append((file, question.row, question.question_id))
    asked.pop("", None)
    warnings: list[str] = [] if asked else ["it is not used, because no question has a video id"]
    try:
        for video in read_materials(materials, list(asked), warnings.append) if asked else ():
            del asked[video.video_id]
    except InvalidInputError as error:
        yield Problem("error", "materials", str(error).removeprefix(f"{materials}: "), str(materials))
        if error.reason != "NO_MATERIALS":  # The videos after the faulty file were not looked at.
            return
    yield from (
        Problem("warning", "materials", text.removeprefix(f"{materials}: "), str(materials)) for text in warnings
    )
    for video_id, places in asked.items():
        for place in places:
            yield Problem(
                "invalid", "missing_video", f'{materials} has no video or timed text for "{video_id}"', *place
            )


_CHECKS: tuple[Check, ...] = (_gradable, _duplicates)
