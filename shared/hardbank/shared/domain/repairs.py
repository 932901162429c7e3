"""Which questions can be repaired, and which need another form of check."""

import re

from hardbank.shared.domain import images
from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import key_text
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.question_pb2 import Question

REPAIRABLE = (
    pb.VERDICT_KIND_FILTERED_TOO_EASY,
    pb.VERDICT_KIND_FILTERED_BLIND,
    pb.VERDICT_KIND_FILTERED_NO_FLIP,
    pb.VERDICT_KIND_FILTERED_SHORTCUT,
)
_YES_OR_NO = frozenset({"yes", "no", "true", "false", "是", "否", "对", "错", "不是", "正确", "错误"})
_AMONG = re.compile(r"\b(?:which|among|of (?:the following|these|those))\b|哪|以下|下列", re.IGNORECASE)
_RANKING = re.compile(
    r"\b(?:first|last|most|(?<!at )least|best|worst|(?:more|less|fewer)(?! than)|earlier|later|better|worse"
    r"|(?:big|larg|small|long|short|high|low|tall|fast|slow|old|young|clos|near|great|heavi)g?er(?! than)"
    r"|(?!(?:for|inter|gu|requ|sugg|cont|prot|ch|harv|arr|inv|hon|dig|manif|qu|mod)est)\w{2,}est)\b|[最更先]",
    re.IGNORECASE,
)


def why_unrepairable(question: Question) -> str | None:
    """Why other distractors would change what the key means, or cannot be written. It must have a key."""
    if refer_to_each_other([key_text(question)]) or _are_labels(question):
        return "its key refers to its other options"
    if images.places(*question.options):
        return "its options are images"
    if all(option.strip(" .。").casefold() in _YES_OR_NO for option in question.options):
        return "it can only be answered with yes or no"
    return None


def compares_its_options(wording: str) -> bool:
    """As "Which of these is largest?" does. What is right then depends on the other options."""
    asked = wording.strip().rpartition("\n\n")[2]
    return bool(_AMONG.search(asked) and _RANKING.search(asked))


def _are_labels(question: Question) -> bool:
    """As with options that are only "A" and "B", which name parts of a picture."""
    return refer_to_each_other(question.options) and not any(refer_to_each_other([each]) for each in question.options)
