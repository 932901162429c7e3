"""How far a bank can be answered by rules that understand nothing. No model is called."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from hardbank.shared.domain.images import identities
from hardbank.shared.domain.questions import grading_error, key_index
from hardbank.shared.domain.statistics import rate, standard_error
from hardbank.v1.findings_pb2 import ShortcutAudit
from hardbank.v1.question_pb2 import Question

DESCRIPTIONS = {
    "key_position": "always the commonest position",
    "longest_option": "the longest option",
    "question_overlap": "the option with most of the question's words",
    "options_alone": "a guess learnt from the options alone",
    # Only pruning tries the rest.
    "shortest_option": "the shortest option",
    "least_overlap": "the option with fewest of the question's words",
    "central_option": "the option most like the others",
    "odd_option": "the option least like the others",
    "middle_number": "the middle one of the numbers",
    "telling_words": "the option with the words that most often mark a key",
    "option_spelling": "a guess learnt from the options' runs of letters",
    "word_pairs": "a guess learnt from which words of a question and of its key go together",
    "option_form": "a guess learnt from the options' length, likeness and overlap",
    "all_signs": "the learnt guesses together",
}
LEAST_QUESTIONS = 20

_MOST_QUESTIONS = 10_000  # An even sample of a larger bank already gives an interval of one point.
_FOLDS = 5
_Z = 2.5  # One-sided, so that four rules together give a false alarm on about one fair bank in forty.
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
FILLERS = frozenset(
    re.findall(r"\w+", "a an the of to in on at is are was were do does did and or it his her s 的 了 是")
)


class _Item(NamedTuple):
    question: Question
    key: int
    words: list[frozenset[str]]  # Of each option.
    cluster: str


def audit_shortcuts(questions: Sequence[Question]) -> ShortcutAudit:
    sample = questions[:: math.ceil(len(questions) / _MOST_QUESTIONS) or 1]
    items = [
        _Item(each, key_index(each) or 0, list(map(_words, each.options)), _subject(each))
        for each in sample
        if not grading_error(each)
    ]
    if not items:
        return ShortcutAudit()
    chances = [1 / len(item.words) for item in items]
    clusters = [item.cluster for item in items]
    audit = ShortcutAudit(chance=sum(chances) / len(chances))
    for name, scores in {
        "key_position": _cross_validated(items, _learn_positions),
        "longest_option": [_credit(item, map(len, item.question.options)) for item in items],
        "question_overlap": [_credit(item, _overlaps(item)) for item in items],
        "options_alone": _cross_validated(items, _learn_words),
    }.items():
        beats = _beats_chance(scores, chances, clusters)
        audit.shortcuts.add(name=name, accuracy=rate(scores, clusters), beats_chance=beats)
    return audit


def shortcut_warnings(audit: ShortcutAudit, bank: str) -> list[str]:
    return [
        f"In {bank}, {DESCRIPTIONS[each.name]} scores {each.accuracy.value:.1%}, where chance is {audit.chance:.1%}."
        for each in audit.shortcuts
        if each.beats_chance
    ]


def fold_groups(questions: Sequence[Question]) -> list[str]:
    """What decides each question's fold. A video's questions share one, or one would be learnt from its neighbour."""
    videos = list(map(_subject, questions))
    return videos if len(set(videos)) >= 2 * _FOLDS else [each.question for each in questions]


def _subject(question: Question) -> str:
    return question.video_id or question.passage or " ".join(identities(question)) or question.question


def _beats_chance(scores: Sequence[float], chances: Sequence[float], clusters: Sequence[str]) -> bool:
    excess = [score - chance for score, chance in zip(scores, chances, strict=True)]
    if_guessing = math.sqrt(sum(chance * (1 - chance) for chance in chances)) / len(chances)
    return len(scores) >= LEAST_QUESTIONS and sum(excess) / len(excess) > _Z * max(
        if_guessing, standard_error(excess, clusters)
    )


def _credit(item: _Item, appeal: Iterable[float]) -> float:
    """The chance of being right when picking the most appealing option, and at random among equals."""
    values = list(appeal)
    return (values[item.key] == (best := max(values))) / values.count(best)


def words_of(text: str) -> list[str]:
    """Each Chinese character counts as a word."""
    return _WORD.findall(text.casefold())


def _words(text: str) -> frozenset[str]:
    return frozenset(words_of(text))


def _overlaps(item: _Item) -> list[int]:
    asked = _words(item.question.question) - FILLERS
    return [len(asked & option) for option in item.words]


_Guesser = Callable[[_Item], Iterable[float]]


def _cross_validated(items: Sequence[_Item], learn: Callable[[Sequence[_Item]], _Guesser]) -> list[float]:
    folds = [zlib.crc32(group.encode()) % _FOLDS for group in fold_groups([item.question for item in items])]
    guessers = [learn([item for item, its in zip(items, folds, strict=True) if its != fold]) for fold in range(_FOLDS)]
    return [_credit(item, guessers[fold](item)) for item, fold in zip(items, folds, strict=True)]


def _learn_positions(items: Sequence[_Item]) -> _Guesser:
    keyed = Counter((len(item.words), item.key) for item in items)
    return lambda item: [keyed[len(item.words), place] for place in range(len(item.words))]


def _learn_words(items: Sequence[_Item]) -> _Guesser:
    """Naive Bayes: each word counts by how much likelier it is in a key than in a distractor."""
    in_keys = Counter(chain.from_iterable(item.words[item.key] for item in items))
    in_any = Counter(chain.from_iterable(chain.from_iterable(item.words for item in items)))
    base = (len(items) + 1) / (sum(len(item.words) for item in items) + 2)
    # Smoothed towards the base rate, so that a rare word says little.
    weight = {word: math.log((in_keys[word] + 4 * base) / (count + 4) / base) for word, count in in_any.items()}
    return lambda item: [math.fsum(weight.get(word, 0) for word in option) for option in item.words]
