"""The checks of a bank's questions, which `hardbank bank check` and the CheckBank RPC both run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from hardbank.shared import limits
from hardbank.shared.domain import images, mirrors
from hardbank.shared.domain.duplicates import near_duplicates
from hardbank.shared.domain.identity import derived_id
from hardbank.shared.domain.material_ids import listed_id
from hardbank.shared.domain.needs import Need, unmet_needs
from hardbank.shared.domain.questions import (
    comparable,
    grading_error,
    has_several_keys,
    key_index,
    key_text,
    repeated_options,
)
from hardbank.v1.question_pb2 import Question

# What banks write in place of a key that they do not publish.
WITHHELD = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "-1", "hidden", "withheld"})


class Problem(NamedTuple):
    """An `error` stops a run. An `invalid` question gets that verdict. A `warning` changes nothing."""

    severity: Literal["error", "invalid", "warning"]
    kind: str
    message: str
    file: str
    row: int = 0  # 0 for the file as a whole.
    question_id: str = ""

    def __str__(self) -> str:
        return f"{self.file}{f', row {self.row}' if self.row else ''}: {self.message}"


def only_warnings(problems: Iterable[Problem]) -> bool:
    return all(problem.severity == "warning" for problem in problems)


def give_ids(
    questions: Sequence[Question], files: Sequence[str], bases: Mapping[int, Question] | None = None
) -> list[Problem]:
    """Derives the ids that are missing, and finds those that are repeated. `files` has each question's file.

    `bases` has, by position, what to derive an id from where that is not the question itself.
    """
    taken = {question.question_id for question in questions}
    first: dict[str, int] = {}
    reached: dict[str, str] = {}
    problems = []
    # Questions that differ only in their images would get their ids by their order, and lose them when a row goes.
    plain = {
        at: derived_id((bases or {}).get(at, each), ())
        for at, each in enumerate(questions)
        if each.images and not each.question_id
    }
    uses = Counter(plain.values())
    for at, question in enumerate(questions):
        if not question.question_id:
            apart = images.identities(question) if uses[plain.get(at, "")] > 1 else []
            question.question_id = derived_id((bases or {}).get(at, question), taken, *apart, reached=reached)
            taken.add(question.question_id)
        if (earlier := first.setdefault(question.question_id, at)) != at:
            where = _place(questions[earlier], files[earlier], files[at])
            message = f'the id "{question.question_id}" is already used in {where}'
            problems.append(Problem("error", "repeated_id", message, files[at], question.row, question.question_id))
    return problems


def check_questions(questions: Sequence[Question], files: Sequence[str]) -> Iterator[Problem]:
    """Finds the questions that cannot be graded, repeat an option, have a bad mirror or repeat another question."""
    for question, file in zip(questions, files, strict=True):
        yield from _check_question(question, file)
    yield from _duplicates(questions, files)
    yield from _not_shown(questions, files)


def missing_videos(
    questions: Sequence[Question], files: Sequence[str], listed: Mapping[str, str], materials: str
) -> Iterator[Problem]:
    """Finds the questions whose video is not `listed` in the materials of that name, or is listed with a problem."""
    for question, file in zip(questions, files, strict=True):
        absent = f'{materials} has no video or timed text for "{question.video_id}"'
        if question.video_id and (cause := listed.get(listed_id(question, listed), absent)):
            yield Problem("invalid", "missing_video", cause, file, question.row, question.question_id)


def _check_question(question: Question, file: str) -> Iterator[Problem]:
    place = (file, question.row, question.question_id)
    kind = _kind_of_defect(question)
    if kind == "unlabelled":
        written = f' ("{question.answer}")' if question.answer else ""
        yield Problem("invalid", kind, f"it is unlabelled: its key is missing or withheld{written}", *place)
    elif kind:
        yield Problem("invalid", kind, str(grading_error(question)), *place)
    if kind != "repeated_key" and (repeated := [text for text in repeated_options(question.options[:100]) if text]):
        yield Problem("warning", "repeated_option", f'the option "{repeated[0]}" is repeated', *place)
    if cause := images.problem(question):
        yield Problem("invalid", "missing_image", cause, *place)
    if question.HasField("mirror") and (defect := mirrors.defect(question, question.mirror)):
        yield Problem("warning", "bad_mirror", f"its mirror cannot be used: {defect}", *place)


def _kind_of_defect(question: Question) -> str | None:
    if not grading_error(question):
        return None
    if question.unreadable:
        return "bad_row"
    if not 2 <= len(question.options) <= limits.MAX_OPTIONS:
        return "option_count"
    if question.answer.lower() in WITHHELD:
        return "unlabelled"
    if has_several_keys(question):
        return "several_keys"
    if key_index(question) is None:
        return "key_out_of_range"
    return "repeated_key" if all(map(comparable, question.options)) else "empty_option"


def _duplicates(questions: Sequence[Question], files: Sequence[str]) -> Iterator[Problem]:
    questions = list(map(images.canonical, questions))
    for later, earlier, is_exact in near_duplicates(questions):
        question, first, file = questions[later], questions[earlier], files[later]
        where = _place(first, files[earlier], file)
        message = f"it repeats {where}" if is_exact else f"it is nearly the same as {where}"
        if (
            not grading_error(question)
            and not grading_error(first)
            and comparable(key_text(question)) != comparable(key_text(first))
        ):
            message += ", with another key"
        kind = "duplicate" if is_exact else "near_duplicate"
        yield Problem("warning", kind, message, file, question.row, question.question_id)


def _not_shown(questions: Sequence[Question], files: Sequence[str]) -> Iterator[Problem]:
    """Each field that plainly gives what a model would not be shown, at its first row. Readers report images."""
    seen: set[Need] = set()
    for question, file in zip(questions, files, strict=True):
        for need in sorted(unmet_needs(question) - seen) if question.extra_json else ():
            if need.is_plain and need.field and need.kind != "image":
                seen.add(need)
                message = f'the {need.kind} under "{need.field}" is not used, so a run with a model will be refused'
                yield Problem("warning", "not_shown", message, file, question.row, question.question_id)


def _place(question: Question, file: str, seen_from: str) -> str:
    return f"row {question.row}" + ("" if file == seen_from else f" of {file}")
