"""Reads an English noun phrase as an actor, and works out whom each "she" and "the man" of a timeline stands for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hardbank.services.mirror_gen.local.language import lexicon
from hardbank.services.mirror_gen.local.language.clauses import PERSON, THING, Actor, Clause, Fit, actor_fit
from hardbank.services.mirror_gen.local.language.words import TOKEN, is_aside, is_gerund, is_known, noun_lemma


def read_actor(text: str) -> Actor | None:
    tokens = [token for token in TOKEN.findall(text) if not is_aside(token)]
    lower = [token.lower() for token in tokens]
    if len(lower) == 1 and lower[0] in lexicon.PRONOUNS:
        return Actor(lower[0], lower[0])
    ends = (
        i for i, word in enumerate(lower) if i and (word in lexicon.BEFORE_A_NOUN or word in ("wearing", "dressed"))
    )
    end = next(ends, len(lower))
    end = next((i for i in range(1, end) if is_gerund(lower[i]) and kind_of(lower[i - 1]) != THING), end)
    if not end:
        return None
    last = lower[end - 1]
    named = tokens[end - 1][0].isupper() and _is_name(lower[:end])
    head = last if named else noun_lemma(last)
    kind = "they" if "and" in lower[: end + 1] else PERSON if named else kind_of(last)
    traits = {noun_lemma(word) for word in lower if word not in lexicon.DETERMINERS | lexicon.PREPOSITIONS}
    shown = tokens if named or lower[0] not in lexicon.DETERMINERS else [lower[0], *tokens[1:]]
    traits -= {head, noun_lemma(last), "wearing", "dressed"}
    return Actor(" ".join(shown), kind, head, frozenset(traits), named)


def kind_of(word: str) -> str:
    lemma = noun_lemma(word)
    kinds = ((lexicon.SHE, "she"), (lexicon.HE, "he"), (lexicon.ROLES, PERSON), (lexicon.ANIMALS, "it"))
    kind = next((kind for nouns, kind in kinds if lemma in nouns), THING)
    plural = kind != THING and word != lemma and lexicon.SAME_WORD.get(word) != lemma
    return "they" if plural or word in lexicon.CROWDS else kind


def _is_name(lower: list[str]) -> bool:
    if lower[0] in lexicon.DETERMINERS or lower[-1] in lexicon.SCENERY:
        return False
    return kind_of(lower[-1]) == THING or not is_known(lower[-1])


def resolve(clauses: Sequence[Clause]) -> list[Clause]:
    """The clauses with one Actor for each identity. An actor that could be either of two is marked vague."""
    clauses = _with_people(clauses)
    actors = _Actors(clauses)
    resolved: list[Clause] = []
    for clause in clauses:
        actor = actors.identify(clause.actor, resolved[-1] if resolved else None)
        resolved.append(clause if actor is clause.actor else replace(clause, actor=actor))
    return resolved


def _with_people(clauses: Sequence[Clause]) -> list[Clause]:
    """An unknown noun that handles things is a person: a courier does, and a kettle does not."""
    handled: dict[str, set[str]] = {}
    for clause in clauses:
        if clause.actor and _handles(clause):
            handled.setdefault(clause.actor.head, set()).add(clause.gist)
    people = {head for head, gists in handled.items() if len(gists) > 1 or head.endswith(("er", "ist", "ian"))}
    return [
        replace(clause, actor=replace(clause.actor, kind=PERSON))
        if clause.actor and clause.actor.kind == THING and clause.actor.head in people
        else clause
        for clause in clauses
    ]


def _handles(clause: Clause) -> bool:
    """Whether an unknown noun does something to an object."""
    actor = clause.actor
    if actor is None or actor.kind != THING or actor.head in lexicon.SCENERY or clause.verb in ("be", "have"):
        return False
    return any(not group.preposition for group in clause.groups)


class _Actors:
    """The actors of a timeline, and those that were mentioned so far."""

    def __init__(self, clauses: Sequence[Clause]) -> None:
        self._by_head: dict[str, list[Actor]] = {}
        for actor in dict.fromkeys(clause.actor for clause in clauses):
            if actor and actor.head:
                self._by_head.setdefault(actor.head, []).append(actor)
        # Where most lines have a subject, one that seems to have none was probably misread. Chinese often drops it.
        self._terse = 2 * sum(clause.actor is None or clause.chinese for clause in clauses) > len(clauses)
        # An unknown Chinese subject stays in its predicate, and shows itself by starting several.
        unknown = {clause.verb for clause in clauses if clause.chinese and clause.actor and not clause.actor.text}
        self._strangers = {start for start, count in Counter(verb[:2] for verb in unknown).items() if count > 1}
        self._met: dict[Actor, None] = {}
        self._genders: dict[Actor, str] = {}
        self._latest: Actor | None = None

    def identify(self, actor: Actor | None, previous: Clause | None) -> Actor | None:
        if actor is None:
            return self._latest if self._terse else replace(self._latest or Actor("", THING), vague=True)
        if actor.head:
            actor = self._fullest(actor)
            if actor.kind != THING and not actor.vague:
                self._met[actor] = None
        elif actor.kind in ("she", "he", "it"):
            actor = self._antecedent(actor, previous)
        if actor.kind != THING:
            self._latest = actor
        return actor

    def _fullest(self, actor: Actor) -> Actor:
        """Reads "the man" as "the man in red", unless there is also a man in blue."""
        fuller = [
            other
            for other in self._by_head[actor.head]
            if actor.traits < other.traits and actor.kind == other.kind and not other.traits & lexicon.ORDINALS
        ]
        if not fuller:
            return actor
        fullest = max(fuller, key=lambda other: len(other.traits))
        return fullest if all(other.traits <= fullest.traits for other in fuller) else replace(actor, vague=True)

    def _antecedent(self, pronoun: Actor, previous: Clause | None) -> Actor:
        fitting = [
            actor
            for actor in self._met
            if actor_fit(pronoun, actor) is Fit.SURE and self._genders.get(actor, pronoun.kind) == pronoun.kind
        ]
        latest = self._latest
        stranger = previous and (_handles(previous) or (previous.chinese and previous.verb[:2] in self._strangers))
        if stranger and pronoun.kind != "it":
            return replace(pronoun, vague=True)
        if latest and not latest.head and latest.kind == pronoun.kind:
            return latest
        if len(fitting) > 1:
            # "The man hands the boy a cup. He drinks."
            rival = previous and any(actor.head in previous.words for actor in fitting)
            doubtful = latest and latest.named and any(actor.kind == pronoun.kind for actor in fitting)
            fitting = [latest] if latest in fitting and latest and not (rival or doubtful) else fitting
        if len(fitting) != 1:
            return replace(pronoun, vague=bool(fitting))
        if previous and _mentions_another(previous, pronoun, fitting[0]):
            return replace(pronoun, vague=True)
        self._genders[fitting[0]] = pronoun.kind
        return fitting[0]


def _mentions_another(clause: Clause, pronoun: Actor, actor: Actor) -> bool:
    nouns = {"she": lexicon.SHE, "he": lexicon.HE}.get(pronoun.kind, lexicon.ANIMALS)
    return bool(clause.words & nouns - {actor.head})
