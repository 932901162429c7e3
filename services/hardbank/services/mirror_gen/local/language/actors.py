"""Reads an English noun phrase as an actor."""

from hardbank.services.mirror_gen.local.language import lexicon
from hardbank.services.mirror_gen.local.language.clauses import PERSON, THING, Actor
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
