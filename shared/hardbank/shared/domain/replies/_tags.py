"""Finds the tags and special tokens in a reply, and tells from its brackets and words what each one does.

Models spell them in ever new ways, such as <seed:think> and <｜end▁of▁sentence｜>, so no tag is listed.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NAME = r"[^\W\d](?:[\w:.▁-]|\|(?=\w)){0,60}"
_TAG = re.compile(
    rf"""<(?P<left>[|｜])?(?P<angle>/?{_NAME}(?: {_NAME}){{0,3}}?)"""
    r"""(?: [\w-]{1,30}=(?:"[^"<>]{0,200}"|'[^'<>]{0,200}'|\w{1,30})){0,6} ?(?P<right>[|｜])?>"""
    rf"|\[(?P<piped>\|)?(?P<square>/?{_NAME}(?: {_NAME}){{0,3}})\|?\]"
    rf"|【(?P<wide>/?{_NAME})】"
    # Other brackets, and angle brackets that were escaped, doubled or spaced on their way.
    rf"|(?:[◁＜⟨〈《]|&lt;|\{{\{{|\\<|<<|<(?=\\| /| {_NAME} >)) ?(?P<other>(?:\\?/|\\)?{_NAME})"
    r" ?(?:[▷＞⟩〉》]|&gt;|\}\}|\\?>>?)"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\da-zA-Z_]+")
_OPENS = {"begin", "start", "prefix", "open"}
_CLOSES = {"end", "stop", "suffix", "close"}
_FILLERS = _OPENS | _CLOSES | {"of", "token"}
_END_TOKEN = re.compile(r"eo[a-z]{1,2}(?: id)?|end ?of ?[a-z]+|return|call")


class Tag(NamedTuple):
    start: int
    end: int
    text: str
    name: str  # Its words in lower case, without those that say whether it opens or closes.
    closes: bool
    is_token: bool  # It has the bars of a tokenizer's special token.
    is_square: bool  # Its brackets also occur in prose.


def tags(text: str) -> Iterator[Tag]:
    """A single letter in brackets is no tag, since it may be a label."""
    for found in _TAG.finditer(text):
        spelt = found["angle"] or found["square"] or found["wide"] or found["other"].replace("\\", "/")
        if len(spelt.lstrip("/")) == 1 and found[0] not in ("<s>", "</s>"):
            continue
        words = [word.lower() for word in _WORDS.findall(spelt)]
        if " " in spelt and not (_OPENS | _CLOSES).intersection(words) and not (found["square"] and len(words) == 2):
            continue  # Prose between brackets.
        name = " ".join(word for word in words if word not in _FILLERS)
        closes = spelt.startswith("/") or not _CLOSES.isdisjoint(words) or bool(found["right"] and not found["left"])
        is_token = bool(found["left"] or found["right"] or found["piped"])
        # A title's or a template's brackets are as common in prose as square ones.
        is_square = found[0][0] in "[【《〈{" and not is_token
        yield Tag(*found.span(), found[0], name, closes or bool(_END_TOKEN.fullmatch(name)), is_token, is_square)
