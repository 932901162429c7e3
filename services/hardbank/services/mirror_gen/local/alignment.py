"""Finds where on a timeline a phrase surely is, and where else it may be."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hardbank.services.mirror_gen.local.language import chinese, lexicon, similarity
from hardbank.services.mirror_gen.local.language.clauses import Actor, Clause, Fit, Mood, Similarity, actor_fit
from hardbank.services.mirror_gen.local.language.words import verb_lemma
from hardbank.services.mirror_gen.local.timeline import Event, Timeline, speaker

# Cosines of all-MiniLM-L6-v2. A phrase that already has a sure place needs more to be suspected of a second.
_SYNONYM = 0.82
_CLOSE_WORDS = {"unplaced": 0.5, "wary": 0.6, "placed": 0.7}
_CLOSE_GISTS = {"unplaced": 0.5, "wary": 0.65, "placed": 0.8}
# On a longer timeline, only events that share a word with a phrase are compared with it by meaning.
_MAX_EMBEDDED = 400


Embed = Callable[[Sequence[str]], NDArray[np.float32]]


class EmbeddingCache:
    """Embeddings, each asked for only once."""

    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self._vectors: dict[str, NDArray[np.float32]] = {}

    def load(self, texts: Iterable[str]) -> None:
        if missing := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(missing, self._embed(missing), strict=True))

    def cosine(self, one: str, other: str) -> float:
        """Both texts must have been loaded."""
        return float(self._vectors[one] @ self._vectors[other])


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
class _Candidate:
    """An event that the words do not rule out. `pairs` are the texts whose meanings decide."""

    event: Event
    fit: Fit
    pairs: tuple[tuple[str, str], ...] = ()

    @property
    def sure(self) -> bool:
        return self.fit >= Fit.SURE and not self.pairs


class Aligner:
    """Matches a question's phrases with the events of a timeline.

    An author means the phrases as different events, so an event that fits one well is ruled out for the others.
    `wary` turns that off, for generated phrases, which may be one event in other words.
    """

    def __init__(self, timeline: Timeline, embed: Embed, *, wary: bool = False) -> None:
        self._wary = wary
        self.timeline = timeline
        self.embeddings = EmbeddingCache(embed)
        self._found: dict[Phrase, list[_Candidate]] = {}

    def by_words(self, phrases: Sequence[Phrase]) -> list[Places]:
        """Their places without embeddings, which can add to them but take none away."""
        return self._share_out(
            [[candidate for candidate in self._candidates(phrase) if not candidate.pairs] for phrase in phrases]
        )

    def by_meaning(self, phrases: Sequence[Phrase]) -> list[Places]:
        found = [self._candidates(phrase) for phrase in phrases]
        taken = {
            candidate.event for candidates in found for candidate in candidates if candidate.sure and not self._wary
        }
        found = [
            [candidate for candidate in candidates if not (candidate.pairs and candidate.event in taken)]
            for candidates in found
        ]
        self.embeddings.load(
            text for candidates in found for candidate in candidates for pair in candidate.pairs for text in pair
        )
        return self._share_out([self._weigh(candidates) for candidates in found])

    def needs_a_synonym(self, phrase: Phrase) -> bool:
        candidates = self._candidates(phrase)
        return not any(candidate.sure for candidate in candidates) and any(
            candidate.fit >= Fit.SURE for candidate in candidates
        )

    def may_hold(self, phrase: Phrase) -> bool:
        """A quick test that reads no clause: False when the phrase's verb is nowhere on the timeline."""
        if phrase.quote or any(clause.chinese or clause.verb == "go" for clause in phrase.clauses):
            return True
        verbs = {verb_lemma(word) for word in self.timeline.vocabulary}
        verbs |= {same.split()[0] for verb, same in lexicon.SAME_VERB.items() if verb.split()[0] in verbs}
        return all(clause.verb in verbs or clause.verb == "leave" for clause in phrase.clauses)

    def _share_out(self, found: list[list[_Candidate]]) -> list[Places]:
        best = _best_fits(found)
        return [_places(candidates, _best_fits([candidates]) if self._wary else best) for candidates in found]

    def _candidates(self, phrase: Phrase) -> list[_Candidate]:
        if phrase not in self._found:
            self._found[phrase] = self._quoted(phrase) or self._described(phrase)
        return self._found[phrase]

    def _quoted(self, phrase: Phrase) -> list[_Candidate]:
        if not phrase.quote.strip():
            return []
        lines = [line for line in self.timeline.lines if phrase.quote in line.plain]
        whole = any(line.plain == phrase.quote for line in lines)
        # Part of a line is a quotation of it only where the phrase is not also read as an event: "not" may precede.
        partial = Fit.MAYBE if whole or phrase.clauses else Fit.SURE
        candidates = []
        for line in lines if whole or not phrase.clauses else ():
            fit = Fit.EXACT if line.plain == phrase.quote else partial
            if phrase.speaker:
                who = speaker(line)
                fit = min(fit, actor_fit(phrase.speaker, who) if who else Fit.MAYBE)
            candidates.append(_Candidate(self.timeline.quotable[line], fit))
        if candidates and phrase.clauses:
            repeats = (
                candidate
                for candidate in self._described(phrase)
                if candidate.sure and candidate.event.line not in lines
            )
            candidates += [replace(candidate, fit=Fit.MAYBE) for candidate in repeats]
        return [candidate for candidate in candidates if candidate.fit]

    def _described(self, phrase: Phrase) -> list[_Candidate]:
        parts = [self._clause_candidates(clause) for clause in phrase.clauses]
        if len(parts) < 2:
            return parts[0] if parts else []
        # A phrase of several clauses is surely only where one line has them all.
        whole = set.intersection(*({candidate.event.line for candidate in part if candidate.sure} for part in parts))
        candidates = [candidate for part in parts for candidate in part]
        return [
            candidate if candidate.event.line in whole else replace(candidate, fit=min(candidate.fit, Fit.MAYBE))
            for candidate in candidates
        ]

    def _clause_candidates(self, clause: Clause) -> list[_Candidate]:
        words = clause.words | lexicon.MOTIONS if clause.verb == "go" else clause.words
        candidates = [candidate for event in self.timeline.sharing(words) if (candidate := _candidate(clause, event))]
        placed = any(candidate.sure for candidate in candidates)
        if not placed and len(self.timeline.events) <= _MAX_EMBEDDED:
            candidates = [candidate for event in self.timeline.events if (candidate := _candidate(clause, event))]
        if not clause.chinese:
            return candidates
        # No embedding can settle what the characters leave open.
        kept = [candidate for candidate in candidates if candidate.fit > Fit.OPEN or self._wary or not placed]
        return [replace(candidate, fit=max(candidate.fit, Fit.MAYBE)) for candidate in kept]

    def _weigh(self, candidates: list[_Candidate]) -> list[_Candidate]:
        placed = any(candidate.sure for candidate in candidates)
        weighed = [
            _Candidate(candidate.event, self._fit(candidate, placed)) if candidate.pairs else candidate
            for candidate in candidates
        ]
        return [candidate for candidate in weighed if candidate.fit]

    def _fit(self, candidate: _Candidate, placed: bool) -> Fit:
        cosine = min(self.embeddings.cosine(*pair) for pair in candidate.pairs)
        standing = "unplaced" if not placed else "wary" if self._wary else "placed"
        if candidate.fit is Fit.OPEN:
            return Fit.MAYBE if cosine >= _CLOSE_GISTS[standing] else Fit.NO
        # A timeline that uses both words means two things by them.
        if cosine >= _SYNONYM and not any(word in self.timeline.vocabulary for word, _ in candidate.pairs):
            return min(candidate.fit, Fit.SURE)
        return Fit.MAYBE if cosine >= _CLOSE_WORDS[standing] else Fit.NO


