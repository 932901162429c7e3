"""How far a bank can be answered by rules that understand nothing. No model is called."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, TypeVar

from hardbank.shared.domain.images import identities
from hardbank.shared.domain.questions import grading_error, key_index
from hardbank.shared.domain.statistics import rate, standard_error
from hardbank.shared.limits import MAX_OPTIONS
from hardbank.v1.findings_pb2 import ShortcutAudit
from hardbank.v1.question_pb2 import Question

K = TypeVar("K")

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
    wording: str
    options: list[str]
    key: int
    words: list[frozenset[str]]  # Of each option.
    fold: int


def audit_shortcuts(questions: Sequence[Question]) -> ShortcutAudit:
    sample = questions[:: math.ceil(len(questions) / _MOST_QUESTIONS) or 1]
    if not (sample := [each for each in sample if not grading_error(each)]):
        return ShortcutAudit()
    clusters = list(map(_subject, sample))
    items = list(map(_item, sample, _fold_groups(sample, clusters)))
    chances = [1 / len(item.words) for item in items]
    audit = ShortcutAudit(chance=sum(chances) / len(chances))
    for name, scores in {
        "key_position": _cross_validated(items, _learn_positions),
        "longest_option": [_credit(item, map(len, item.options)) for item in items],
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
    return _fold_groups(questions, list(map(_subject, questions)))


def _fold_groups(questions: Sequence[Question], subjects: list[str]) -> list[str]:
    return subjects if len(set(subjects)) >= 2 * _FOLDS else [each.question for each in questions]


def _item(question: Question, group: str) -> _Item:
    options, fold = question.options[:], zlib.crc32(group.encode()) % _FOLDS
    return _Item(question.question, options, key_index(question) or 0, list(map(_option_words, options)), fold)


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


@lru_cache(4096)  # Banks often repeat their options.
def _option_words(text: str) -> frozenset[str]:
    return frozenset(words_of(text))


def _overlaps(item: _Item) -> list[int]:
    asked = set(words_of(item.wording)) - FILLERS
    return [len(asked & option) for option in item.words]


_Folds = Sequence[Sequence[_Item]]
_Guesser = Callable[[_Item], Iterable[float]]


def _cross_validated(items: Sequence[_Item], learn: Callable[[_Folds], Iterable[_Guesser]]) -> list[float]:
    """`learn` gives a guesser for each fold, which knows only the other folds."""
    guessers = list(learn([[item for item in items if item.fold == fold] for fold in range(_FOLDS)]))
    return [_credit(item, guessers[item.fold](item)) for item in items]


def _learn_positions(folds: _Folds) -> Iterator[_Guesser]:
    def guesser(keyed: Counter[tuple[int, int]]) -> _Guesser:
        appeal = {size: [keyed[size, place] for place in range(size)] for size in range(MAX_OPTIONS + 1)}
        return lambda item: appeal[len(item.words)]

    counts = [Counter((len(item.words), item.key) for item in fold) for fold in folds]
    whole = _total(counts)
    return (guesser(whole - own) for own in counts)


def _learn_words(folds: _Folds) -> Iterator[_Guesser]:
    """Naive Bayes: each word counts by how much likelier it is in a key than in a distractor."""
    in_keys = [Counter(chain.from_iterable(item.words[item.key] for item in fold)) for fold in folds]
    in_any = [Counter(chain.from_iterable(chain.from_iterable(item.words for item in fold))) for fold in folds]
    options = [sum(len(item.words) for item in fold) for fold in folds]
    all_keys, all_any, questions = _total(in_keys), _total(in_any), sum(map(len, folds))

    def guesser(own: int) -> _Guesser:
        base = (questions - len(folds[own]) + 1) / (sum(options) - options[own] + 2)
        weight = dict.fromkeys(in_any[own], 0.0)
        for word, count in in_any[own].items():
            if elsewhere := all_any[word] - count:  # Smoothed towards the base rate, so that a rare word says little.
                weight[word] = math.log((all_keys[word] - in_keys[own][word] + 4 * base) / (elsewhere + 4) / base)
        return lambda item: [math.fsum(map(weight.__getitem__, option)) for option in item.words]

    return map(guesser, range(len(folds)))


def _total(counts: Iterable[Counter[K]]) -> Counter[K]:
    whole: Counter[K] = Counter()
    for each in counts:
        whole.update(each)
    return whole
