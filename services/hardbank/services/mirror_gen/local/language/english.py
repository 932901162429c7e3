"""Reads English text as clauses. Where it misreads, the clause fits no phrase surely, and the writer declines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hardbank.services.mirror_gen.local.language import lexicon
from hardbank.services.mirror_gen.local.language.actors import kind_of, read_actor
from hardbank.services.mirror_gen.local.language.clauses import THING, Clause, Group, Mood
from hardbank.services.mirror_gen.local.language.words import (
    TOKEN,
    is_adverb,
    is_aside,
    is_finite,
    is_gerund,
    is_known,
    noun_lemma,
    verb_lemma,
)

_SENTENCE = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)[.!?;](?:\s+|$)")
_JOINT = re.compile(
    r"((?:,|\b(?:and|then|but|or|while|whilst|as|when|after|before|until|because|so|if|unless|which|who|without"
    r"|instead of|rather than|having|once(?! more| again)(?: done| finished)?)\b)"
    r"(?:[\s,]*\b(?:and|then|but|while|as|when|after|before|which|who)\b)*)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"^(?:(?:the|this) (?:image|video|clip|scene|frame|picture) (?:show|depict|capture|feature|display)\w*|we see) ",
    re.IGNORECASE,
)
_AFTER_THAT = re.compile(r"\bafter (?:that|this|a (?:while|moment))(?=,| (?:s?he|they|the|an?)\b)", re.IGNORECASE)
_STOPS_AND = re.compile(r"^(.+?) (?:stops|stopped|finishes|finished) (\w+ing\b.*?),? and (?:then )?(.+)")
_JOINT_MOODS = (
    (re.compile(r"without|instead|rather"), Mood.DENIED),
    (re.compile(r"after|before|until|because|having|once"), Mood.UNDATED),
    (re.compile(r"\b(?:if|unless|or|which|who|so)\b"), Mood.UNSURE),
)


def read(text: str, subject_first: bool = True) -> list[Clause]:
    """Its clauses in order. `subject_first` settles whether "water boils" has a subject or an object."""
    clauses: list[Clause] = []
    text = re.sub(r"n't\b", " not", text.replace("’", "'").replace("can't", "cannot")).replace("cannot", "can not")
    for sentence in _SENTENCE.split(text):
        step = clauses[-1].step if clauses else 0
        clauses += _read_sentence(_simplified(sentence), step, subject_first)
    return clauses


def split_subject(text: str) -> tuple[str, str] | None:
    """Cuts "the dog pick up" before its bare verb."""
    tokens = text.split()
    lower = [token.lower() for token in tokens]
    verbs = [i for i in _verb_slots(lower) if verb_lemma(lower[i]) == lower[i] and kind_of(lower[i]) == THING]
    return (" ".join(tokens[: verbs[0]]), " ".join(tokens[verbs[0] :])) if verbs else None


def _simplified(sentence: str) -> str:
    sentence = _AFTER_THAT.sub("then", _LEAD_IN.sub("", sentence.strip()))
    return _STOPS_AND.sub(r"\1 \3 after \2", sentence)


def _read_sentence(sentence: str, step: int, subject_first: bool) -> list[Clause]:
    clauses: list[Clause] = []
    undated = not lexicon.OTHER_TIMES.isdisjoint(TOKEN.findall(sentence.lower()))
    for joint, piece in _pieces(sentence, subject_first):
        clause = _read_clause(piece, subject_first and not clauses)
        if clause is None:
            continue
        step += bool(re.search(r"\bthen\b", joint) or re.match(r"\s*(?:next|later|finally)\b", piece, re.IGNORECASE))
        mood = next((mood for pattern, mood in _JOINT_MOODS if pattern.search(joint)), clause.mood)
        if clauses and clause.actor is None:
            # "She wants to sit and eat" denies both, but "she does not sit and eats" only the first.
            bare = piece.split()[0].lower() == clause.lemma
            if mood is Mood.DONE and (bare or joint == "and") and clauses[-1].mood is not Mood.DONE:
                mood = clauses[-1].mood if bare or clauses[-1].mood is Mood.UNDATED else Mood.UNSURE
            clause = replace(clause, actor=clauses[-1].actor)
        clauses.append(replace(clause, step=step, mood=Mood.UNDATED if undated else mood))
    # "After washing up, she leaves" names its actor late.
    late = next((clause.actor for clause in clauses if clause.actor), None)
    return [replace(clause, actor=late) if late and not clause.actor else clause for clause in clauses]


def _pieces(sentence: str, subject_first: bool) -> list[tuple[str, str]]:
    """Each clause's text with the words that join it on. "The cup and the plate" stays whole."""
    parts = _JOINT.split(sentence)
    pieces: list[tuple[str, str]] = []
    for joint, piece in zip(["", *parts[1::2]], parts[::2], strict=True):
        joint = joint.lower()
        if joint == "and" and pieces and not _both_act(pieces[-1][1], piece, subject_first and len(pieces) == 1):
            pieces[-1] = (pieces[-1][0], f"{pieces[-1][1]}and{piece}")
        elif pieces and not TOKEN.search(pieces[-1][1]):
            pieces[-1] = (f"{pieces[-1][0]} {joint}".strip(), piece)
        else:
            pieces.append((joint, piece))
    return pieces


