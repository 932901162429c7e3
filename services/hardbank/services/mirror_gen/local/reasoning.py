"""Places a question's events on the timeline, to find its key or write its mirror, or say that it cannot tell."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from hardbank.services.mirror_gen.local.alignment import Aligner, Embed, Phrase, Places
from hardbank.services.mirror_gen.local.language import chinese, lexicon
from hardbank.services.mirror_gen.local.language.clauses import Actor, Fit, Mood, actor_fit
from hardbank.services.mirror_gen.local.question_parser import ParsedQuestion, Slot, option_phrase, parse_question
from hardbank.services.mirror_gen.local.reasons import Reason, UnsettledError
from hardbank.services.mirror_gen.local.timeline import Event, Timeline
from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, swap_axis
from hardbank.shared.domain.questions import LETTERS, comparable, grading_error, key_index
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Axis, Evidence, Mirror, Question
from hardbank.v1.verdict_pb2 import MirrorDraft

# Whether the first event is surely nearer than the second: to the anchor, or to the end that is asked about.
_Nearer = Callable[[Event, Event], bool]


@dataclass(frozen=True)
class Finding:
    """The right option's 0-based index with its evidence, or else why the timeline does not tell."""

    index: int | None
    evidence: tuple[Evidence, ...] = ()
    reason: Reason | None = None


@dataclass(frozen=True)
class Answer:
    index: int
    events: tuple[Event, ...]  # The anchor's and the key's.
    tight: bool  # It holds as "right after" or as "the very last", and was asked so.

    def evidence(self) -> list[Evidence]:
        lines = sorted({event.line for event in self.events}, key=lambda line: line.number)
        return [line.evidence() for line in lines]


def find_key(question: Question, nodes: Sequence[Node], embed: Embed) -> Finding:
    """Answers a before/after or first/last question from the timeline. It never looks at the question's key."""
    try:
        parsed = parse_question(question.question)
        answer = settle(parsed, question.options, _aligner_for(question, nodes, embed), lenient=True)
    except UnsettledError as unsettled:
        return Finding(None, reason=unsettled.reason)
    return Finding(answer.index, tuple(answer.evidence()))


def _aligner_for(question: Question, nodes: Sequence[Node], embed: Embed) -> Aligner:
    timeline = Timeline(nodes, question.clip if question.HasField("clip") else None)
    if not timeline.lines:
        raise UnsettledError(Reason.NO_TIMELINE)
    return Aligner(timeline, embed)


def settle(
    parsed: ParsedQuestion, options: Sequence[str], aligner: Aligner, *, lenient: bool = False, deep: bool = True
) -> Answer:
    """The one right option, or UnsettledError.

    `lenient` reads a loose wording as its author must have meant it: "after" as "right after" where several options
    come after, and "the first thing" as the first of the options. Without `deep`, embeddings are used only where a
    synonym may save the answer, and it is provisional.
    """
    if parsed.anchor and not aligner.may_hold(parsed.anchor):
        raise UnsettledError(Reason.NO_ANCHOR)
    parsed = _bind(parsed, aligner)
    phrases = [option_phrase(parsed, option) for option in options] + ([parsed.anchor] if parsed.anchor else [])
    try:
        answer = _decide(parsed, aligner.by_words(phrases), aligner.timeline, lenient)
    except UnsettledError as unsettled:
        missing = {Reason.NO_ANCHOR: phrases[-1:], Reason.NO_OPTION: phrases}.get(unsettled.reason, [])
        if not any(map(aligner.needs_a_synonym, missing)):
            raise
    else:
        if not deep:
            return answer
    return _decide(parsed, aligner.by_meaning(phrases), aligner.timeline, lenient)


def _bind(parsed: ParsedQuestion, aligner: Aligner) -> ParsedQuestion:
    """In "what does she do after she sits", she is whoever sits."""
    if not (parsed.actor and parsed.anchor and _is_by(parsed.anchor, parsed.actor)):
        return parsed
    actors = {event.actor for event in aligner.by_words([parsed.anchor])[0].sure}
    return replace(parsed, actor=actors.pop() or parsed.actor) if len(actors) == 1 else parsed


def _is_by(phrase: Phrase, actor: Actor) -> bool:
    return bool(phrase.clauses) and phrase.clauses[0].actor == actor


def _decide(parsed: ParsedQuestion, places: list[Places], timeline: Timeline, lenient: bool) -> Answer:
    options = places[:-1] if parsed.anchor else places
    anchor = _one_place(places[-1]) if parsed.anchor else ()
    actors = {event.actor for option in options for event in option.sure}
    if parsed.actor and sum(actor_fit(parsed.actor, actor) is Fit.SURE for actor in actors - {None}) > 1:
        raise UnsettledError(Reason.WHO)
    if anchor:
        return _beside(parsed, anchor, options, timeline, lenient)
    return _outermost(parsed, options, timeline, lenient)


def _one_place(anchor: Places) -> tuple[Event, ...]:
    """Its events, which may fill several lines in a row."""
    if not anchor.sure:
        raise UnsettledError(Reason.NO_ANCHOR)
    numbers = sorted({event.line.number for event in anchor.sure})
    scattered = any(later - earlier > 1 for earlier, later in pairwise(numbers))
    elsewhere = any(event.undated or event.line.number not in numbers for event in anchor.maybe)
    if scattered or elsewhere or len({event.actor for event in anchor.sure}) > 1:
        raise UnsettledError(Reason.ANCHOR_REPEATS)
    return anchor.sure


