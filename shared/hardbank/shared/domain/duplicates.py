"""Finds questions that ask the same of the same material, by their words.

It covers a whole bank with no model, and only warns, so it wants nearly the same words. The model writer judges
one draft at a time and can afford to lose a good one, so it also catches paraphrases, by embeddings, and mirrors.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from hardbank.shared.domain.axes import AxisTable, axis_words
from hardbank.shared.domain.images import identities
from hardbank.shared.domain.questions import comparable, key_index
from hardbank.v1.question_pb2 import Question

_SIMILARITY = 0.8  # The Jaccard index that the wordings must reach, and the options' words too.
_CANDIDATES = 20  # Earlier questions tried for each rare word. It keeps a bank of templates from taking quadratic time.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[-+*/^=<>]")
_DECISIVE = re.compile(r".*[0-9].*|[-+*/^=<>]|not|no|never|t|except|least|most|true|false|incorrect|不|没|非")
_FILLERS = frozenset({"a", "an", "the"})


class Duplicate(NamedTuple):
    later: int
    earlier: int
    is_exact: bool


class _Words(NamedTuple):
    wording: frozenset[str]
    options: frozenset[str]
    decisive: tuple[str, ...]  # Numbers, signs and negations, in their order.
    key: str


def near_duplicates(questions: Sequence[Question]) -> Iterator[Duplicate]:
    """Each question that repeats an earlier one. Another number, negation or axis word makes another question."""
    groups = defaultdict(list)
    for at, question in enumerate(questions):
        shown = tuple(identities(question))
        groups[question.video_id, question.clip.start, question.clip.end, question.passage, shown].append(at)
    axes = AxisTable()
    for group in groups.values():
        if len(group) > 1:
            yield from _within(questions, group, axes)


def _within(questions: Sequence[Question], group: list[int], axes: AxisTable) -> Iterator[Duplicate]:
    words = {at: _words(questions[at]) for at in group}
    uses = Counter(word for each in words.values() for word in each.wording | each.options)
    exact: dict[tuple[str, ...], int] = {}
    seen: dict[tuple[tuple[str, ...], str], list[int]] = defaultdict(list)
    for at, own in words.items():
        question = questions[at]
        texts = (question.question, *sorted(question.options))
        if (first := exact.setdefault(tuple(" ".join(text.split()) for text in texts), at)) != at:
            yield Duplicate(at, first, True)
            continue
        # Two sets that are this alike share one of their rarest words.
        ranked = sorted(own.wording | own.options, key=lambda word: (uses[word], word))
        rare = [(own.decisive, word) for word in ranked[: len(ranked) - ceil(_SIMILARITY * len(ranked)) + 1]]
        for candidate in sorted({other for key in rare for other in seen.get(key, [])[-_CANDIDATES:]}):
            if _are_alike(own, words[candidate]) and _poles(question, axes) == _poles(questions[candidate], axes):
                yield Duplicate(at, candidate, False)
                break
        for key in rare:
            if uses[key[1]] > 1:
                seen[key].append(at)


def _words(question: Question) -> _Words:
    wording = [sys.intern(word) for word in _WORD.findall(question.question.casefold())]
    options = map(sys.intern, _WORD.findall(" ".join(question.options).casefold()))
    index = key_index(question)
    key = "" if index is None else comparable(question.options[index])
    return _Words(
        frozenset(wording) - _FILLERS, frozenset(options) - _FILLERS, tuple(filter(_DECISIVE.fullmatch, wording)), key
    )


def _are_alike(one: _Words, other: _Words) -> bool:
    if one.wording != other.wording and one.key != other.key:
        return False  # The word that differs changed the answer, as "sum" for "product" does.
    pairs = ((one.wording, other.wording), (one.options, other.options))
    return all(len(ours & theirs) >= _SIMILARITY * len(ours | theirs) for ours, theirs in pairs)


def _poles(question: Question, axes: AxisTable) -> list[bool]:
    axis = axes.axis_of(Question(question=question.question))
    return [word.early for word in axis_words(question.question, axis)] if axis else []
