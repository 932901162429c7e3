"""Writes new before/after and first/last questions, and keeps those that the writer itself can answer and mirror."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, islice, permutations, zip_longest

from hardbank.services.mirror_gen.local.alignment import Aligner, Embed, Phrase
from hardbank.services.mirror_gen.local.event_runs import EventRun, RunEvent, find_runs, restates_scenes, retold
from hardbank.services.mirror_gen.local.language.words import is_chinese
from hardbank.services.mirror_gen.local.question_parser import ParsedQuestion, option_phrase, parse_question
from hardbank.services.mirror_gen.local.reasoning import settle, settle_mirror
from hardbank.services.mirror_gen.local.reasons import Reason, UnsettledError
from hardbank.services.mirror_gen.local.timeline import Line, Timeline, plain, read
from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, swap_axis
from hardbank.shared.domain.questions import LETTERS, grading_error, key_index
from hardbank.shared.hashing import digest
from hardbank.v1.materials_pb2 import NODE_KIND_VIDEO, Node
from hardbank.v1.question_pb2 import Axis, Question
from hardbank.v1.verdict_pb2 import QuestionDrafts

# How many sets of options to try for a run's one first/last question.
_OUTERMOST_TRIES = 8
# A question and its mirror have a cosine near 0.98, so this catches both.
_SAME_QUESTION = 0.93


@dataclass(frozen=True)
class _Plan:
    text: str
    key: RunEvent
    distractors: Sequence[RunEvent]  # The first is the mirror's key.
    anchor: RunEvent | None = None


def write_questions(
    video_id: str, nodes: Sequence[Node], earlier: Sequence[Question], count: int, option_count: int, embed: Embed
) -> QuestionDrafts:
    """At most `count` questions without ids, and the reason when there are fewer."""
    timeline = Timeline(nodes)
    if not timeline.lines:
        return QuestionDrafts(decline_reason=Reason.NO_TIMELINE.value)
    if restates_scenes(timeline.lines):
        return QuestionDrafts(decline_reason=Reason.NO_EVENTS.value)
    fewest = min(3, option_count)
    runs = [run for run in find_runs(timeline) if len({item.option for item in run.items}) >= fewest]
    if not runs:
        return QuestionDrafts(decline_reason=Reason.TOO_FEW.value)
    writer = _Writer(video_id, timeline, nodes, earlier, embed)
    questions = list(islice(writer.write(runs, option_count, fewest), count))
    return QuestionDrafts(questions=questions, decline_reason=Reason.USED_UP.value if len(questions) < count else "")


class _Writer:
    def __init__(
        self, video_id: str, timeline: Timeline, nodes: Sequence[Node], earlier: Sequence[Question], embed: Embed
    ) -> None:
        self._video_id = video_id
        self._aligner = Aligner(timeline, embed, wary=True)
        self._history = _History(earlier, nodes, self._aligner)
        self._random = random.Random(digest(video_id, [line.text for line in timeline.lines], len(earlier)))
        self._key_positions = Counter(key_index(question) for question in earlier)

    def write(self, runs: list[EventRun], option_count: int, fewest: int) -> Iterator[Question]:
        """Yields questions. Runs that can fill every option come first. The two kinds take turns while both last."""
        full = [run for run in runs if len(run.items) > option_count]
        for group, least in ((full, option_count), (runs, option_count if full else fewest)):
            beside = (plan for run in group for plan in self._beside(run, option_count))
            outermost = (plan for run in group for plan in self._outermost(run, option_count))
            kinds = [self._verified(beside, least), self._verified(outermost, least)]
            # One refill often asks each video for one question, which must not always be of one kind.
            if self._random.random() < 0.3:
                kinds.reverse()
            while kinds:
                kind = kinds.pop(0)
                if question := next(kind, None):
                    kinds.append(kind)
                    yield question

    def _beside(self, run: EventRun, option_count: int) -> Iterator[_Plan]:
        items = run.items
        # Every other pair of neighbours comes first, since those share no event and so give the most questions.
        even, odd = (list(range(start, len(items) - 1, 2)) for start in (0, 1))
        self._random.shuffle(even)
        for low in even + odd:
            for early in self._random.sample([True, False], 2):
                at, step = (low + 1, -1) if early else (low, 1)
                if 0 < at < len(items) - 1 and self._history.is_free((*items[low].lines, *items[low + 1].lines)):
                    reach = 2 * option_count
                    sides = zip_longest(items[max(0, at - reach) : at][::-1], items[at + 1 : at + 1 + reach])
                    around = [item for item in chain.from_iterable(sides) if item]
                    options = _distinct([items[at], items[at + step], items[at - step], *around])[1:]
                    if options[:2] == [items[at + step], items[at - step]]:
                        text = run.ask_beside(items[at], early)
                        yield _Plan(text, options[0], options[1:option_count], items[at])

    def _outermost(self, run: EventRun, option_count: int) -> Iterator[_Plan]:
        counts = Counter(plain(item.option) for item in run.items)
        items = [item for item in run.items if counts[plain(item.option)] == 1]
        for _ in range(_OUTERMOST_TRIES if len(items) > 1 else 0):
            early = self._random.random() < 0.5
            ordered = items if early else items[::-1]
            others = min(option_count, len(ordered)) - 1
            free = [at for at in range(len(ordered) - others) if self._history.is_free(ordered[at].lines)]
            if free:
                at = self._random.choice(free)
                later = ordered[at + 1 : at + 1 + 3 * others]
                picked = sorted(self._random.sample(range(len(later)), others), reverse=True)
                yield _Plan(run.ask_outermost(early), ordered[at], [later[index] for index in picked])

    def _verified(self, plans: Iterator[_Plan], fewest: int) -> Iterator[Question]:
        for plan in plans:
            if len(plan.distractors) + 1 >= fewest and (question := self._question(plan)):
                self._history.add(question)
                self._key_positions[key_index(question)] += 1
                yield question

    def _question(self, plan: _Plan) -> Question | None:
        question = self._lay_out(plan)
        anchor = plan.anchor.lines if plan.anchor else ()
        try:
            parsed = parse_question(plan.text)
            if grading_error(question) or self._history.repeats(plan.text, parsed, anchor) or self._twice(plan, parsed):
                return None
            mirror = settle_mirror(question, parsed, self._aligner)
            answer = settle(parsed, question.options, self._aligner)
        except UnsettledError:
            return None
        if question.options[mirror.index] != plan.distractors[0].option or self._history.resembles(plan.text):
            return None
        sources = sorted({*anchor, *plan.key.lines}, key=lambda line: line.number)
        question.source_nodes.extend(node_id for line in sources for node_id in line.node_ids)
        question.evidence.extend(answer.evidence())
        return question

    def _twice(self, plan: _Plan, parsed: ParsedQuestion) -> bool:
        """Whether two of its options, or one and its anchor, may be the same event."""
        options = [item.option for item in (plan.key, *plan.distractors)]
        if any(retold(*pair) for pair in combinations([*options, plan.anchor.option] if plan.anchor else options, 2)):
            return True
        places = self._aligner.by_meaning([option_phrase(parsed, option) for option in options])
        return any({*one.sure} & {*other.sure, *other.maybe} for one, other in permutations(places, 2))

    def _lay_out(self, plan: _Plan) -> Question:
        options = [item.option for item in plan.distractors]
        self._random.shuffle(options)
        positions = self._random.sample(range(len(options) + 1), len(options) + 1)
        position = min(positions, key=self._key_positions.__getitem__)
        options.insert(position, plan.key.option)
        return Question(
            question=plan.text,
            options=options,
            answer=LETTERS[position],
            video_id=self._video_id,
            sub_pattern="temporal_reasoning_failure" if plan.anchor else "cross_segment_entity_tracking",
            difficulty="hard",
        )


def _distinct(items: list[RunEvent]) -> list[RunEvent]:
    firsts: dict[str, RunEvent] = {}
    for item in items:
        firsts.setdefault(plain(item.option), item)
    return list(firsts.values())


class _History:
    """Which events and wordings a video's earlier questions have already used."""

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
