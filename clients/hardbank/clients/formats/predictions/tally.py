"""Counts how one model's recorded answers fall on a bank's options and keys."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from hardbank.clients.formats.predictions.recording import Answer, Recording
from hardbank.shared.domain.questions import LETTERS, key_index
from hardbank.shared.domain.recordings import replay
from hardbank.v1.question_pb2 import Question

_SAMPLE = 300  # Of the replies that must be read against their options, which takes about a millisecond each.
_ENOUGH_FOR_CHANCE = 100
_NONE_MARKS = ("X", "Z")  # Harnesses write these where they could extract no letter.


class Key(NamedTuple):
    """What the count needs of a question."""

    right: int  # -1 where the key names no option.
    size: int
    has_numbers: bool  # Whether digits might be an option's text.
    question: Question


def keys_of(bank: Iterable[Question]) -> dict[str, Key]:
    keys = {}
    for question in bank:
        right, options = key_index(question), question.options[:]
        has_numbers = any(option.strip().isdecimal() for option in options)
        keys[question.question_id] = Key(-1 if right is None else right, len(options), has_numbers, question)
    return keys


class Tally:
    """Letters and indices are all counted. Of many other replies, an even sample is read."""

    def __init__(self, recording: Recording, keys: Mapping[str, Key]) -> None:
        self._recording, self._keys = recording, keys
        self.ids, self.is_exact = recording.ids, recording.is_exact
        self.distinct = set(recording.answers)
        self.matched = self.filled = self.one_past_the_end = 0
        self.picks: Counter[tuple[int, int]] = Counter()  # By key and pick.
        self.numbers: Counter[tuple[int, int]] = Counter()  # By key and number, for the answers that are numbers.
        self.beyond: list[str] = []
        self.unreadable: list[str] = []
        replies = self._count_positions()
        self.usable = self.picks.total()
        sample = replies[:: math.ceil(len(replies) / _SAMPLE) or 1]
        self.is_sampled = len(sample) < len(replies)
        for key, answer in sample:
            if (pick := replay(answer.message(), key.question.options).choice) is None:
                self.unreadable.append(str(answer.said))
            else:
                self.picks[key.right, pick] += 1
        lost = round(len(replies) * len(self.unreadable) / max(1, len(sample)))
        self.usable += len(replies) - lost
        self.unreadable_share = lost / max(1, self.filled)

    @property
    def accuracy(self) -> float:
        return sum(times for (key, pick), times in self.picks.items() if key == pick) / max(1, self.picks.total())

    @property
    def is_at_chance(self) -> bool:
        """Whether there are enough picks to tell, and they show nothing of the keys."""
        return self.picks.total() >= _ENOUGH_FOR_CHANCE and abs(self.lead_over_chance(self.picks)) < 3

    @property
    def gain_from_one(self) -> float:
        """By about how many standard errors its numbers fit the keys better if they count from 1."""
        gain = sum(times * ((number - 1 == key) - (number == key)) for (key, number), times in self.numbers.items())
        return gain / math.sqrt(max(1, self.numbers.total()))

    @staticmethod
    def lead_over_chance(pairs: Counter[tuple[int, int]]) -> float:
        """By how many standard errors the two sides are the same more often than if they were independent."""
        left: Counter[int] = Counter()
        right: Counter[int] = Counter()
        for (one, other), times in pairs.items():
            left[one] += times
            right[other] += times
        if len(left) < 2:
            return math.inf if pairs else 0.0  # Where every key is the same, any pick is independent of it.
        total = pairs.total()
        chance = sum(times * right[side] for side, times in left.items()) / total**2
        same = sum(times for (one, other), times in pairs.items() if one == other)
        return (same - total * chance) / math.sqrt(max(1, total * chance * (1 - chance)))

    def count(self, answer: Answer) -> int:
        return self._recording.answers.count(answer)

    def by_question(self) -> dict[str, int]:
        """The picks that are letters or indices."""
        found = zip(self.ids, map(_position, self._recording.answers), strict=True)
        return {name: position for name, position in found if position is not None and name in self._keys}

    def _count_positions(self) -> list[tuple[Key, Answer]]:
        """Counts the letters and indices, and gives the other replies."""
        positions = {answer: _position(answer) if len(str(answer.said)) < 12 else None for answer in self.distinct}
        plain, replies = [], []
        for key, answer in zip(map(self._keys.get, self.ids), self._recording.answers, strict=True):
            if key is None:
                continue
            self.matched += 1
            if not answer.kind:
                continue
            position = positions[answer]
            if (
                position is None
                or (key.has_numbers and answer.kind == "numeral")
                or (position >= key.size and answer.kind == "text" and answer.said in key.question.options)
            ):
                replies.append((key, answer))
            elif position >= 0:
                plain.append((key.right, key.size, position, answer))
        self.filled = len(plain) + len(replies)
        for (right, size, position, answer), times in Counter(plain).items():
            if answer.kind != "text":
                self.numbers[right, position] += times
                self.one_past_the_end += times * (position == size)
            if position < size:
                self.picks[right, position] += times
            elif answer.said not in _NONE_MARKS:
                self.beyond += [str(answer.said)] * times
            else:
                self.filled -= times
        return replies


def is_position(answer: Answer) -> bool:
    return _position(answer) is not None


@lru_cache(1024)
def _position(answer: Answer) -> int | None:
    """The option that a bare letter or number names, whatever the question."""
    if answer.kind == "text":
        letter = answer.said.strip().strip("().").upper()
        return LETTERS.index(letter) if len(letter) == 1 and letter in LETTERS else None
    return int(answer.said) if answer.kind and len(str(answer.said)) < 12 else None
