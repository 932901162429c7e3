"""Finds where on a timeline a phrase surely is, and where else it may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hardbank.services.mirror_gen.local import chinese, lexicon, similarity
from hardbank.services.mirror_gen.local.clauses import Actor, Clause, Fit, Likeness, Mood, actor_fit
from hardbank.services.mirror_gen.local.meanings import Meanings
from hardbank.services.mirror_gen.local.timeline import Event, Timeline, speaker
from hardbank.services.mirror_gen.local.words import verb_lemma

# Cosines of all-MiniLM-L6-v2. A phrase that already has a sure place needs more to be suspected of a second.
_SYNONYM = 0.82
_CLOSE_WORDS = {"unplaced": 0.5, "wary": 0.6, "placed": 0.7}
_CLOSE_GISTS = {"unplaced": 0.5, "wary": 0.65, "placed": 0.8}
# On a longer timeline, only events that share a word with a phrase are compared with it by meaning.
_MAX_EMBEDDED = 400


@dataclass(frozen=True)
class Phrase:
    """An anchor or an option."""

    clauses: tuple[Clause, ...] = ()
    quote: str = ""  # Its plain words, where it is to be found word for word.
    speaker: Actor | None = None


@dataclass(frozen=True)
class Places:
    sure: tuple[Event, ...]
    maybe: tuple[Event, ...]


@dataclass(frozen=True)
class _Lead:
    """An event that the words do not rule out. `pairs` are the texts whose meanings decide."""

    event: Event
    fit: Fit
    pairs: tuple[tuple[str, str], ...] = ()

    @property
    def sure(self) -> bool:
        return self.fit >= Fit.SURE and not self.pairs


class Placer:
    """A question's author means its phrases as different events, so one that fits an event well clears the others
    of being there. `wary` is for phrases that have no such author, and may be one event in other words.
    """

    def __init__(self, timeline: Timeline, meanings: Meanings, *, wary: bool = False) -> None:
        self._wary = wary
        self.timeline = timeline
        self._meanings = meanings
        self._found: dict[Phrase, list[_Lead]] = {}

    def by_words(self, phrases: Sequence[Phrase]) -> list[Places]:
        """Their places without embeddings, which can add to them but take none away."""
        return self._share_out([[lead for lead in self._leads(phrase) if not lead.pairs] for phrase in phrases])

    def by_meaning(self, phrases: Sequence[Phrase]) -> list[Places]:
        found = [self._leads(phrase) for phrase in phrases]
        taken = {lead.event for leads in found for lead in leads if lead.sure and not self._wary}
        found = [[lead for lead in leads if not (lead.pairs and lead.event in taken)] for leads in found]
        self._meanings.load(text for leads in found for lead in leads for pair in lead.pairs for text in pair)
        return self._share_out([self._weigh(leads) for leads in found])

    def hangs_on_a_synonym(self, phrase: Phrase) -> bool:
        leads = self._leads(phrase)
        return not any(lead.sure for lead in leads) and any(lead.fit >= Fit.SURE for lead in leads)

    def may_hold(self, phrase: Phrase) -> bool:
        """A quick test that reads no clause: False when the phrase's verb is nowhere on the timeline."""
        if phrase.quote or any(clause.chinese or clause.verb == "go" for clause in phrase.clauses):
            return True
        verbs = {verb_lemma(word) for word in self.timeline.vocabulary}
        verbs |= {same.split()[0] for verb, same in lexicon.SAME_VERB.items() if verb.split()[0] in verbs}
        return all(clause.verb in verbs or clause.verb == "leave" for clause in phrase.clauses)

    def _share_out(self, found: list[list[_Lead]]) -> list[Places]:
        best = _best_fits(found)
        return [_places(leads, _best_fits([leads]) if self._wary else best) for leads in found]

    def _leads(self, phrase: Phrase) -> list[_Lead]:
        if phrase not in self._found:
            self._found[phrase] = self._quoted(phrase) or self._told(phrase)
        return self._found[phrase]

    def _quoted(self, phrase: Phrase) -> list[_Lead]:
        if not phrase.quote.strip():
            return []
        lines = [line for line in self.timeline.lines if phrase.quote in line.plain]
        whole = any(line.plain == phrase.quote for line in lines)
        # Part of a line is a quotation of it only where the phrase is not also read as an event: "not" may precede.
        partial = Fit.MAYBE if whole or phrase.clauses else Fit.SURE
        leads = []
        for line in lines if whole or not phrase.clauses else ():
            fit = Fit.EXACT if line.plain == phrase.quote else partial
            if phrase.speaker:
                who = speaker(line)
                fit = min(fit, actor_fit(phrase.speaker, who) if who else Fit.MAYBE)
            leads.append(_Lead(self.timeline.quotable[line], fit))
        if leads and phrase.clauses:
            retold = (lead for lead in self._told(phrase) if lead.sure and lead.event.line not in lines)
            leads += [replace(lead, fit=Fit.MAYBE) for lead in retold]
        return [lead for lead in leads if lead.fit]

    def _told(self, phrase: Phrase) -> list[_Lead]:
        parts = [self._clause_leads(clause) for clause in phrase.clauses]
        if len(parts) < 2:
            return parts[0] if parts else []
        # A phrase of several clauses is surely only where one line tells them all.
        whole = set.intersection(*({lead.event.line for lead in part if lead.sure} for part in parts))
        leads = [lead for part in parts for lead in part]
        return [lead if lead.event.line in whole else replace(lead, fit=min(lead.fit, Fit.MAYBE)) for lead in leads]

    def _clause_leads(self, clause: Clause) -> list[_Lead]:
        words = clause.words | lexicon.MOTIONS if clause.verb == "go" else clause.words
        leads = [lead for event in self.timeline.sharing(words) if (lead := _lead(clause, event))]
        placed = any(lead.sure for lead in leads)
        if not placed and len(self.timeline.events) <= _MAX_EMBEDDED:
            leads = [lead for event in self.timeline.events if (lead := _lead(clause, event))]
        if not clause.chinese:
            return leads
        # No embedding can settle what the characters leave open.
        kept = [lead for lead in leads if lead.fit > Fit.OPEN or self._wary or not placed]
        return [replace(lead, fit=max(lead.fit, Fit.MAYBE)) for lead in kept]

    def _weigh(self, leads: list[_Lead]) -> list[_Lead]:
        placed = any(lead.sure for lead in leads)
        weighed = [_Lead(lead.event, self._fit(lead, placed)) if lead.pairs else lead for lead in leads]
        return [lead for lead in weighed if lead.fit]

    def _fit(self, lead: _Lead, placed: bool) -> Fit:
        cosine = min(self._meanings.cosine(*pair) for pair in lead.pairs)
        standing = "unplaced" if not placed else "wary" if self._wary else "placed"
        if lead.fit is Fit.OPEN:
            return Fit.MAYBE if cosine >= _CLOSE_GISTS[standing] else Fit.NO
        # A timeline that uses both words means two things by them.
        if cosine >= _SYNONYM and not any(word in self.timeline.vocabulary for word, _ in lead.pairs):
            return min(lead.fit, Fit.SURE)
        return Fit.MAYBE if cosine >= _CLOSE_WORDS[standing] else Fit.NO


