"""Builds a new review from a caller's request, with the question as VerdictStore holds it."""

import secrets

from hardbank.services.review import rules
from hardbank.shared import limits
from hardbank.shared.domain import reviews
from hardbank.shared.domain.axes import AxisTable
from hardbank.shared.domain.identity import derived_id, question_hash
from hardbank.shared.domain.questions import storage_error
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.context import current_span, current_subject
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.review_pb2 import CreateReviewRequest, Review
from hardbank.v1.verdict_pb2 import URGENCY_NORMAL, VERDICT_KIND_PENDING_REVIEW, Entry
from hardbank.v1.verdict_store_pb2 import GetEntryRequest, ListDecisionsRequest


async def draft(peers: Peers, request: CreateReviewRequest, requested_by: str) -> Review:
    review = Review(
        review_id="r-" + secrets.token_hex(6),
        campaign_id=request.campaign_id,
        reason=request.reason.strip(),
        purpose=request.purpose or pb.REVIEW_PURPOSE_FLAG,
        urgency=request.urgency or URGENCY_NORMAL,
        priority=request.priority,
        requested_by=requested_by,
        sampled=request.sampled and request.purpose == pb.REVIEW_PURPOSE_AUDIT,
    )
    _check(request, review)
    if request.campaign_id:
        asked = GetEntryRequest(campaign_id=request.campaign_id, question_id=request.question_id)
        review.entry.CopyFrom((await peers.verdict_store.GetEntry(asked)).entry)
        review.trace_id, review.parent_span_id = await _place_in_trace(peers, request)
    else:
        review.entry.CopyFrom(_entry_outside_campaign(request))
    if review.purpose == pb.REVIEW_PURPOSE_HOLD:
        _fill_from_verdict(request, review)
    for holder in (review.entry.question, review.entry.verdict):
        if holder.HasField("mirror"):
            review.mirror.CopyFrom(holder.mirror)
    return review


def _check(request: CreateReviewRequest, review: Review) -> None:
    if not review.reason and review.purpose != pb.REVIEW_PURPOSE_HOLD:
        raise InvalidInputError("a review needs a reason", reason="NO_REASON")
    rules.require_short("reason", review.reason)
    if review.purpose not in reviews.PURPOSES or review.urgency not in reviews.URGENCIES:
        raise InvalidInputError("the purpose or the urgency is not a known one", reason="BAD_SETTING")
    if not (request.question_id if request.campaign_id else request.HasField("question")):
        raise InvalidInputError(
            "give a campaign_id with a question_id, or else a question of your own", reason="NO_QUESTION"
        )
    if len(request.material_id) > limits.MAX_ID_LENGTH:
        raise InvalidInputError(f"material_id is longer than {limits.MAX_ID_LENGTH} characters", reason="TOO_LARGE")


def _fill_from_verdict(request: CreateReviewRequest, review: Review) -> None:
    verdict = review.entry.verdict
    if verdict.kind != VERDICT_KIND_PENDING_REVIEW:
        raise PreconditionError("only a question that is pending_review can hold up a campaign", reason="NOT_PENDING")
    review.reason = review.reason or verdict.reason
    review.urgency = request.urgency or verdict.review_urgency or URGENCY_NORMAL
    review.priority = request.priority or verdict.review_priority


def _entry_outside_campaign(request: CreateReviewRequest) -> Entry:
    """The entry of a question in no campaign. It is hashed as a campaign would, so the decision applies there too."""
    question = request.question
    if cause := storage_error(question):
        raise InvalidInputError(f"the question cannot be reviewed: {cause}", reason="BAD_QUESTION")
    entry = Entry(question=question, material_id=request.material_id, axis=AxisTable().axis_of(question))
    entry.question.question_id = question.question_id or derived_id(question, ())
    entry.question_hash = question_hash(entry)
    return entry


async def _place_in_trace(peers: Peers, request: CreateReviewRequest) -> tuple[str, str]:
    """The trace and parent span for the review: the campaign's, even when the caller is outside it."""
    if current_subject().campaign_id == request.campaign_id:
        return current_span()
    asked = ListDecisionsRequest(campaign_id=request.campaign_id, question_id=request.question_id)
    trail = (await peers.verdict_store.ListDecisions(asked)).decisions
    return (trail[-1].trace_id, trail[-1].span_id) if trail else ("", "")
