"""The question that an entry quotes, alone or inside a whole prompt, and how it compares with the bank's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal

from hardbank.clients.formats.banks import names
from hardbank.clients.formats.banks.options import from_columns, from_question, from_value
from hardbank.clients.formats.containers.values import BadValueError
from hardbank.shared.domain.questions import key_index
from hardbank.v1.question_pb2 import Question

# Empty where nothing is quoted, and "video" where only the video is, and agrees.
Wording = Literal["", "video", "same", "edited", "other"]

_CLOSING = "?.:。"
_PIECE = re.compile(r"[^\n?.:。]*[\n?.:。]*")
_WORD = re.compile(r"[^\W\u2e80-\u9fff]+|\w")
_FIRST_OPTION = re.compile(r"^[ \t]*\(?A[.):、]", re.MULTILINE)
_IMAGE_PLACE = re.compile(r"<(?:image|img|video)[ _]?[0-9]*>")
_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_TAIL = 4


def quoted(fields: dict[str, Any]) -> Question | None:
    text, options, video = (
        next((fields[name] for name in names.named(fields, names.USUAL[meaning])), None)
        for meaning in ("question", "options", "video_id")
    )
    if not isinstance(text, str) or not text.strip():
        return None
    try:
        if options is not None:
            found = from_value(options, "options")
        elif columns := names.option_columns(fields):
            found = from_columns(fields, columns, verbatim=False)
        else:
            found = from_question(text)
        return Question(question=found.stem or text, options=found.options, video_id=str(video or ""))
    except (BadValueError, ValueError):
        return None


def plain(text: str) -> str:
    """Without what saving it again may change."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text).translate(_TYPESET)).split())


def wording(quote: Question, question: Question) -> Wording:
    """Templates add words around a question, so one side's words need only be among the other's."""
    theirs, ours = _words(quote.question), _words(question.question)
    share = 1.0 if theirs == ours else len(theirs & ours) / max(1, min(len(theirs), len(ours)))
    if share < 1 / 2:
        return "other" if theirs and ours else ""
    if quote.options and question.options and quote.options != question.options:
        theirs, ours = _words(" ".join([quote.question, *quote.options])), _words(" ".join(question.options))
        if (key := key_index(question)) is not None and not _words(question.options[key]) <= theirs:
            return "other"  # The model could not have picked the key.
        if len(theirs & ours) < len(ours) / 2:
            return "edited" if any(at is not None for at in positions(quote, question)) else "other"
    return "same" if share == 1 else "edited"


def positions(quote: Question, question: Question) -> list[int | None]:
    """The bank's index of each quoted option. An instruction may run on from the last."""
    ours = [plain(option) for option in question.options]
    theirs = [plain(option) for option in quote.options]
    if theirs and theirs[-1] not in ours:
        begun = (text for text in ours if theirs[-1].startswith(text) and text not in theirs[:-1])
        theirs[-1] = max(begun, key=len, default=theirs[-1])
    return [
        at if ours[at : at + 1] == [text] else ours.index(text) if text in ours else None
        for at, text in enumerate(theirs)
    ]


class PromptIndex:
    """Finds a bank's question among instructions, subtitles and worked examples."""

    def __init__(self, bank: Sequence[Question]) -> None:
        self._questions: dict[str, list[Question]] = defaultdict(list)
        self._lengths: dict[str, set[int]] = defaultdict(set)  # Of the questions that end so.
        for question in bank:
            if len(text := _squeezed(_normal(question.question))) >= _TAIL:
                self._questions[text].append(question)
                self._lengths[text[-_TAIL:]].add(len(text))

    def asked(self, quote: Question) -> list[Question]:
        """The last and longest wording that ends a line or a sentence, and has the quoted options."""
        prompt = _normal(quote.question)
        # An example's question ends before its own options. The quote has lost the last options, which were asked.
        example = max((found.start() for found in _FIRST_OPTION.finditer(prompt)), default=0) if quote.options else 0
        pieces = [_squeezed(piece) for piece in _PIECE.findall(prompt)]
        text, least = "".join(pieces), len(_squeezed(prompt[:example]))
        for end in sorted({end for end in accumulate(map(len, pieces)) if end > least}, reverse=True):
            for length in sorted(self._lengths.get(text[max(0, end - _TAIL) : end], ()), reverse=True):
                same = self._questions.get(text[end - length : end], []) if length <= end else []
                if found := [each for each in same if has_options(quote, each)]:
                    return [
                        each for each in found if each.passage and _squeezed(_normal(each.passage)) in text
                    ] or found
        return []


def has_options(quote: Question, question: Question) -> bool:
    """Whether it quotes all of the question's options, or none. A prompt may pad them, as with "N/A"."""
    found = {plain(question.options[at]) for at in positions(quote, question) if at is not None}
    return not quote.options or found == set(map(plain, question.options))


def _normal(text: str) -> str:
    return _IMAGE_PLACE.sub("", unicodedata.normalize("NFKC", text)).translate(_TYPESET)


def _squeezed(text: str) -> str:
    """Without case, spaces and the marks that end a sentence, which templates change."""
    return "".join(text.casefold().split()).translate(dict.fromkeys(map(ord, _CLOSING)))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_normal(text).casefold()))
