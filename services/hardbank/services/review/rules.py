"""What may happen to a review. Each rule changes the review that it is given, and does no I/O."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.shared.domain import images, reviews
from hardbank.shared.domain.questions import LETTERS, grading_error, storage_error
from hardbank.shared.errors import InvalidInputError, PreconditionError, StaleError
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import CompleteReviewRequest, Review, ReviewDecision
from hardbank.v1.verdict_pb2 import URGENCY_CRITICAL

Deadlines = Mapping[int, timedelta]

_LONGEST_CLAIM = timedelta(hours=24)


def begin(review: Review, deadlines: Deadlines, now: datetime) -> None:
    review.state = pb.REVIEW_STATE_OPEN
    review.create_time.FromDatetime(now)
    _bring_forward(review, deadlines, now)


def merge(review: Review, again: Review, deadlines: Deadlines, now: datetime) -> None:
    """Merges a repeated request into the open one. That can make it more urgent, and never less."""
    if again.purpose == pb.REVIEW_PURPOSE_HOLD and review.purpose != pb.REVIEW_PURPOSE_HOLD:
        review.purpose, review.reason = again.purpose, f"{again.reason} Also: {review.reason}"
        review.entry.CopyFrom(again.entry)
        if again.HasField("mirror"):
            review.mirror.CopyFrom(again.mirror)
    review.priority, review.sampled = max(review.priority, again.priority), review.sampled or again.sampled
    if again.urgency > review.urgency:
        review.urgency = again.urgency
        _bring_forward(review, deadlines, now)


def escalate(review: Review, deadlines: Deadlines, now: datetime) -> None:
    """Raises the urgency by one step, also after downtime, so that people get each step's time to act."""
    review.escalations += 1
    if review.urgency == URGENCY_CRITICAL:
        review.ClearField("escalate_time")
    else:
        review.urgency += 1  # type: ignore[assignment]
        review.escalate_time.FromDatetime(now + deadlines[review.urgency])


def claim(review: Review, reviewer: str, duration: timedelta, now: datetime) -> None:
    if not timedelta() < duration <= _LONGEST_CLAIM:
        raise InvalidInputError("a claim must last more than no time, and at most 24 hours", reason="BAD_DURATION")
    _require_free(review, reviewer, now)
    review.claimed_by = reviewer
    review.claim_expire_time.FromDatetime(now + duration)


def release(review: Review, reviewer: str) -> None:
    if review.claimed_by == reviewer:
        _unclaim(review)


def decision_on(review: Review, request: CompleteReviewRequest, reviewer: str, now: datetime) -> ReviewDecision:
    if request.action not in reviews.ACTIONS:
        raise InvalidInputError("action must be approve, reject or modify", reason="BAD_ACTION")
    require_short("notes", request.notes)
    _require_free(review, reviewer, now)
    if request.etag and request.etag != review.etag:
        raise StaleError(f"review {review.review_id} has changed since it was read; read it again")
    decision = ReviewDecision(
        review_id=review.review_id,
        campaign_id=review.campaign_id,
        question_hash=review.entry.question_hash,
        action=request.action,
        reviewer=reviewer,
        notes=request.notes.strip(),
        question=_new_version(review.entry.question, request),
    )
    if request.HasField("answer"):
        if not set(request.answer.letters) <= set(LETTERS[: len(review.entry.question.options)]):
            raise InvalidInputError("the reviewer's answer names no option of the question", reason="BAD_ANSWER")
        decision.answer.CopyFrom(request.answer)
    decision.create_time.FromDatetime(now)
    return decision


def close(review: Review, decision: ReviewDecision | None) -> None:
    """Closes the review. With no decision, it is withdrawn."""
    review.state = pb.REVIEW_STATE_WITHDRAWN if decision is None else pb.REVIEW_STATE_DECIDED
    if decision is not None:
        review.decision.CopyFrom(decision)
    review.ClearField("escalate_time")
    _unclaim(review)


