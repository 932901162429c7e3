"""Which events and wordings a video's earlier questions have already used."""

from collections.abc import Sequence
from contextlib import suppress

from hardbank.services.mirror_gen.local.alignment import Aligner, Phrase
from hardbank.services.mirror_gen.local.language.words import is_chinese
from hardbank.services.mirror_gen.local.question_parser import ParsedQuestion, option_phrase, parse_question
from hardbank.services.mirror_gen.local.reasons import UnsettledError
from hardbank.services.mirror_gen.local.timeline import Line, plain, read
from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, swap_axis
from hardbank.shared.domain.questions import key_index
from hardbank.v1.materials_pb2 import NODE_KIND_VIDEO, Node
from hardbank.v1.question_pb2 import Axis, Question

# A question and its mirror have a cosine near 0.98, so this catches both.
_SAME_QUESTION = 0.93


class History:
    def __init__(self, earlier: Sequence[Question], nodes: Sequence[Node], aligner: Aligner) -> None:
        self._aligner = aligner
        self._parents = {node.node_id: node.parent_id for node in nodes if node.kind != NODE_KIND_VIDEO}
        self._used: set[str] = set()
        self._wordings: set[str] = set()
        self._anchors: set[Line] = set()
        self._outermost: list[ParsedQuestion] = []
        self._unread: list[str] = []
        for question in earlier:
            self.add(question)

    def add(self, question: Question) -> None:
        text = question.question
        swapped = (swap_axis(text, Axis(name=name)) for name in (BEFORE_AFTER, FIRST_LAST))
        self._wordings.update(plain(wording) for wording in (text, *swapped) if wording)
        parsed = _parse(text)
        anchors = self._lines(parsed.anchor) if parsed and parsed.anchor else []
        self._anchors.update(anchors)
        if parsed and not parsed.anchor:
            self._outermost.append(parsed)
        elif not anchors and not is_chinese(text):
            self._unread.append(text)
        resolved = [node_id for node_id in question.source_nodes if node_id in self._parents]
        self._used.update(resolved)
        if not resolved or len(resolved) < len(question.source_nodes):
            self._used.update(node for line in (*anchors, *self._key_lines(question, parsed)) for node in line.node_ids)

    def is_free(self, lines: Sequence[Line]) -> bool:
        """Whether no question was written from them, or from a segment that holds them."""
        return not any(self._is_used(node_id) for line in lines for node_id in line.node_ids)

    def repeats(self, text: str, parsed: ParsedQuestion, anchor: Sequence[Line]) -> bool:
        """Whether an earlier question asks the same, or its mirror, in whatever words."""
        if plain(text) in self._wordings or self._anchors.intersection(anchor):
            return True
        return not parsed.anchor and any(_same_subject(parsed, other) for other in self._outermost)

    def resembles(self, text: str) -> bool:
        """Whether it is close in meaning to an earlier question that the rules could not read."""
        if not self._unread or is_chinese(text):
            return False
        self._aligner.embeddings.load([text, *self._unread])
        return any(self._aligner.embeddings.cosine(text, other) >= _SAME_QUESTION for other in self._unread)

    def _is_used(self, node_id: str) -> bool:
        while node_id in self._parents:
            if node_id in self._used:
                return True
            node_id = self._parents[node_id]
        return False

    def _key_lines(self, question: Question, parsed: ParsedQuestion | None) -> list[Line]:
        index = key_index(question)
        if index is None:
            return []
        key = question.options[index]
        return self._lines(option_phrase(parsed, key) if parsed else Phrase(tuple(read(key, False)), plain(key)))

    def _lines(self, phrase: Phrase) -> list[Line]:
        places = self._aligner.by_words([phrase])[0]
        if not places.sure:
            places = self._aligner.by_meaning([phrase])[0]
        return [event.line for event in places.sure or places.maybe]


def _parse(text: str) -> ParsedQuestion | None:
    with suppress(UnsettledError):
        return parse_question(text)
    return None


def _same_subject(parsed: ParsedQuestion, other: ParsedQuestion) -> bool:
    if (parsed.slot, parsed.predicate) != (other.slot, other.predicate):
        return False
    if parsed.actor is None or other.actor is None:
        return parsed.actor is other.actor
    return parsed.actor == other.actor or (
        parsed.actor.kind == other.actor.kind and "" in (parsed.actor.head, other.actor.head)
    )
