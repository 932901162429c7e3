"""Runs of distinct events that questions can be written from, each with its way of putting them into words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from hardbank.services.mirror_gen.local.language import lexicon
from hardbank.services.mirror_gen.local.language.clauses import THING, Actor, Clause, Mood
from hardbank.services.mirror_gen.local.language.words import inflect, is_chinese, plain_words
from hardbank.services.mirror_gen.local.timeline import Event, Line, Timeline, read

_MAX_OPTION = 160  # Characters.
_SCENE = re.compile(r"^(?:in )?(?:the|this) (?:image|picture|photo|frame)\b|^(?:这张|图片|图中|画面)", re.IGNORECASE)
_SPOKEN = re.compile(r"\b(?:i|you|we(?! see| hear)|me|my|your|let's|please)\b|[?!？！我你]|^\W*\w+[:：]", re.IGNORECASE)
_UNSAID = re.compile(r"\W*[\[(（【][^\])）】]*[\])）】]\W*$|we (?:see|hear) ", re.IGNORECASE)
_PASSIVE = re.compile(r"\b(?:is|are|was|were|been) (?:\w+ly )?(\w+)\b(?!.* by )")
_NO_SUBJECT = re.compile(r"\b(?:them|him|us|me|there|here|what|where|how)\b|\b(?:s?he|it|that)'", re.IGNORECASE)
_FUNCTION_WORDS = lexicon.DETERMINERS | lexicon.PREPOSITIONS | lexicon.PRONOUNS | lexicon.AUXILIARIES


@dataclass(frozen=True)
class RunEvent:
    """One event, worded as an option and as the anchor that a question names."""

    lines: tuple[Line, ...]
    option: str
    anchor: str


@dataclass(frozen=True)
class EventRun:
    """Events in order, with two question templates. In those, {pole} stands for before, after, first or last."""

    items: Sequence[RunEvent]
    beside: str
    outermost: str
    chinese: bool

    def ask_beside(self, anchor: RunEvent, early: bool) -> str:
        words = ("之后", "之前") if self.chinese else ("after", "before")
        return self.beside.replace("{pole}", words[early]).replace("{anchor}", anchor.anchor)

    def ask_outermost(self, early: bool) -> str:
        words = ("最后", "最先") if self.chinese else ("last", "first")
        return self.outermost.replace("{pole}", words[early])


def restates_scenes(lines: Sequence[Line]) -> bool:
    """Whether the lines describe frames, so that what is new in one may be only a change of wording, and no event."""
    if 2 * sum(bool(_SCENE.match(line.text)) for line in lines) > len(lines):
        return True
    words = [set(line.plain.split()) - _FUNCTION_WORDS for line in lines]
    overlaps = [len(one & other) / max(1, min(len(one), len(other))) for one, other in pairwise(words)]
    if not overlaps:
        return False
    # Short captions share their actor, and one event may be retold for seconds, so they must also be long.
    length = median(len(line.plain.split()) / (2 if is_chinese(line.text) else 1) for line in lines)
    return median(overlaps) >= (0.3 if length > 20 else 0.6 if length > 7 else 1.1)


def retold(one: str, other: str) -> bool:
    """Whether the shorter text has so few words of its own that both may tell one event."""
    fewer, more = sorted((set(plain_words(text)) - _FUNCTION_WORDS for text in (one, other)), key=len)
    return len(fewer & more) >= len(fewer) * (1 if is_chinese(one) else 0.75)


def find_runs(timeline: Timeline) -> list[EventRun]:
    """A run for each actor and one for them all, the longest first. Dialogue and other text is quoted instead."""
    lines = timeline.lines
    chinese = 2 * sum(is_chinese(line.text) for line in lines) > len(lines)
    spoken = 4 * sum(bool(_SPOKEN.search(line.text)) for line in lines) > len(lines)
    actions = [] if spoken else [event for event in _main_events(timeline) if _is_action(event, chinese)]
    if 2 * len({event.line for event in actions}) < len(lines):
        return [_quoted(lines, spoken, chinese)]
    by_actor: dict[Actor | None, list[Event]] = {}
    for event in actions:
        by_actor.setdefault(event.actor, []).append(event)
    runs = [_of_one(actor, events, chinese) for actor, events in by_actor.items() if actor and actor.kind != THING]
    runs.sort(key=lambda run: -len(run.items))
    if None in by_actor:
        return [*runs, _quoted(lines, spoken, chinese)]
    # Whoever does only one thing is likely to be background: "birds are singing".
    leading = [event for event in actions if len({other.clause for other in by_actor[event.actor][:20]}) > 1]
    shared = leading if 2 * len(leading) > len(actions) else actions
    return runs if runs and len({event.actor for event in shared}) == 1 else [*runs, _of_all(shared, chinese)]


def _main_events(timeline: Timeline) -> Iterable[Event]:
    """The first of each line's simultaneous events. The rest are often asides: "she sits, looking tired"."""
    firsts: dict[tuple[Line, int], Event] = {}
    for event in timeline.events:
        if event.clause and not event.undated:
            firsts.setdefault((event.line, event.clause.step), event)
    return firsts.values()


