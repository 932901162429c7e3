"""A question's identity: what a solver is shown of it, its id and hashes, and what counts as an edit to it."""

import json
import string
import unicodedata
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

from hardbank.shared import limits
from hardbank.shared.domain import images
from hardbank.shared.domain.questions import storage_error
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.v1.question_pb2 import Image, Question
from hardbank.v1.verdict_pb2 import Entry

# The fields that a solver is shown. AnswerRequest has each under the same name. A change to one gives the question
# other hashes, so that no verdict, attempt or period's answer carries over to it.
SHOWN = ("question", "options", "video_id", "clip", "passage", "images")
# Stored hashes hold these by position. A later field is hashed by name and only where it is set, so they stay valid.
_HASHED_BY_POSITION = frozenset({"question", "options", "video_id", "clip"})
_HEX_TO_LETTERS = str.maketrans(string.digits, "ghjkmnpqrs")

# Ways to recognise an edited question whose derived id has changed with it. They are tried in order.
MARKS: dict[str, Callable[[Question], tuple[str, ...]]] = {
    "wording": lambda each: (each.video_id, each.question.strip(), *images.identities(each)),
    "options": lambda each: (each.video_id, *each.options, *images.identities(each)),
}


def shown(question: Question) -> dict[str, Any]:
    """The fields of SHOWN that are set. An image is its content alone: its file's name could give the key away."""
    fields = {field.name: value for field, value in question.ListFields() if field.name in SHOWN}
    if "images" in fields:
        fields["images"] = [Image(sha256=each) for each in images.identities(question)]
    return fields


def derived_id(question: Question, taken: Container[str], *more: object, reached: dict[str, str] | None = None) -> str:
    """An id from the wording, options, video and clip. It holds no digit, so it starts no sequence.

    Users' predictions rely on it, so neither a corrected key nor a later field of SHOWN changes it.
    A caller that adds each id to `taken` passes one `reached` throughout, so that a copy starts where the last stopped.
    """
    texts = [unicodedata.normalize("NFKC", text) for text in (question.question, *question.options)]
    first = digest(question.video_id, question.clip, texts[0], texts[1:], *more)
    hashed = reached.get(first, first) if reached else first
    while (derived := "q-" + hashed[:12].translate(_HEX_TO_LETTERS)) in taken:
        hashed = digest(hashed)
    if reached is not None and hashed != first:
        reached[first] = hashed
    return derived


def blind_id(question: Question) -> str:
    """The id that it has in the blind view, since ids often name the video."""
    return digest("blind", question.question_id)[:16]


def keyed_hash(question: Question, *more: object) -> str:
    """A hash of what is shown and the key. Two periods' answers to a question pair up when it is the same."""
    first = (question.question, question.options, question.answer, question.video_id, question.clip)
    return digest(*first, *more, *_later_fields(question))


def unordered_hash(question: Question) -> str:
    """A hash of what is shown and the key's text, which a question shares with its rotated copies."""
    question = images.canonical(question)
    key = question.options[string.ascii_uppercase.index(question.answer)]
    return digest(shown(question) | {"options": sorted(question.options)}, key)


def question_hash(entry: Entry) -> str:
    """What a verdict or a reviewer's decision holds for: also the material, the axis and the bank's own mirror."""
    return keyed_hash(entry.question, entry.material_id, entry.axis, entry.question.mirror)


def shared_material(entry: Entry) -> tuple[object, ...]:
    """The same for questions that are shown the same video or passage. Empty for one that has neither."""
    question = entry.question
    if not (entry.material_id or question.passage):
        return ()
    return entry.material_id, question.clip.start, question.clip.end, question.passage


def _later_fields(question: Question) -> list[object]:
    later = {name: value for name, value in shown(question).items() if name not in _HASHED_BY_POSITION}
    return [later] if later else []


def assign_ids(questions: Sequence[Question], source: str) -> None:
    """Gives each question an id and a row, and refuses a bank that cannot be stored.

    A question that merely cannot be graded is admitted: a campaign gives it the verdict `invalid`.
    """
    if not questions:
        raise InvalidInputError(f"{source}: the bank holds no questions", reason="EMPTY_BANK")
    if len(questions) > limits.MAX_QUESTIONS:
        raise InvalidInputError(f"{source}: a bank can hold {limits.MAX_QUESTIONS:,} questions", reason="TOO_LARGE")
    rows: dict[str, int] = {}
    reached: dict[str, str] = {}
    for position, question in enumerate(questions, 1):
        question.row = question.row or position
        if cause := storage_error(question):
            raise InvalidInputError(f"{source}, row {question.row}: {cause}", reason="BAD_QUESTION")
        question.question_id = question.question_id or derived_id(question, rows, reached=reached)
        if question.question_id in rows:
            raise InvalidInputError(
                f'{source}, row {question.row}: the id "{question.question_id}" is already used '
                f"in row {rows[question.question_id]}",
                reason="REPEATED_ID",
            )
        rows[question.question_id] = question.row


def content(question: Question) -> Iterator[str]:
    """All its fields as text, which is the same for two questions just when there is no edit between them."""
    for field, value in question.ListFields():
        if (name := field.name) == "options":
            yield from (name, *(option.strip() for option in value))
        elif name == "images":
            yield from (name, *images.identities(question))
        elif name == "extra_json":
            extra = sorted(json.loads(value).items())
            yield from (f"{name} {key!a} {text}" for key, each in extra if (text := as_text(each)))
        elif name != "row" and (text := as_text(value) if isinstance(value, str) else digest(value)):
            yield f"{name} {text}"


def as_text(value: Any) -> str:
    """A value as text to compare. What a spreadsheet does to it, such as turning 7 into "7", is no edit."""
    if value is None or value == []:
        return ""
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)
