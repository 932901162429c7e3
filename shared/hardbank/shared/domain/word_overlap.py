"""How much of a query's wording a text holds, in any script. It needs no model, dictionary or list of stop words."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces between words, and Hangul has none before its endings.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)
_NOT_PLAIN = re.compile("[^a-z0-9 ]")
_MOST_WORDS = 64  # Of a query. It bounds the work.


def spaced(text: str) -> str:
    """Its words in lower case, each between spaces. In a script without spaces, each character is a word."""
    words = _NOT_PLAIN.sub(lambda found: _apart(found[0]), unicodedata.normalize("NFKC", text).casefold()).split()
    return f" {' '.join(words)} "


def overlaps_with(query: str, texts: Sequence[str]) -> list[float]:
    """For each text, the share of the query's words and pairs of neighbouring words that it holds. All are `spaced`.

    A word weighs more the fewer texts hold it, by BM25's inverse document frequency.
    """
    words = query.split()[:_MOST_WORDS]
    holders = {(word,): _holding(word, texts, range(len(texts))) for word in words}
    holders_of_pairs = [_holding(" ".join(pair), texts, holders[pair[:1]]) for pair in dict.fromkeys(pairwise(words))]
    held, whole = [0.0] * len(texts), 0.0
    for rows in (*holders.values(), *holders_of_pairs):
        weight = math.log((len(texts) + 1) / (len(rows) + 0.5))
        whole += weight
        for row in rows:
            held[row] += weight
    return [each / (whole or 1) for each in held]


def _holding(term: str, texts: Sequence[str], rows: Sequence[int]) -> list[int]:
    term = f" {term} "
    return [row for row in rows if term in texts[row]]


@lru_cache(1 << 14)
def _apart(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Cf":  # Soft hyphens, joiners and marks of direction are invisible.
        return ""
    if kind[0] not in "LMN":  # Unlike \w, this keeps the vowel signs of Indic scripts inside their words.
        return " "
    return f" {character} " if _UNSPACED.match(character) else character
