"""Whether a draft repeats an earlier question, or is its mirror."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from hardbank.services.mirror_gen.critique.draft import words
from hardbank.services.mirror_gen.local import Embed
from hardbank.shared.domain.questions import grading_error, key_text
from hardbank.v1.question_pb2 import Question

_SAME_WORDS = 0.85
_SAME_QUESTION = 0.93
_SAME_OPTION = 0.85


def duplicate_of(draft: Question, earlier: Sequence[Question], embed: Embed) -> str:
    """The earlier question that the draft repeats, or "".

    Similar wording is not enough, since "Which comes first?" can be asked of other events: the key must be shared too.
    A mirror's key is another option of the original's, so every earlier option is compared.
    """
    if grading_error(draft):
        return ""
    for at in _alike(draft.question, [other.question for other in earlier], _SAME_QUESTION, embed):
        if _alike(key_text(draft), earlier[at].options, _SAME_OPTION, embed):
            return earlier[at].question
    return ""


def _alike(text: str, others: Sequence[str], cosine: float, embed: Embed) -> list[int]:
    found = {
        at for at, other in enumerate(others) if SequenceMatcher(None, words(text), words(other)).ratio() >= _SAME_WORDS
    }
    if others and sum(map(str.isascii, text)) > len(text) / 2:  # The embeddings tell only English texts apart.
        own, *rest = embed([text, *others])
        found.update(at for at, vector in enumerate(rest) if own @ vector >= cosine)
    return sorted(found)
