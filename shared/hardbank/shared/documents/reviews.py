"""A review request as the JSON that users' scripts read."""

from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.shared.documents.native import to_native
from hardbank.shared.domain import reviews
from hardbank.shared.plain import protobuf_json
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import Review, ReviewDecision


def review_document(review: Review) -> dict[str, Any]:
    """A request's state, without the question and so without its key."""
    return {
        "review_id": review.review_id,
        "question_id": review.entry.question.question_id,
        "urgency": reviews.URGENCIES[review.urgency],
        "reason": review.reason,
        "campaign_id": review.campaign_id or None,
        "state": reviews.STATES[review.state],
        "purpose": reviews.PURPOSES[review.purpose],
        "priority": review.priority,
        "requested_by": review.requested_by or None,
        "edited_by": review.edited_by or None,
        "created": _time(review.create_time),
        "due": _time(review.due_time),
        "overdue": review.overdue,
        "escalations": review.escalations,
        "claimed_by": review.claimed_by or None,
        "claimed_until": _time(review.claim_expire_time),
        "decision": _decision(review.decision) if review.HasField("decision") else None,
        "etag": review.etag,
    }


def full_review_document(review: Review) -> dict[str, Any]:
    entry, decision = review.entry, review.decision
    question = to_native(entry.question)
    mirror = to_native(Question(mirror=review.mirror))["mirror"] if review.HasField("mirror") else None
    return {
        **review_document(review),
        "question": question,
        "question_hash": entry.question_hash,
        "mirror": mirror,
        "evidence": question.get("evidence", []),
        "critique": protobuf_json(entry.critique) if entry.HasField("critique") else None,
        "pick": entry.verdict.pick or None,
        "mirror_pick": entry.verdict.mirror_pick or None,
        "new_version": to_native(decision.question) if decision.HasField("question") else None,
    }


def _decision(decision: ReviewDecision) -> dict[str, Any]:
    return {
        "action": reviews.ACTIONS[decision.action],
        "reviewer": decision.reviewer,
        "notes": decision.notes,
        "answer": list(decision.answer.letters) if decision.HasField("answer") else None,
        "made_on": decision.review_id,
        "time": _time(decision.create_time),
    }


def _time(time: Timestamp) -> str | None:
    return time.ToJsonString() if time.seconds else None
