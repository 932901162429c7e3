"""`Client.reviews`."""

import getpass
import os
import uuid
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._connection import Connection, number_of, pages
from hardbank.shared.domain import reviews
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import Review

_number = partial(number_of, reason="BAD_SETTING")


@checked
class Reviews:
    """Requests for a person's decision.

    A server with tokens takes the reviewer's name from the token. Elsewhere it is `reviewer`, or else
    HARDBANK_REVIEWER, or else the login name.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def reviewer(self) -> str:
        """The name that is sent when a call is given none."""
        return _reviewer(None)

    def request(
        self,
        question: str | Question,
        reason: str,
        *,
        campaign_id: str = "",
        urgency: str = "normal",
        priority: int = 0,
        purpose: str = "flag",
        requested_by: str | None = None,
    ) -> Review:
        """Asks for a review of a campaign's question, by id, or of one of your own. An open request is not repeated."""
        if not -(2**31) <= priority < 2**31:
            raise InvalidInputError("priority must fit in 32 bits", reason="BAD_SETTING")
        request = pb.CreateReviewRequest(
            campaign_id=campaign_id,
            reason=reason,
            urgency=_number("urgency", urgency, reviews.URGENCIES),
            priority=priority,
            purpose=_number("purpose", purpose, reviews.PURPOSES),
            requested_by=_reviewer(requested_by),
            request_id=uuid.uuid4().hex,
        )
        if isinstance(question, str):
            request.question_id = question
        else:
            request.question.CopyFrom(question)
        return self._connection.stubs().review.CreateReview(request).review

    def list(
        self,
        *,
        campaign_id: str = "",
        question_id: str = "",
        state: str | None = "open",
        purpose: str | None = None,
        urgency: str | None = None,
        overdue: bool = False,
        by_decision: bool = False,
    ) -> Iterator[Review]:
        """Lists requests, the most urgent first. A `state` of None lists the decided and withdrawn ones too.

        `by_decision`, with the state "decided", puts the latest decision first.
        """
        request = pb.ListReviewsRequest(
            campaign_id=campaign_id,
            question_id=question_id,
            state=_number("state", state, reviews.STATES),
            purpose=_number("purpose", purpose, reviews.PURPOSES),
            urgency=_number("urgency", urgency, reviews.URGENCIES),
            overdue=overdue,
            by_decision=by_decision,
        )
        for page in pages(self._connection.stubs().review.ListReviews, request):
            yield from page.reviews

    def get(self, review_id: str) -> Review:
        return self._connection.stubs().review.GetReview(pb.GetReviewRequest(review_id=review_id)).review

    def counts(self, campaign_id: str = "") -> dict[str, dict[str, int]]:
        """Counts requests by purpose and then by outcome, as in `counts(id)["audit"]["rejected"]`."""
        return reviews.outcomes(
            self._connection.stubs().review.CountReviews(pb.CountReviewsRequest(campaign_id=campaign_id)).counts
        )

    def claim(self, review_id: str, *, duration: timedelta | None = None, reviewer: str | None = None) -> Review:
        """Keeps other reviewers off it, by default for 15 minutes."""
        request = pb.ClaimReviewRequest(review_id=review_id, reviewer=_reviewer(reviewer))
        if duration is not None:
            request.duration.FromTimedelta(duration)
        return self._connection.stubs().review.ClaimReview(request).review

    def release(self, review_id: str, *, reviewer: str | None = None) -> Review:
        request = pb.ReleaseReviewRequest(review_id=review_id, reviewer=_reviewer(reviewer))
        return self._connection.stubs().review.ReleaseReview(request).review

    def complete(
        self,
        review_id: str,
        action: str,
        *,
        notes: str = "",
        question: Question | None = None,
        answer: Sequence[str] | None = None,
        reviewer: str | None = None,
        etag: str = "",
    ) -> Review:
        """Decides a request. `question` is the new version for "modify"; `answer` was picked before seeing the key."""
        request = pb.CompleteReviewRequest(
            review_id=review_id,
            action=_number("action", action, reviews.ACTIONS),
            notes=notes,
            question=question,
            answer=None if answer is None else pb.ReviewerAnswer(letters=answer),
            reviewer=_reviewer(reviewer),
            etag=etag,
            request_id=uuid.uuid4().hex,
        )
        return self._connection.stubs().review.CompleteReview(request).review


def _reviewer(given: str | None) -> str:
    try:
        return given or os.environ.get("HARDBANK_REVIEWER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return ""
