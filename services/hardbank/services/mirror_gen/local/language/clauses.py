"""What a piece of text says, in either language: who does what, and whether it really happens."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from hardbank.services.mirror_gen.local.language import lexicon

# An actor's kind is the pronoun that stands for it, or one of these.
PERSON = "person"  # Of unknown gender.
THING = "thing"  # A noun that the rules do not know, which may yet be a person.
ANY_PLACE = "*"  # Stands for any preposition of place.


class Fit(IntEnum):
    """How well a phrase fits an event."""

    NO = 0
    OPEN = 1  # The words do not tell, though their meaning may.
    MAYBE = 2
    SURE = 3
    EXACT = 4


class Mood(Enum):
    DONE = auto()
    DENIED = auto()  # Negated, or only intended.
    UNSURE = auto()  # It may happen here.
    UNDATED = auto()  # It happens, but is told out of order.


@dataclass(frozen=True)
class Actor:
    text: str = field(compare=False)
    kind: str
    head: str = ""  # Empty for a pronoun.
    traits: frozenset[str] = frozenset()
    named: bool = field(default=False, compare=False)
    vague: bool = False  # It could be more than one of the timeline's actors.


@dataclass(frozen=True)
class Group:
    """An object, or a preposition with its noun. The head noun is the last word."""

    preposition: str
    words: tuple[str, ...]


@dataclass(frozen=True)
class Clause:
    actor: Actor | None
    verb: str  # In Chinese, the whole predicate.
    particles: frozenset[str] = frozenset()
    groups: tuple[Group, ...] = ()
    mood: Mood = Mood.DONE
    chinese: bool = False
    step: int = field(default=0, compare=False)  # Goes up at each "then" of its text.
    words: frozenset[str] = field(default=frozenset(), compare=False)  # The predicate's lemmas or characters.
    lemma: str = field(default="", compare=False)  # The verb before synonyms are merged.
    rest: str = field(default="", compare=False)  # What follows the verb, as written. In Chinese, the predicate.

    @property
    def gist(self) -> str:
        return f"{self.lemma} {self.rest}".strip()


@dataclass(frozen=True)
class Similarity:
    """A fit that holds if each pair of rival words names one thing."""

    fit: Fit
    rivals: tuple[tuple[str, str], ...] = ()


def contrast(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """Whether each side has its own colour, number, size or the like."""
    ours, theirs = ours - theirs, theirs - ours
    if any(map(str.isdigit, ours)) and any(map(str.isdigit, theirs)):
        return True
    return any(ours & kind and theirs & kind for kind in lexicon.CONTRASTS)


def actor_fit(asked: Actor | None, seen: Actor | None) -> Fit:
    """Whether the actor that a question names is the one that the timeline names."""
    if asked is None or seen is None:
        return Fit.SURE
    # The timeline can show that a noun unknown to the rules is a person.
    promoted = asked.head == seen.head and {asked.kind, seen.kind} == {THING, PERSON}
    fit = Fit.SURE if promoted else _kind_fit(asked.kind, seen.kind)
    if asked.head and seen.head:
        fit = min(fit, _head_fit(asked, seen), _trait_fit(asked.traits, seen.traits))
    return min(fit, Fit.MAYBE) if seen.vague else fit


def _kind_fit(one: str, other: str) -> Fit:
    kinds = {one, other}
    if len(kinds) == 1 or kinds in ({PERSON, "she"}, {PERSON, "he"}, {THING, "it"}):
        return Fit.SURE
    return Fit.MAYBE if THING in kinds or "they" in kinds else Fit.NO


def _head_fit(asked: Actor, seen: Actor) -> Fit:
    if asked.head in (seen.head, *lexicon.ANYONE) or (asked.head == "child" and seen.head in lexicon.CHILDREN):
        return Fit.SURE
    if "they" in (asked.kind, seen.kind):
        return Fit.MAYBE
    # "The chef" may be "the man" or "Tom", but is not "the waiter".
    alike = asked.named == seen.named and (asked.kind == PERSON) == (seen.kind == PERSON)
    return Fit.NO if alike and seen.head not in lexicon.ANYONE else Fit.MAYBE


def _trait_fit(asked: frozenset[str], seen: frozenset[str]) -> Fit:
    if asked <= seen or not (seen or asked & lexicon.ORDINALS):
        return Fit.SURE
    return Fit.NO if contrast(asked, seen) else Fit.MAYBE
