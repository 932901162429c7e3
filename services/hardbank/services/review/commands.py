"""The changes that requests go through. Each runs in one transaction, together with the news of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from hardbank.services.review import events, rules, store
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.review_pb2 import CompleteReviewRequest, CreateReviewResponse, Review

_ESCALATIONS_PER_COMMIT = 500


@dataclass(frozen=True)
class Desk:
    db: sa.Connection
    deadlines: rules.Deadlines
    now: datetime
    posted: list[tuple[str, Review]] = field(default_factory=list)

    def file(self, draft: Review) -> CreateReviewResponse:
        if same := store.same_open(self.db, draft):
            rules.merge(same, draft, self.deadlines, self.now)
            store.save(self.db, same)
            return CreateReviewResponse(review=rules.as_of(same, self.now))
        if settled := self._settled(draft):
            return CreateReviewResponse(review=settled)
        review = Review()
        review.CopyFrom(draft)
        rules.begin(review, self.deadlines, self.now)
        store.add(self.db, review)
        self._post(events.REQUESTED, review)
        return CreateReviewResponse(review=review, created=True)

    def change(self, review_id: str, rule: Callable[[Review], None]) -> Review:
        review = store.get(self.db, review_id)
        rule(review)
        store.save(self.db, review)
        return rules.as_of(review, self.now)

    def decide(self, request: CompleteReviewRequest, reviewer: str) -> Review:
        """Other campaigns may wait on the same question, and nobody should be asked about it twice."""
        review = store.get(self.db, request.review_id)
        decision = rules.decision_on(review, request, reviewer, self.now)
        stands = review.purpose != pb.REVIEW_PURPOSE_AUDIT
        store.add_decision(self.db, decision, stands=stands)
        for each in store.open_for_hash(self.db, decision.question_hash) if stands else [review]:
            rules.close(each, decision)
            store.save(self.db, each)
            self._post(events.COMPLETED, each)
        return store.get(self.db, request.review_id)

    def withdraw(self, campaign_id: str) -> None:
        for review in store.holding(self.db, campaign_id):
            rules.close(review, None)
            store.save(self.db, review)

    def escalate_some(self) -> int:
        overdue = store.to_escalate(self.db, self.now, _ESCALATIONS_PER_COMMIT)
        for review in overdue:
            rules.escalate(review, self.deadlines, self.now)
            store.save(self.db, review)
            self._post(events.OVERDUE, review)
        return len(overdue)

    def _post(self, what: str, review: Review) -> None:
        events.post(self.db, what, review)
        self.posted.append((what, review))

    def _settled(self, draft: Review) -> Review | None:
        """The closed request that answers this one. A flag is always new: it is how a decision is reconsidered."""
        if draft.purpose == pb.REVIEW_PURPOSE_AUDIT and draft.campaign_id:
            return store.last_audit(self.db, draft)
        if draft.purpose != pb.REVIEW_PURPOSE_HOLD:
            return None
        decision = store.standing(self.db, [draft.entry.question_hash]).get(draft.entry.question_hash)
        if decision is None:
            return None
        # A later edit has undone this one. To make it again would go round in a circle.
        undone = decision.action == pb.REVIEW_ACTION_MODIFY and decision.review_id in draft.entry.review_ids
        return None if undone else store.get(self.db, decision.review_id)
