"""Reads what follows an English verb: its particles, its objects and their prepositions."""

from hardbank.services.mirror_gen.local import lexicon
from hardbank.services.mirror_gen.local.clauses import Group
from hardbank.services.mirror_gen.local.words import is_adverb, noun_lemma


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