def _is_action(event: Event, chinese: bool) -> bool:
    clause, actor = event.clause, event.actor
    if clause is None or clause.mood is not Mood.DONE or clause.chinese != chinese or len(clause.gist) > _MAX_OPTION:
        return False
    # "Washes it" means nothing away from its line.
    if clause.verb in ("be", "have", "say") or clause.words & {"it", "them", "him", "它"}:
        return False
    # "Is covered with snow" is not "covers with snow".
    if not chinese and inflect(clause.lemma, "VBN") in _PASSIVE.findall(event.line.text):
        return False
    if actor and _NO_SUBJECT.search(actor.text):
        return False
    return actor is None or not (actor.vague or not actor.text or actor.head in lexicon.SCENERY)


def _of_one(actor: Actor, events: list[Event], chinese: bool) -> EventRun:
    name = _name(actor)
    items = []
    for lines, clause in _merge_repeats(events):
        action = _action(clause)
        if chinese:
            anchor = action
        elif actor.kind in ("she", "he", "it", "they"):
            anchor = f"{actor.kind} {action}"
        else:
            anchor = f"{inflect(clause.lemma, 'VBG')} {clause.rest}".strip()
        items.append(RunEvent(lines, action, anchor))
    if chinese:
        return EventRun(
            items, f"就在{name}{{anchor}}{{pole}}，{name}做了什么？", f"以下哪件事是{name}{{pole}}做的？", True
        )
    does = "do" if actor.kind == "they" else "does"
    beside = f"What {does} {name} do right {{pole}} {{anchor}}?"
    return EventRun(items, beside, f"Which of these {does} {name} do {{pole}}?", False)


def _of_all(events: list[Event], chinese: bool) -> EventRun:
    items = []
    for lines, clause in _merge_repeats(events):
        text = ("" if chinese else " ").join((_name(clause.actor) if clause.actor else "", _action(clause)))
        items.append(RunEvent(lines, text, text))
    if chinese:
        return EventRun(items, "就在{anchor}{pole}，发生了什么？", "以下哪件事{pole}发生？", True)
    return EventRun(items, "What happens right {pole} {anchor}?", "Which of these happens {pole}?", False)


def _quoted(lines: Sequence[Line], spoken: bool, chinese: bool) -> EventRun:
    capitals = 2 * sum(line.text[0].isupper() for line in lines) > len(lines)  # Then the others go on with a sentence.
    items = [
        RunEvent((line,), line.text, re.sub('["“”「」]', "'", line.text))
        for line in lines
        if len(line.text) <= _MAX_OPTION and len(plain_words(line.text)) > 1
        if not (capitals and line.text[0].islower()) and not (spoken and _describes(line))
    ]
    if chinese and spoken:
        return EventRun(items, "就在“{anchor}”{pole}，说了哪句话？", "以下哪句话{pole}出现？", True)
    if chinese:
        return EventRun(items, "就在“{anchor}”{pole}，发生了什么？", "以下哪句话{pole}出现？", True)
    if spoken:
        return EventRun(items, 'What is said right {pole} "{anchor}"?', "Which of these lines is said {pole}?", False)
    return EventRun(items, 'What comes right {pole} "{anchor}"?', "Which of these lines comes {pole}?", False)


def _describes(line: Line) -> bool:
    """Whether a line among spoken ones may be a sound or a description, which nobody says."""
    if _UNSAID.match(line.text):
        return True
    return not _SPOKEN.search(line.text.rstrip("!！")) and any(clause.actor for clause in read(line.text))


def _merge_repeats(events: list[Event]) -> list[tuple[tuple[Line, ...], Clause]]:
    """Joins the lines in a row that describe one event."""
    runs: list[tuple[tuple[Line, ...], Clause]] = []
    for event in events:
        if runs and runs[-1][1] == event.clause:
            runs[-1] = ((*runs[-1][0], event.line), runs[-1][1])
        elif event.clause:
            runs.append(((event.line,), event.clause))
    return runs


def _name(actor: Actor) -> str:
    if is_chinese(actor.text) or actor.named or not actor.head or actor.head in ("someone", "somebody"):
        return actor.text
    name = re.sub(r"^(?:an?|the) ", "", actor.text[0].lower() + actor.text[1:])
    return name if name.split()[0] in lexicon.DETERMINERS else "the " + re.sub("^another", "other", name)


def _action(clause: Clause) -> str:
    """The action, always in the present tense, so that no option stands out by its form."""
    if clause.chinese:
        return re.sub("^在(?!.*[上里下边前旁中])|了", "", clause.rest)
    plural = clause.actor is not None and clause.actor.kind == "they"
    return f"{clause.lemma if plural else inflect(clause.lemma, 'VBZ')} {clause.rest}".strip()
