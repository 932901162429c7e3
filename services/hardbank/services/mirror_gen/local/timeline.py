"""The leaves of a tree, as lines of text and as the events that their clauses describe."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from hardbank.services.mirror_gen.local.language import actors, chinese, english
from hardbank.services.mirror_gen.local.language.clauses import Actor, Clause, Mood
from hardbank.services.mirror_gen.local.language.words import is_chinese, plain_words
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Node
from hardbank.v1.question_pb2 import Clip, Evidence

# Cues often run a little into the next. Beyond this share of the shorter one, they are simultaneous.
_SLACK = 0.25
# Bounds the work on a leaf that holds a whole transcript.
_MAX_CHARACTERS = 2000
_SPEECH = re.compile(r'"[^"]*"|“[^”]*”|「[^」]*」')
_SPEAKER = re.compile(r"^\W*([^\W\d][\w .]{0,20})[:：]")


@dataclass(frozen=True, eq=False)
class Line:
    """One leaf, or several in a row with the same text."""

    number: int
    start: float
    end: float
    text: str
    plain: str  # Its words, between spaces.
    node_ids: tuple[str, ...]

    def evidence(self) -> Evidence:
        return Evidence(start=self.start, end=self.end, text=self.text)


@dataclass(frozen=True, eq=False)
class Event:
    """One clause of a line, or the whole line where it is quoted."""

    line: Line
    clause: Clause | None = None

    @property
    def actor(self) -> Actor | None:
        return self.clause.actor if self.clause else None

    @property
    def undated(self) -> bool:
        return self.clause is not None and self.clause.mood is Mood.UNDATED

    def precedes(self, other: "Event") -> bool:
        """Whether it is surely over when the other starts."""
        ours, theirs = self.line, other.line
        if self.undated or other.undated:
            return False
        if ours is theirs:
            return bool(self.clause and other.clause and self.clause.step < other.clause.step)
        shorter = min(ours.end - ours.start, theirs.end - theirs.start)
        return ours.start < theirs.start and ours.end - theirs.start <= _SLACK * shorter


class Timeline:
    """A video's lines in time order. They are parsed on first use, since most refusals need only their words."""

    def __init__(self, nodes: Sequence[Node], clip: Clip | None = None) -> None:
        self._clip = clip
        self._all = _lines(nodes)
        self.lines = [line for line in self._all if self._share_inside(line) > 0]

    @cached_property
    def events(self) -> list[Event]:
        # A pronoun inside the clip may stand for someone who is named before it.
        parsed = [(line, clause) for line in self._all for clause in _own_clauses(line.text)]
        clauses = actors.resolve([clause for _, clause in parsed])
        events = [
            Event(line, replace(clause, mood=Mood.UNSURE) if share < 0.5 and clause.mood is Mood.DONE else clause)
            for (line, _), clause in zip(parsed, clauses, strict=True)
            if (share := self._share_inside(line)) > 0
        ]
        # "After opening the door, she sits" only looks back, where the line before has told of the door.
        done = {(event.line.number + 1, event.clause) for event in events}
        return [
            event
            for event in events
            if not (
                event.clause and event.undated and (event.line.number, replace(event.clause, mood=Mood.DONE)) in done
            )
        ]

    @cached_property
    def quotable(self) -> dict[Line, Event]:
        return {line: Event(line) for line in self.lines}

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(word for line in self.lines for word in line.plain.split())

    def sharing(self, words: Iterable[str]) -> list[Event]:
        """The events whose predicate has any of the words, in time order."""
        return [self.events[i] for i in sorted({i for word in words for i in self._by_word.get(word, ())})]

    def between(self, one: Line, other: Line) -> list[Event]:
        """The events of those two lines and of all between them."""
        low, high = sorted((one.number, other.number))
        return [event for number in range(low, high + 1) for event in self._by_line.get(number, ())]

    def lines_between(self, one: Line, other: Line) -> list[Line]:
        low, high = sorted((one.number, other.number))
        return self._all[low + 1 : high]

    @cached_property
    def _by_word(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for position, event in enumerate(self.events):
            for word in event.clause.words if event.clause else ():
                index[word].append(position)
        return index

    @cached_property
    def _by_line(self) -> dict[int, list[Event]]:
        index = defaultdict(list)
        for event in self.events:
            index[event.line.number].append(event)
        return index

    def _share_inside(self, line: Line) -> float:
        if self._clip is None:
            return 1
        inside = min(line.end, self._clip.end) - max(line.start, self._clip.start)
        shorter = min(line.end - line.start, self._clip.end - self._clip.start)
        return inside / shorter if shorter > 0 else float(inside >= 0)


def plain(text: str) -> str:
    return f" {' '.join(plain_words(text))} "


def read(text: str, subject_first: bool = True) -> list[Clause]:
    text = text[:_MAX_CHARACTERS]
    return chinese.read(text) if is_chinese(text) else english.read(text, subject_first)


def read_actor(text: str) -> Actor | None:
    return chinese.read_actor(text) if is_chinese(text) else actors.read_actor(text)


def speaker(line: Line) -> Actor | None:
    """Who speaks, where a label or a "she says" tells."""
    if label := _SPEAKER.match(line.text):
        return read_actor(label[1].title())
    parsed = _own_clauses(line.text) if _SPEECH.search(line.text) else ()
    return parsed[0].actor if parsed else None


@lru_cache(maxsize=8192)
def _own_clauses(text: str) -> tuple[Clause, ...]:
    """The clauses of a line without its quotations, since what is only said has not happened."""
    return tuple(read(_SPEECH.sub(" ", text)))


def _lines(nodes: Sequence[Node]) -> list[Line]:
    leaves = sorted((node for node in nodes if node.kind == NODE_KIND_CLIP), key=lambda node: (node.start, node.end))
    lines: list[Line] = []
    for leaf in leaves:
        words = plain(leaf.text)
        if lines and lines[-1].plain == words:
            last = lines[-1]
            lines[-1] = replace(last, end=max(last.end, leaf.end), node_ids=(*last.node_ids, leaf.node_id))
        elif words.strip():
            lines.append(Line(len(lines), leaf.start, leaf.end, " ".join(leaf.text.split()), words, (leaf.node_id,)))
    return lines
