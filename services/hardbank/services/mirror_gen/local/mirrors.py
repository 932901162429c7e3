"""Writes a question's mirror: swaps the word of its axis, and finds the new key on the timeline."""

from collections.abc import Sequence
from dataclasses import replace

from hardbank.services.mirror_gen.local.alignment import Aligner, Embed
from hardbank.services.mirror_gen.local.question_parser import ParsedQuestion, parse_question
from hardbank.services.mirror_gen.local.reasoning import Answer, aligner_for, settle
from hardbank.services.mirror_gen.local.reasons import Reason, UnsettledError
from hardbank.shared.domain.axes import BEFORE_AFTER, FIRST_LAST, swap_axis
from hardbank.shared.domain.questions import LETTERS, comparable, grading_error, key_index
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Axis, Mirror, Question
from hardbank.v1.verdict_pb2 import MirrorDraft


def write_mirror(question: Question, axis: Axis, nodes: Sequence[Node], embed: Embed) -> MirrorDraft:
    """The mirror, with the original's options in their order, or the reason for writing none."""
    try:
        text = _swapped(question, axis)
        answer = settle_mirror(question, parse_question(question.question), aligner_for(question, nodes, embed))
    except UnsettledError as unsettled:
        return MirrorDraft(decline_reason=unsettled.reason.value)
    mirror = Mirror(question=text, options=question.options, answer=LETTERS[answer.index])
    return MirrorDraft(mirror=mirror, evidence=answer.evidence())


def settle_mirror(question: Question, parsed: ParsedQuestion, aligner: Aligner) -> Answer:
    """The mirror's answer, provided that the same reasoning gives the original's key."""
    # The first pass spares the embeddings where the words alone force a refusal.
    _both_ways(question, parsed, aligner, deep=False)
    return _both_ways(question, parsed, aligner, deep=True)


def _both_ways(question: Question, parsed: ParsedQuestion, aligner: Aligner, deep: bool) -> Answer:
    options = question.options
    original = settle(parsed, options, aligner, lenient=True, deep=deep)
    if original.index != key_index(question):
        raise UnsettledError(Reason.OTHER_KEY)
    mirror = settle(replace(parsed, early=not parsed.early, tight=original.tight), options, aligner, deep=deep)
    if comparable(options[mirror.index]) == comparable(options[original.index]):
        raise UnsettledError(Reason.SAME_KEY)
    return mirror


def _swapped(question: Question, axis: Axis) -> str:
    if axis.name not in (BEFORE_AFTER, FIRST_LAST):
        raise UnsettledError(Reason.AXIS)
    if grading_error(question):
        raise UnsettledError(Reason.OTHER_KEY)
    text = swap_axis(question.question, Axis(name=axis.name))
    if text is None:
        raise UnsettledError(Reason.WORDING)
    return text