def _both_act(left: str, right: str, subject_first: bool) -> bool:
    words = TOKEN.findall(right.lower())
    if len(words) == 1 and verb_lemma(words[0]) == words[0] and subject_first:
        return False
    return _read_clause(left, subject_first) is not None and _read_clause(right, False) is not None


def _read_clause(text: str, subject_first: bool) -> Clause | None:
    tokens = TOKEN.findall(text)
    lower = [token.lower() for token in tokens]
    start = _find_verb(tokens, lower, subject_first)
    if start is None:
        return None
    main = _main_verb(lower, start)
    lemma = verb_lemma(lower[main]) or lower[main]
    if lower[main] == "lay" and lexicon.DETERMINERS.intersection(lower[main + 1 : main + 2]):
        lemma = "lay"
    actor = None if lower[0] in lexicon.PREPOSITIONS and not start else read_actor(_subject(tokens[:start]))
    rest = tokens[main + 1 :]
    if "by" in lower[main:] and lexicon.BE.intersection(lower[start:main]) and not is_gerund(lower[main]):
        by = lower.index("by", main)
        actor, rest = read_actor(" ".join(tokens[by + 1 :])), [*lower[:start], *tokens[main + 1 : by]]
    verb, particles, groups = read_predicate(lemma, [token.lower() for token in rest])
    words = {verb.split()[0], *(word for group in groups for word in group.words)}
    words |= {verb_lemma(word) or word for word in lower[main + 1 :] if word not in lexicon.BEFORE_A_NOUN}
    return Clause(
        actor,
        verb,
        particles,
        groups,
        _mood(lower, main, lemma),
        words=frozenset(words),
        lemma=lemma,
        rest=" ".join(token for token in rest if token.lower() not in ("again", "too", "first", "next")),
    )


def _subject(tokens: list[str]) -> str:
    """Without a leading "in the kitchen"."""
    if tokens and tokens[0].lower() in lexicon.PREPOSITIONS:
        starts = [i for i, token in enumerate(tokens) if i > 1 and token.lower() in ("a", "the", *lexicon.PRONOUNS)]
        tokens = tokens[starts[0] :] if starts else tokens
    return " ".join(tokens)


def _find_verb(tokens: list[str], lower: list[str], subject_first: bool) -> int | None:
    """Where the subject ends."""
    first = next((i for i, token in enumerate(tokens) if not is_aside(token)), None)
    if first is None:
        return None
    slots = [i for i in _verb_slots(lower) if i > first and not is_aside(tokens[i])]
    finite = next((i for i in slots if _agrees(lower, i, first)), None)
    if _opens_with_verb(lower[first]):
        next_acts = finite is not None and all(map(is_aside, tokens[first + 1 : finite]))
        if not (next_acts and _is_subject(tokens[first:], subject_first)):
            return first
    return finite or next((i for i in slots if is_gerund(lower[i]) and lower[i] != "wearing"), None)


def _is_subject(tokens: list[str], subject_first: bool) -> bool:
    """Both of the first two words can be verbs. "Rose sits" and "water boils" have a subject, "waters plants" none."""
    word = tokens[0].lower()
    if word in lexicon.AUXILIARIES or word.endswith(("ing", "ed")):
        return False
    if word in lexicon.VERB_LIKE_NAMES or not is_known(word):
        return subject_first or tokens[0] != word
    return verb_lemma(word) == word and (subject_first or (tokens[0] != word and len(tokens) > 2))


def _opens_with_verb(word: str) -> bool:
    if word in lexicon.AUXILIARIES:
        return True
    return (
        word not in lexicon.BEFORE_A_NOUN
        and verb_lemma(word) is not None
        and (kind_of(word) == THING or "cook" in word)
    )


def _verb_slots(lower: Sequence[str]) -> Iterator[int]:
    for i in range(1, len(lower)):
        if (
            lower[i - 1] not in lexicon.BEFORE_A_NOUN
            and not lower[i - 1].endswith("'s")
            and lower[i] not in lexicon.BEFORE_A_NOUN
        ):
            yield i


