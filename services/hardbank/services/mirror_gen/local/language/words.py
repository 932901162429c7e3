"""Single words: how text is cut into them, and their forms."""

import re
from functools import lru_cache

from hardbank.services.mirror_gen.local.language import lexicon

TOKEN = re.compile(r"\w+(?:[-']\w+)*")
_HAN = re.compile(r"[\u3400-\u9fff]")
_PLAIN_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
_MARKS_MOOD = (lexicon.DENIALS | lexicon.HEDGES | lexicon.OTHER_TIMES) - {"nobody", "nothing", "no"}
_CACHED = 1 << 16


def is_chinese(text: str) -> bool:
    return _HAN.search(text) is not None


def plain_words(text: str) -> list[str]:
    """Lower-case words without punctuation. Each Chinese character is a word."""
    return _PLAIN_WORD.findall(text.lower())


def is_adverb(word: str) -> bool:
    return word in lexicon.ADVERBS or (word.endswith("ly") and len(word) > 4 and word not in lexicon.NOT_ADVERBS)


@lru_cache(maxsize=_CACHED)
def verb_lemma(word: str) -> str | None:
    """The verb that a lower-case word can be a form of."""
    lemmas = _lemmas(word)
    if "VERB" in lemmas:
        return lemmas["VERB"][0]
    if lemmas or not word.isalpha() or not word.endswith(("ed", "ing", "s")):
        return None
    # A verb that the dictionary lacks: "unplugs", "texted".
    return re.sub(r"(?:(?<=([^lsfz]))\1)?(?:ed|ing)$|(?<=[sxh])es$|(?<!s)s$", "", word) or None


@lru_cache(maxsize=_CACHED)
def noun_lemma(word: str) -> str:
    lemmas = _lemmas(word)
    lemma = min(lemmas["NOUN"], key=len) if "NOUN" in lemmas else word
    return lexicon.SAME_WORD.get(word) or lexicon.SAME_WORD.get(lemma, lemma)


def is_aside(token: str) -> bool:
    """Whether it belongs to neither subject nor verb: "slowly", "never"."""
    word = token.lower()
    if token != word and not is_known(word):
        return word in lexicon.ADVERBS  # "Emily" is no adverb.
    return is_adverb(word) or word in _MARKS_MOOD


def is_known(word: str) -> bool:
    return bool(_lemmas(word))


def is_gerund(word: str) -> bool:
    return word.endswith("ing") and verb_lemma(word) not in (None, word)


def is_finite(word: str) -> bool:
    """Whether it can be the verb of a singular subject: "opens", "opened", "put"."""
    lemma = verb_lemma(word)
    if lemma is None or word.endswith("ing") or word in lexicon.CLOTHES:
        return False
    return lemma != word or inflect(lemma, "VBD") == word


@lru_cache(maxsize=_CACHED)
def inflect(lemma: str, tag: str) -> str:
    """The verb's form for a Penn Treebank tag."""
    from lemminflect import getInflection  # It takes 0.4 s to load.

    return str(next(iter(getInflection(lemma, tag)), lemma))


@lru_cache(maxsize=_CACHED)
def _lemmas(word: str) -> dict[str, tuple[str, ...]]:
    from lemminflect import getAllLemmas

    return dict(getAllLemmas(word))
