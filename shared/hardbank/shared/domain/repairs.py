"""Which questions can be repaired."""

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


def why_unrepairable(question: Question) -> str | None:
    """Why other distractors would change what the key means, or cannot be written. It must have a key."""
    if refer_to_each_other([key_text(question)]) or _are_labels(question):
        return "its key refers to its other options"
    if images.places(*question.options):
        return "its options are images"
    if all(option.strip(" .。").casefold() in _YES_OR_NO for option in question.options):
        return "it can only be answered with yes or no"
    return None


def _are_labels(question: Question) -> bool:
    """As with options that are only "A" and "B", which name parts of a picture."""
    return refer_to_each_other(question.options) and not any(refer_to_each_other([each]) for each in question.options)
