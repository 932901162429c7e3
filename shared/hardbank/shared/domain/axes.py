"""Flip axes: which one a question has, where its wording stands on it, and how to turn it round."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Axis, Question

BEFORE_AFTER = "before/after"
FIRST_LAST = "first/last"

SUB_PATTERNS = {
    "temporal_reasoning_failure": BEFORE_AFTER,
    "cross_segment_entity_tracking": FIRST_LAST,
    "premature_evidence_anchoring": "",
    "semantic_rigidity": "",
    "fine_grained_visual_action": "",
    "evidence_gap_confabulation": "",
}

# The earlier pole comes first. A word in several pairs swaps with its first partner.
_PAIRS = {
    BEFORE_AFTER: (("before", "after"), ("prior to", "after"), ("之前", "之后"), ("以前", "以后"), ("前", "后")),
    FIRST_LAST: (
        ("first", "last"),
        ("earliest", "latest"),
        ("第一次", "最后一次"),
        ("第一个", "最后一个"),
        ("第一件", "最后一件"),
        ("最先", "最后"),
        ("首先", "最后"),
        ("最早", "最晚"),
    ),
}

# Alone, these two mostly say where (前面, 背后) or join clauses (然后). They say when only at the end of a clause.
# After a verb's object they say when too: 开门后 is "after opening the door", where 门后 is "behind the door".
_NOT_A_PLACE = (
    r"(?:(?<![然最背身目眼面门落向往之以先前后在提稍随此从幕窗桌车])|(?<=[开关进出上下锁敲擦停洗][门窗桌车]))"
)
_CLAUSE_FOLLOWS = r"(?=[，,？?\s做干发他她它又会是先还都])"
_WORD_PATTERNS = {word: _NOT_A_PLACE + word + _CLAUSE_FOLLOWS for word in "前后"}

# Quotations and idioms, in which an axis word does not ask about order.
_NO_AXIS = re.compile(
    r'"[^"]*"|“[^”]{0,2000}+”|「[^」]{0,2000}+」'
    r"|(?<!\w)['‘](?:[^'‘’]|(?<=\w)['’](?=\w))*['’](?!\w)"
    r"|\b(?:look(?:s|ed|ing)?|named|chas(?:e|es|ed|ing)|run(?:s|ning)?|ran) after(?= (?:the|an?|his|her|their) \w+\W*$)"
    r"|\b(?:first|last)[ -](?:aid|name|person|class|floor|night|week|year)\b|\bat (?:first|last)\b"
    r"|(?<=how long )[^?]*?\blast\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class AxisWord:
    """One place where a text names a pole of an axis."""

    start: int
    end: int
    early: bool  # It is the first of its pair: before, first.
    opposite: str


def axis_words(text: str, axis: Axis) -> list[AxisWord]:
    pattern, poles, spellings = _wordings_of(axis)
    if not _holds_any(text, spellings):
        return []
    visible = _NO_AXIS.sub(lambda match: "\0" * len(match[0]), text)
    return [AxisWord(*found.span(), *poles[int(found.lastindex or 1) - 1]) for found in pattern.finditer(visible)]


def swap_axis(text: str, axis: Axis) -> str | None:
    """The text with its axis word turned round, or None unless it holds exactly one."""
    words = axis_words(text, axis)
    if len(words) != 1:
        return None
    word = words[0]
    old, new = text[word.start : word.end], word.opposite
    if old.isupper() and len(old) > 1:
        new = new.upper()
    elif old[0].isupper():
        new = new[0].upper() + new[1:]
    return text[: word.start] + new + text[word.end :]


class AxisTable:
    """The built-in sub-patterns and axes, with those that a campaign adds."""

    def __init__(self, sub_patterns: Mapping[str, str] | None = None, axes: Iterable[Axis] = ()) -> None:
        self._axes = {name: Axis(name=name) for name in _PAIRS}
        for axis in axes:
            words = [word.strip() for pair in axis.pairs for word in (pair.one, pair.other)]
            if not (axis.name and words and all(words)):
                raise InvalidInputError(f'the axis "{axis.name}" needs a name and pairs of words', reason="BAD_AXIS")
            self._axes[axis.name] = axis
        self._spellings = [word for axis in self._axes.values() for word in _wordings_of(axis).spellings]
        self.sub_patterns = {**SUB_PATTERNS, **(sub_patterns or {})}
        for sub_pattern, name in self.sub_patterns.items():
            if name and name not in self._axes:
                raise InvalidInputError(
                    f'the sub-pattern "{sub_pattern}" names the axis "{name}", which is none of: '
                    + ", ".join(self._axes),
                    reason="BAD_AXIS",
                )

    def axis_of(self, question: Question) -> Axis | None:
        """The axis that its sub-pattern names. With no known sub-pattern, the first one in its wording."""
        if question.sub_pattern in self.sub_patterns:
            return self._axes.get(self.sub_patterns[question.sub_pattern])
        if not _holds_any(question.question, self._spellings):
            return None
        return next((axis for axis in self._axes.values() if axis_words(question.question, axis)), None)


class _Wordings(NamedTuple):
    pattern: re.Pattern[str]  # With one group for each word of the axis.
    poles: list[tuple[bool, str]]  # Each group's pole and opposite.
    spellings: list[str]


def _holds_any(text: str, spellings: Iterable[str]) -> bool:
    """Most texts hold none, which the patterns are slow to find out."""
    return any(map(text.casefold().__contains__, spellings))


def _wordings_of(axis: Axis) -> _Wordings:
    return _wordings(axis.name, tuple((pair.one, pair.other) for pair in axis.pairs))


@lru_cache(maxsize=256)
def _wordings(name: str, added: tuple[tuple[str, str], ...]) -> _Wordings:
    poles: dict[str, tuple[bool, str]] = {}
    for one, other in (*_PAIRS.get(name, ()), *added):
        poles.setdefault(one.lower(), (True, other))
        poles.setdefault(other.lower(), (False, one))
    words = sorted(poles, key=len, reverse=True)
    groups = "|".join(f"({_WORD_PATTERNS.get(word) or _whole_word(word)})" for word in words)
    pattern = re.compile(groups or "(?!)", re.IGNORECASE)
    return _Wordings(pattern, [poles[word] for word in words], [word.casefold() for word in words])


def _whole_word(word: str) -> str:
    unspaced = any("\u3040" <= character <= "\u9fff" for character in word)
    return re.escape(word) if unspaced else rf"(?<![\w-]){re.escape(word)}(?![\w-])"