def _lead(phrase: Clause, event: Event) -> _Lead | None:
    told = event.clause
    if told is None or (told.mood is Mood.DENIED) != (phrase.mood is Mood.DENIED):
        return None
    who = actor_fit(phrase.actor, told.actor)
    # "The door opens" may be "she opens the door".
    if not who and not (phrase.actor and phrase.actor.head in told.words and phrase.verb == told.verb):
        return None
    found = _compare(phrase, told)
    if found.fit is Fit.OPEN:
        return _Lead(event, Fit.OPEN, () if phrase.chinese else ((phrase.gist, told.gist),))
    certain = who is Fit.SURE and told.mood is phrase.mood and told.mood in (Mood.DONE, Mood.DENIED)
    return _Lead(event, found.fit if certain else min(found.fit, Fit.MAYBE), found.rivals) if found.fit else None


def _compare(phrase: Clause, told: Clause) -> Likeness:
    if phrase.chinese != told.chinese:
        return Likeness(Fit.MAYBE)  # Nothing here can tell a translation from another event.
    return chinese.compare(phrase, told) if phrase.chinese else similarity.compare(phrase, told)


def _best_fits(found: list[list[_Lead]]) -> dict[Event, Fit]:
    best: dict[Event, Fit] = {}
    for lead in (lead for leads in found for lead in leads):
        best[lead.event] = max(lead.fit, best.get(lead.event, Fit.NO))
    return best


def _places(leads: list[_Lead], best: dict[Event, Fit]) -> Places:
    exact = any(lead.fit is Fit.EXACT for lead in leads)
    sure = [lead.event for lead in leads if lead.sure and not (exact and lead.fit < best[lead.event])]
    maybe = [lead.event for lead in leads if best[lead.event] is Fit.MAYBE]
    return Places(tuple(dict.fromkeys(sure)), tuple(dict.fromkeys(maybe)))