def as_of(review: Review, now: datetime) -> Review:
    """Marks the review overdue and ends an expired claim, as of `now`. No server has to be running for that."""
    is_open = review.state == pb.REVIEW_STATE_OPEN
    review.overdue = is_open and review.HasField("due_time") and _time(review.due_time) <= now
    if review.claimed_by and _time(review.claim_expire_time) <= now:
        _unclaim(review)
    return review


def rank(review: Review) -> int:
    """Its place in the queue, as the one integer that a page token holds. The low 29 bits are left for its age."""
    return (URGENCY_CRITICAL - review.urgency) << 61 | (2**31 - 1 - review.priority) << 29


def require_short(name: str, text: str) -> None:
    if len(text) > reviews.MAX_TEXT_LENGTH:
        raise InvalidInputError(f"{name} can hold {reviews.MAX_TEXT_LENGTH:,} characters", reason="TOO_LARGE")


def _bring_forward(review: Review, deadlines: Deadlines, now: datetime) -> None:
    """Sets the deadlines, or moves them earlier. An audit has none, since no campaign waits for it."""
    if review.purpose == pb.REVIEW_PURPOSE_AUDIT:
        return
    due = now + deadlines[review.urgency]
    for time in (review.due_time, review.escalate_time):
        time.FromDatetime(min(due, _time(time)) if time.seconds else due)


def _require_free(review: Review, reviewer: str, now: datetime) -> None:
    name, decision = f"review {review.review_id}", review.decision
    if review.state == pb.REVIEW_STATE_DECIDED:
        raise PreconditionError(
            f"{name} was already {reviews.DONE[decision.action]} by {decision.reviewer}", reason="ALREADY_DECIDED"
        )
    if review.state == pb.REVIEW_STATE_WITHDRAWN:
        raise PreconditionError(f"{name} was withdrawn when its campaign ended", reason="WITHDRAWN")
    if as_of(review, now).claimed_by not in ("", reviewer):
        until = f"{_time(review.claim_expire_time):%Y-%m-%d %H:%M} UTC"
        raise PreconditionError(f"{name} is claimed by {review.claimed_by} until {until}", reason="CLAIMED")


def _new_version(old: Question, request: CompleteReviewRequest) -> Question | None:
    if request.HasField("question") != (request.action == pb.REVIEW_ACTION_MODIFY):
        raise InvalidInputError("modify needs the changed question, and no other action takes one", reason="BAD_EDIT")
    if request.action == pb.REVIEW_ACTION_APPROVE and (cause := grading_error(old)):
        raise InvalidInputError(f"it cannot be approved, because {cause}. Modify or reject it", reason="BAD_QUESTION")
    if request.action != pb.REVIEW_ACTION_MODIFY:
        return None
    edit, new = request.question, Question()
    new.CopyFrom(old)
    for field in ("question", "options", "answer", "mirror", "evidence"):
        new.ClearField(field)
    new.MergeFrom(Question(question=edit.question, options=edit.options, answer=edit.answer, evidence=edit.evidence))
    if edit.HasField("mirror"):
        new.mirror.CopyFrom(edit.mirror)
    if old.images:
        if (last := max(images.places(new.question, *new.options), default=0)) > len(old.images):
            raise InvalidInputError(f"the question has no image {last}", reason="BAD_EDIT")
        images.drop_unplaced(new, old)
    if cause := storage_error(new) or grading_error(new):
        raise InvalidInputError(f"the changed question cannot be used: {cause}", reason="BAD_EDIT")
    if new.HasField("mirror") and new.mirror != old.mirror and (cause := grading_error(new.mirror)):
        raise InvalidInputError(f"the changed mirror cannot be used: {cause}", reason="BAD_EDIT")
    if new == old:
        raise InvalidInputError("the edit changes nothing. Approve the question instead", reason="BAD_EDIT")
    return new


def _unclaim(review: Review) -> None:
    review.ClearField("claimed_by")
    review.ClearField("claim_expire_time")


def _time(timestamp: Timestamp) -> datetime:
    return timestamp.ToDatetime(UTC)