def _candidate(phrase: Clause, event: Event) -> _Candidate | None:
    seen = event.clause
    if seen is None or (seen.mood is Mood.DENIED) != (phrase.mood is Mood.DENIED):
        return None
    who = actor_fit(phrase.actor, seen.actor)
    # "The door opens" may be "she opens the door".
    if not who and not (phrase.actor and phrase.actor.head in seen.words and phrase.verb == seen.verb):
        return None
    found = _compare(phrase, seen)
    if found.fit is Fit.OPEN:
        return _Candidate(event, Fit.OPEN, () if phrase.chinese else ((phrase.gist, seen.gist),))
    certain = who is Fit.SURE and seen.mood is phrase.mood and seen.mood in (Mood.DONE, Mood.DENIED)
    return _Candidate(event, found.fit if certain else min(found.fit, Fit.MAYBE), found.rivals) if found.fit else None


def _compare(phrase: Clause, seen: Clause) -> Similarity:
    if phrase.chinese != seen.chinese:
        return Similarity(Fit.MAYBE)  # Nothing here can tell a translation from another event.
    return chinese.compare(phrase, seen) if phrase.chinese else similarity.compare(phrase, seen)


def _best_fits(found: list[list[_Candidate]]) -> dict[Event, Fit]:
    best: dict[Event, Fit] = {}
    for candidate in (candidate for candidates in found for candidate in candidates):
        best[candidate.event] = max(candidate.fit, best.get(candidate.event, Fit.NO))
    return best


def _places(candidates: list[_Candidate], best: dict[Event, Fit]) -> Places:
    exact = any(candidate.fit is Fit.EXACT for candidate in candidates)
    sure = [
        candidate.event
        for candidate in candidates
        if candidate.sure and not (exact and candidate.fit < best[candidate.event])
    ]
    maybe = [candidate.event for candidate in candidates if best[candidate.event] is Fit.MAYBE]
    return Places(tuple(dict.fromkeys(sure)), tuple(dict.fromkeys(maybe)))
