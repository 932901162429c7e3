"""Whether a mirror is a fair test of habit, and the order to show its options in."""

from collections.abc import Sequence

from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import LETTERS, comparable, grading_error, key_index, key_text
from hardbank.v1.question_pb2 import Mirror, Question

SAME_ANSWER = "its right answer is the same as the original's"


def keeps_the_answer(question: Question, mirror: Question | Mirror) -> bool:
    """Whether both can be graded and have the same right answer, so that the mirror tests nothing."""
    gradable = not (grading_error(question) or grading_error(mirror))
    return gradable and comparable(key_text(mirror)) == comparable(key_text(question))


def defect(question: Question, mirror: Mirror) -> str | None:
    """Why the mirror is not valid whatever a solver picks, or None."""
    if error := grading_error(mirror):
        return error
    if comparable(mirror.question) in ("", comparable(question.question)):
        return "it asks nothing new"
    return SAME_ANSWER if keeps_the_answer(question, mirror) else None


def objection(question: Question, mirror: Mirror, pick: str) -> str | None:
    """Why the mirror is not valid for this question and first pick, or None when it is."""
    if found := defect(question, mirror):
        return found
    if comparable(pick) not in map(comparable, mirror.options):
        return "the solver's first pick is not among its options"
    shown = [comparable(mirror.options[index]) for index in _order(question.options, mirror.options)]
    if shown.index(comparable(pick)) != list(map(comparable, question.options)).index(comparable(pick)):
        return "it has too few options for the solver's first pick to keep its place"
    if not in_order(question, mirror) and refer_to_each_other(mirror.options):
        return "its options refer to one another, so they cannot be put in the original's order"
    return None


def in_order(question: Question, mirror: Mirror) -> bool:
    return _order(question.options, mirror.options) == list(range(len(mirror.options)))


def aligned(question: Question, mirror: Mirror) -> Mirror:
    """The mirror in the original's order. After a reshuffle, always saying A would look like a flip."""
    order = _order(question.options, mirror.options)
    answer = LETTERS[order.index(key_index(mirror) or 0)]
    return Mirror(question=mirror.question, options=[mirror.options[index] for index in order], answer=answer)


def _order(original: Sequence[str], options: Sequence[str]) -> list[int]:
    """For each place, the index of the option to show there. Shared options keep their places; others fill gaps."""
    unplaced = dict(enumerate(map(comparable, options)))
    places: list[int | None] = []
    for text in map(comparable, original):
        index = next((index for index, option in unplaced.items() if option == text), None)
        places.append(index)
        if index is not None:
            del unplaced[index]
    spare = iter(unplaced)
    filled = [next(spare, None) if index is None else index for index in places]
    return [index for index in (*filled, *spare) if index is not None]
