"""Reads what a question asks. A wording that is not listed here is not reasoned about."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from hardbank.services.mirror_gen.local.alignment import Phrase
from hardbank.services.mirror_gen.local.language import chinese, english
from hardbank.services.mirror_gen.local.language.clauses import ANY_PLACE, THING, Actor, Clause, Fit, Group, actor_fit
from hardbank.services.mirror_gen.local.language.words import is_chinese, is_gerund
from hardbank.services.mirror_gen.local.reasons import Reason, UnsettledError
from hardbank.services.mirror_gen.local.timeline import plain, read, read_actor
from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, AxisWord, axis_words
from hardbank.v1.question_pb2 import Axis


class Slot(Enum):
    """What the options are."""

    EVENT = auto()
    LINE = auto()
    ACTOR = auto()
    OBJECT = auto()
    PLACE = auto()


@dataclass(frozen=True)
class ParsedQuestion:
    """What a question asks for, and on which side of which event."""

    slot: Slot
    actor: Actor | None = None
    predicate: str = ""  # What an option completes, such as "pick up".
    early: bool = False  # Before, or first.
    anchor: Phrase | None = None  # None for first/last.
    tight: bool = False  # Nothing may come between: "right after", "the last thing".


_WHICH = r"(?:what|which)(?: one)?(?: of (?:these|those|the following|the))?"
_EVENTS = rf"{_WHICH}(?: (?:event|action|thing|step|activit(?:y|ie))s?)?"
_HAPPENS = r"(?:happen(?:s|ed)?|occur(?:s|red)?|takes place|took place|comes|came|(?:is|was) (?:happening|done|shown))"
_ASKS = tuple(
    (slot, re.compile(pattern, re.IGNORECASE))
    for slot, pattern in (
        (Slot.EVENT, rf"{_EVENTS}(?: that)? {_HAPPENS}"),
        (Slot.EVENT, rf"{_EVENTS} (?:does|did|do|is|was|are|were|will) (?P<actor>.+) (?:do|doing|perform)"),
        (Slot.EVENT, r"(?:what|which) (?:is|was) the (?:thing|action|event|step)(?: that| to)?(?: happen(?:s|ed)?)?"),
        (Slot.EVENT, r"what (?:is|was) the (?:thing|action)(?: that)? (?P<actor>.+) (?:does|did|do|performs|takes)"),
        (Slot.EVENT, r"what (?:is|was) (?P<actor>.+)'s action"),
        (Slot.EVENT, rf"{_WHICH} (?:action|step)s? (?:does|did|do) (?P<actor>.+) (?:take|carry out|complete)"),
        (Slot.LINE, rf"{_WHICH}(?: lines?)? (?:is|was) (?:said|spoken|heard)|{_WHICH} lines? (?:comes|came)"),
        (Slot.LINE, r"what (?:does|did|do) (?P<actor>.+) say"),
        (Slot.ACTOR, r"who (?!(?:does|did|do) )(?P<predicate>.+)"),
        (Slot.PLACE, r"(?:where|(?:what|which) (?:room|place)) (?:does|did|do) (?P<both>.+)"),
        (Slot.OBJECT, rf"(?:{_WHICH}(?: \w+)?|whom?) (?:does|did|do) (?P<both>.+)"),
        (
            Slot.EVENT,
            r"(?:以下|下列|下面)?(?:哪[一件个项]*(?:事情?|事件|动作)?|什么事?)是?发生的?|发生[了的]是?什么事?情?",
        ),
        (Slot.LINE, r"(?:以下|下列)?哪一?句(?:话|台词)?(?:出现|说出)|说[了的]是?(?:什么|哪一?句话?)"),
        (
            Slot.EVENT,
            r"(?:以下|下列)?(?:哪一?件事)?是?(?P<actor>.*?)[又还先]?在?[做干](?:了?些?|的事?情?是?)(?:什么事?情?|哪一?件事|)",
        ),
        (Slot.ACTOR, r"是?谁(?P<predicate>.+)"),
    )
)
_TIGHT = re.compile(r"\b(?:right|just|immediately|directly|straight)\s*$", re.IGNORECASE)
_TIGHT_CHINESE = re.compile(r"紧接着|紧挨着|立刻|立即|马上|随即|接着|接下来")
_TAIL = re.compile(
    r"(?:^|,? )(?:(?:at|in|near|towards?) the (?:very )?(?:start|beginning|middle|end)(?: of the (?:video|clip))?"
    r"|in (?:the|this) (?:video|clip|scene))(?:,|$)|^在?视频[中里]，?",
    re.IGNORECASE,
)
_QUOTE = re.compile(r"""(?P<lead>.*?)(?:["“「]|(?<!\w)['‘])(?P<words>.+)["”」'’](?:这句话?| is (?:said|heard))?""")
_SPEAKS = re.compile(r"(?P<who>.*?) ?(?:says?|said|saying|asks?|asked|asking|说完?了?)[,:：，]?")
_FRONTED = re.compile(r"(?P<anchor>.+?),? (?P<main>(?:what|which|who|where)\b[^\"”]*)", re.IGNORECASE)
_UNREASONED = re.compile(
    r"\b(?:not|never|why|how|times?|except|next|second|else)\b|n't|[没不]|为什么|怎么|次", re.IGNORECASE
)


def parse_question(question: str) -> ParsedQuestion:
    text = _tidy(question)
    sides, ends = (axis_words(text, Axis(name=name)) for name in (BEFORE_AFTER, FIRST_LAST))
    if len(sides) + len(ends) != 1:
        raise UnsettledError(Reason.WORDING)
    return _read_side(text, sides[0]) if sides else _read_end(text, ends[0])


def option_phrase(parsed: ParsedQuestion, option: str) -> Phrase:
    """The event that would make the option right."""
    actor = parsed.actor
    quoted = _QUOTE.fullmatch(option.strip())
    if parsed.slot is Slot.LINE or (quoted and not quoted["lead"] and actor is None):
        return Phrase(quote=plain(option), speaker=actor)
    if parsed.slot is Slot.ACTOR:
        who = read_actor(option)
        return Phrase(tuple(replace(clause, actor=who) for clause in read(parsed.predicate, False) if who))
    if parsed.slot is Slot.EVENT:
        text = re.sub(r"^to ", "", option.strip(), flags=re.IGNORECASE)
        clauses = read(text, subject_first=actor is None or text.lower().startswith(f"{actor.head} "))
    else:
        clauses = read(f"{parsed.predicate} {option}", subject_first=False)
    if parsed.slot is Slot.PLACE:
        clauses = [_anywhere(parsed, option)] if clauses else []
    literal = (
        actor is None and parsed.slot is Slot.EVENT and (not clauses or bool(parsed.anchor and parsed.anchor.quote))
    )
    return Phrase(tuple(_by(clause, actor) for clause in clauses), plain(option) if literal else "")


def _anywhere(parsed: ParsedQuestion, option: str) -> Clause:
    predicate = re.sub(r" (?:to|into|in)$", "", parsed.predicate)
    place = re.sub(r"^(?:to|into|in|on|onto|at) ", "", option.strip(), flags=re.IGNORECASE)
    clause = read(f"{predicate} at {place}", subject_first=False)[0]
    groups = (Group(ANY_PLACE, group.words) if group.preposition == "at" else group for group in clause.groups)
    return replace(clause, groups=tuple(groups))


def _by(clause: Clause, actor: Actor | None) -> Clause:
    """Gives the clause the actor that it leaves out, or for whom it has a pronoun."""
    own = clause.actor
    if actor and (own is None or (not own.head and (own.kind == THING or actor_fit(own, actor) is Fit.SURE))):
        return replace(clause, actor=actor)
    return clause


def _tidy(text: str) -> str:
    text = re.sub(r"^(what|who)['’]s\b", r"\1 is", text, flags=re.IGNORECASE)
    return _TAIL.sub("", " ".join(text.split()).rstrip("?？.。 ")).strip(" ,，")


def _read_end(text: str, word: AxisWord) -> ParsedQuestion:
    counter = "事" if text[word.start : word.end].endswith("件") and text[word.end : word.end + 1] != "事" else ""
    if text[word.start : word.end].endswith("次"):
        raise UnsettledError(Reason.WORDING)
    main = " ".join(f"{text[: word.start]}{counter}{text[word.end :]}".replace(" very ", " ").split())
    main = re.sub(r"^who (?:is|was) the (?:one |person )?to ", "who ", main, flags=re.IGNORECASE)
    main = re.sub(r"^of (?:these|the following)(?: \w+)?, ", "", main, flags=re.IGNORECASE)
    outright = re.search(r"\bthe (?:very )?\w+ (?:thing|action|event)\b|一件事", text, re.IGNORECASE)
    return replace(_read_main(main), early=word.early, tight=bool(outright))


def _read_side(text: str, word: AxisWord) -> ParsedQuestion:
    left, right = text[: word.start], text[word.end :].strip()
    if is_chinese(text[word.start : word.end]):
        main, anchor, tight = _split_chinese(left, right)
    else:
        main, anchor, tight = _TIGHT.sub("", left).strip(" ,"), right, bool(_TIGHT.search(left))
        if not main and (fronted := _FRONTED.fullmatch(right)):
            main, anchor = fronted["main"], fronted["anchor"]
    parsed = _read_main(_tidy(main))
    phrase = _read_anchor(_tidy(anchor), parsed)
    if parsed.actor is None and parsed.slot is Slot.EVENT and re.search("[做干]", main):
        parsed = replace(parsed, actor=phrase.clauses[0].actor if phrase.clauses else None)
    return replace(parsed, early=word.early, anchor=phrase, tight=tight)


def _split_chinese(left: str, right: str) -> tuple[str, str, bool]:
    """Both 她在坐下之前做了什么 and 在她坐下之前，她做了什么."""
    tight = bool(_TIGHT_CHINESE.search(right) or re.match("就在|紧接", left))
    main = _TIGHT_CHINESE.sub("", right).strip("，, 的")
    left = re.sub("^(?:就|紧接着?)?在?", "", left)
    actor, rest = chinese.split_subject(left)
    if actor and re.match("[又还先]?[做干]", main):
        return actor.text + main, re.sub("^就?在", "", rest), tight
    return main, left, tight


def _read_main(main: str) -> ParsedQuestion:
    if not _UNREASONED.search(main):
        for slot, pattern in _ASKS:
            if found := pattern.fullmatch(main):
                return _parsed(slot, found.groupdict())
    raise UnsettledError(Reason.WORDING)


def _parsed(slot: Slot, parts: dict[str, str]) -> ParsedQuestion:
    actor, predicate = parts.get("actor") or "", parts.get("predicate") or ""
    if "both" in parts:
        actor, predicate = english.split_subject(parts["both"]) or ("", "do")
        if predicate.split()[0] == "do":
            raise UnsettledError(Reason.WORDING)
    return ParsedQuestion(slot, read_actor(actor), predicate)


def _read_anchor(text: str, parsed: ParsedQuestion) -> Phrase:
    if quoted := _QUOTE.fullmatch(text):
        lead = quoted["lead"].strip()
        if _SPEAKS.fullmatch(lead) or re.fullmatch(r"(?:the (?:line|words|subtitle|caption)|台词)?", lead):
            return Phrase(quote=plain(quoted["words"]))
        raise UnsettledError(Reason.WORDING)
    clauses = read(text, subject_first=not is_gerund(text.partition(" ")[0].lower()))
    if not clauses or re.search(r"\btimes?\b|次", text):
        raise UnsettledError(Reason.WORDING)
    return Phrase(tuple(_by(clause, parsed.actor) for clause in clauses))