def _beside(
    parsed: ParsedQuestion, anchor: tuple[Event, ...], options: list[Places], timeline: Timeline, lenient: bool
) -> Answer:
    nearer = _order(forwards=not parsed.early)
    sure = [[event for event in option.sure if all(nearer(part, event) for part in anchor)] for option in options]
    possible = [
        [
            event
            for event in (*option.sure, *option.maybe)
            if event not in anchor and not all(nearer(event, part) for part in anchor)
        ]
        for option in options
    ]
    found = [index for index, events in enumerate(sure) if events]
    if not found:
        raise UnsettledError(Reason.NO_OPTION)
    if not (parsed.tight or (lenient and len(found) > 1)):
        if sum(map(bool, possible)) > 1:
            raise UnsettledError(Reason.SEVERAL)
        return Answer(found[0], (*anchor, *sure[found[0]]), tight=False)
    index, key = _nearest(sure, possible, nearer)
    if _is_interrupted(parsed, anchor[0] if parsed.early else anchor[-1], key, (*anchor, *sure[index]), timeline):
        raise UnsettledError(Reason.NO_OPTION if parsed.tight else Reason.SEVERAL)
    return Answer(index, (*anchor, key), tight=True)


def _outermost(parsed: ParsedQuestion, options: list[Places], timeline: Timeline, lenient: bool) -> Answer:
    nearer = _order(forwards=parsed.early)
    sure = [list(option.sure) for option in options]
    if sum(map(bool, sure)) < 2:
        raise UnsettledError(Reason.NO_OPTION)
    index, key = _nearest(sure, [[*option.sure, *option.maybe] for option in options], nearer)
    outright = parsed.tight and not any(nearer(event, key) for event in _actions(parsed, timeline.events))
    if parsed.tight and not (outright or lenient):
        raise UnsettledError(Reason.NO_OPTION)
    # The order of the others is what shows the key to be first or last.
    others = (events[0] if parsed.early else events[-1] for events in sure if events)
    return Answer(index, (key, *others), tight=outright)


def _order(forwards: bool) -> _Nearer:
    return Event.precedes if forwards else lambda one, other: other.precedes(one)


def _nearest(sure: list[list[Event]], possible: list[list[Event]], nearer: _Nearer) -> tuple[int, Event]:
    """The option with an event that is nearer than anywhere that another option may be."""
    for index, events in enumerate(sure):
        rivals = [event for other, theirs in enumerate(possible) if other != index for event in theirs]
        winners = [event for event in events if all(nearer(event, rival) for rival in rivals)]
        if winners:
            return index, next(event for event in winners if not any(nearer(other, event) for other in winners))
    raise UnsettledError(Reason.SEVERAL)


def _is_interrupted(
    parsed: ParsedQuestion, anchor: Event, key: Event, own: tuple[Event, ...], timeline: Timeline
) -> bool:
    """Whether something that the question could be asking for may come between the two."""
    if key.clause is None:
        return parsed.actor is None and bool(timeline.lines_between(anchor.line, key.line))
    nearer = _order(forwards=not parsed.early)
    for event in _actions(parsed, timeline.between(anchor.line, key.line), like=key):
        within = event.line in (anchor.line, key.line)
        if event not in own and (not within or (nearer(anchor, event) and nearer(event, key))):
            return True
    return False


def _actions(parsed: ParsedQuestion, events: Iterable[Event], like: Event | None = None) -> Iterable[Event]:
    """Those that are of the kind asked for, leaving out scenery and what does not happen."""
    for event in events:
        clause, actor = event.clause, event.actor
        if clause is None or clause.mood in (Mood.DENIED, Mood.UNDATED) or clause.verb == "be":
            continue
        if parsed.slot is not Slot.EVENT and like and like.clause and clause.verb != like.clause.verb:
            continue
        if clause.chinese and clause.rest.startswith(chinese.SCENERY):
            continue
        fit = actor_fit(parsed.actor, actor)
        if actor is None or (actor.head not in lexicon.SCENERY and (fit is Fit.SURE or (fit and actor.vague))):
            yield event


def write_mirror(question: Question, axis: Axis, nodes: Sequence[Node], embed: Embed) -> MirrorDraft:
    """The mirror, with the word of its axis swapped and the same options in order, or the reason for writing none."""
    try:
        text = _swapped(question, axis)
        answer = settle_mirror(question, parse_question(question.question), _aligner_for(question, nodes, embed))
    except UnsettledError as unsettled:
        return MirrorDraft(decline_reason=unsettled.reason.value)
    mirror = Mirror(question=text, options=question.options, answer=LETTERS[answer.index])
    return MirrorDraft(mirror=mirror, evidence=answer.evidence())


def settle_mirror(question: Question, parsed: ParsedQuestion, aligner: Aligner) -> Answer:
    """The mirror's answer, provided that the same reasoning gives the original's key."""
    # The first pass spares the embeddings where the words alone force a refusal.
    _both_ways(question, parsed, aligner, deep=False)
    return _both_ways(question, parsed, aligner, deep=True)


def _both_ways(question: Question, parsed: ParsedQuestion, aligner: Aligner, deep: bool) -> Answer:
    options = question.options
    original = settle(parsed, options, aligner, lenient=True, deep=deep)
    if original.index != key_index(question):
        raise UnsettledError(Reason.OTHER_KEY)
    mirror = settle(replace(parsed, early=not parsed.early, tight=original.tight), options, aligner, deep=deep)
    if comparable(options[mirror.index]) == comparable(options[original.index]):
        raise UnsettledError(Reason.SAME_KEY)
    return mirror


def _swapped(question: Question, axis: Axis) -> str:
    if axis.name not in (BEFORE_AFTER, FIRST_LAST):
        raise UnsettledError(Reason.AXIS)
    if grading_error(question):
        raise UnsettledError(Reason.OTHER_KEY)
    text = swap_axis(question.question, Axis(name=axis.name))
    if text is None:
        raise UnsettledError(Reason.WORDING)
    return text
