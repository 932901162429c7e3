"""What reviewers' decisions make of a stored bank's questions."""

from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import NamedTuple

from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.domain.reviews import describe_decision
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.question_pb2 import Correction, Question
from hardbank.v1.review_pb2 import Review

_LONGEST_REASON = 400  # A bank carries all of its reasons. The review has the whole of the notes.


class Corrected(NamedTuple):
    correction: Correction
    question: Question | None  # None when it was rejected.


def correct(question: Question, reviews: Iterable[Review]) -> Corrected | None:
    """Applies the decided reviews of questions with its id. None when they leave it as it is.

    A decision holds only for the form of the question that the reviewer saw, and the last one on a form wins. An edit
    gives a new form, for which only later decisions count.
    """
    remaining = sorted(filter(_can_change, reviews), key=lambda each: each.decision.create_time.ToNanoseconds())
    current, last = question, None
    while (at := _last_on(current, remaining)) is not None:
        decision, remaining = remaining[at].decision, remaining[at + 1 :]
        if decision.action == pb.REVIEW_ACTION_APPROVE:
            break
        reason = describe_decision(decision)
        reason = reason if len(reason) <= _LONGEST_REASON else shorten(reason, _LONGEST_REASON, placeholder="…")
        last = Correction(question_id=question.question_id, reason=reason, review_id=decision.review_id)
        if decision.action == pb.REVIEW_ACTION_REJECT:
            last.rejected = True
            return Corrected(last, None)
        current = _edited(current, decision.question)
    return Corrected(last, current) if last and current != question else None


def _can_change(review: Review) -> bool:
    """An audit that found no fault does not overrule someone who found one."""
    return review.purpose != pb.REVIEW_PURPOSE_AUDIT or review.decision.action != pb.REVIEW_ACTION_APPROVE


def _last_on(question: Question, reviews: Sequence[Review]) -> int | None:
    form = _form(question)
    return max((at for at, each in enumerate(reviews) if _form(each.entry.question) == form), default=None)


def _form(question: Question) -> str:
    return keyed_hash(question, question.mirror)


def _edited(question: Question, edit: Question) -> Question:
    """It keeps its labels, since the edit may have been made on its twin in another bank."""
    new = Question()
    new.CopyFrom(question)
    for field in ("question", "options", "answer", "mirror", "evidence", "key_unconfirmed"):
        new.ClearField(field)
    new.MergeFrom(Question(question=edit.question, options=edit.options, answer=edit.answer, evidence=edit.evidence))
    if edit.HasField("mirror"):
        new.mirror.CopyFrom(edit.mirror)
    return new