def _agrees(lower: list[str], i: int, first: int) -> bool:
    """Whether the word can be the finite verb of what stands before it."""
    word = lower[i]
    if word in lexicon.AUXILIARIES:
        return True
    if lower[i + 1 : i + 2] == ["of"]:
        return False  # "A wide shot of the yard"
    if any(is_gerund(other) and other != "wearing" for other in lower[first + 1 : i]) and (
        is_gerund(lower[i - 1]) or i == len(lower) - 1
    ):
        return False  # "A man washing dishes"
    if lower[first] in lexicon.PRONOUNS or kind_of(lower[i - 1]) == "they" or "and" in lower[:i]:
        return verb_lemma(word) is not None and not is_gerund(word) and kind_of(word) == THING
    return is_finite(word) and (kind_of(word) == THING or kind_of(lower[i - 1]) != THING)


def _main_verb(lower: list[str], start: int) -> int:
    """Skips "is", "does not" and "starts to"."""
    word = lower[start]
    skipped: tuple[str, ...] = ("to", "seen", "shown", "about") if word in lexicon.BE else ("to",)
    if word in lexicon.BE and re.search(r"\bgoing to (?!(?:the|an?|his|her|their|bed|work|school)\b)", " ".join(lower)):
        skipped += ("going",)
    after = (i for i in range(start + 1, len(lower)) if lower[i] not in skipped and not is_aside(lower[i]))
    following = next(after, None)
    if following is None or lower[following] in lexicon.BEFORE_A_NOUN or not verb_lemma(lower[following]):
        return start
    linked = "to" in lower[start:following] or is_gerund(lower[following])
    if word in lexicon.BE | lexicon.HAVE:
        helps = (
            linked or lower[following] in lexicon.BE or (is_finite(lower[following]) and lower[following][-1] != "s")
        )
    elif word in lexicon.DO:
        helps = following > start + 1
    else:
        helps = word in lexicon.MODALS or (linked and verb_lemma(word) in lexicon.ONSETS | {"appear", "seem"})
    return _main_verb(lower, following) if helps else start


def _mood(lower: list[str], main: int, lemma: str) -> Mood:
    before = set(lower[:main])
    if before & lexicon.DENIALS or lemma in lexicon.UNDONE or {"about", "to"} <= before or "not" in lower[main:]:
        return Mood.DENIED
    if {"no", "nothing"} & set(lower[main:]) or (
        lemma in ("like", "need", "have") and "to" in lower[main + 1 : main + 2]
    ):
        return Mood.DENIED
    if lower[main + 1 : main + 2] == ["about"] and any(map(is_gerund, lower[main + 2 : main + 3])):
        return Mood.DENIED  # "talks about leaving"
    if "had" in before or "will" in before or {"going", "to"} <= before:
        return Mood.UNDATED
    if before & (lexicon.HEDGES | lexicon.MODALS | {"appears", "seems"}) and not before & {"seen", "shown"}:
        return Mood.UNSURE
    return Mood.DONE


def read_predicate(lemma: str, rest: list[str]) -> tuple[str, frozenset[str], tuple[Group, ...]]:
    rest = [word for word in rest if word != "first" and not is_adverb(word)]
    if lemma in ("go", "walk", "come", "step") and (rest[:1] == ["into"] or rest[:2] == ["out", "of"]):
        lemma, rest = ("enter", rest[1:]) if rest[0] == "into" else ("leave", rest[2:])
    marked = [i for i in range(len(rest)) if _is_particle(lemma, rest, i)]
    particles = {rest[i] for i in marked}
    groups = _groups([word for i, word in enumerate(rest) if i not in marked])
    verb = lexicon.SAME_VERB.get(lemma, lemma)
    for particle in sorted(particles):
        if same := lexicon.SAME_VERB.get(f"{verb} {particle}"):
            verb, particles = same, particles - {particle}
    verb, *implied = verb.split()
    return verb, frozenset({*particles, *implied}), groups


def _is_particle(lemma: str, rest: list[str], i: int) -> bool:
    if i and rest[i - 1] in lexicon.DETERMINERS and (rest[i - 1] != "her" or rest[i] == "back"):
        return False  # "the back door"
    if rest[i] in ("on", "in", "over"):
        return i == len(rest) - 1 or (i == 0 and lemma in ("turn", "switch", "put", "plug", "try"))
    return rest[i] in lexicon.PARTICLES


def _groups(rest: list[str]) -> tuple[Group, ...]:
    groups: list[Group] = []
    preposition, words = "", list[str]()
    for word in [*rest, "and"]:
        if word == "of" and words and words[-1] in lexicon.PORTIONS:
            continue
        ends = word in lexicon.PREPOSITIONS or word == "and" or word in lexicon.DETERMINERS
        if ends and words:
            groups.append(Group(preposition, tuple(words)))
            words = []
        if word in lexicon.PREPOSITIONS:
            preposition = lexicon.SAME_PREPOSITION.get(word, word)
        elif not ends:
            words.append(noun_lemma(word.removesuffix("'s")))
    return tuple(groups)
