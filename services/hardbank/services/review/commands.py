"""The commands that change reviews. Each commits its change together with the event that announces it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from hardbank.services.review import events, rules, store
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.review_pb2 import CompleteReviewRequest, CreateReviewResponse, Review

_ESCALATIONS_PER_COMMIT = 500


@dataclass(frozen=True)
class Commands:
    """The commands of one transaction. `recorded` collects their events, for the metrics."""

    db: sa.Connection
    deadlines: rules.Deadlines
    now: datetime
    recorded: list[tuple[str, Review]] = field(default_factory=list)

    def create(self, draft: Review) -> CreateReviewResponse:
        if same := store.same_open(self.db, draft):
            rules.merge(same, draft, self.deadlines, self.now)
            store.save(self.db, same)
            return CreateReviewResponse(review=rules.as_of(same, self.now))
        if settled := self._settled(draft):
            return CreateReviewResponse(review=settled)
        review = Review()
        review.CopyFrom(draft)
        review.edited_by = store.last_editor(self.db, review.entry.review_ids)
        rules.begin(review, self.deadlines, self.now)
        store.add(self.db, review)
        self._record(events.REQUESTED, review)
        return CreateReviewResponse(review=review, created=True)

    def claim(self, review_id: str, reviewer: str, duration: timedelta) -> Review:
        return self._change(review_id, lambda review: rules.claim(review, reviewer, duration, self.now))

    def release(self, review_id: str, reviewer: str) -> Review:
        return self._change(review_id, lambda review: rules.release(review, reviewer))

    def _change(self, review_id: str, rule: Callable[[Review], None]) -> Review:
        review = store.get(self.db, review_id)
        rule(review)
        store.save(self.db, review)
        return rules.as_of(review, self.now)

    def decide(self, request: CompleteReviewRequest, reviewer: str) -> Review:
        """Closes the review, and those of other campaigns on the same question, so that nobody is asked twice."""
        review = store.get(self.db, request.review_id)
        decision = rules.decision_on(review, request, reviewer, self.now)
        stands = review.purpose != pb.REVIEW_PURPOSE_AUDIT
        store.add_decision(self.db, decision, stands=stands)
        for each in store.open_for_hash(self.db, decision.question_hash) if stands else [review]:
            rules.close(each, decision)
            store.save(self.db, each)
            self._record(events.COMPLETED, each)
        return store.get(self.db, request.review_id)

    def withdraw(self, campaign_id: str, *, deleted: bool) -> None:
        purposes = [pb.REVIEW_PURPOSE_HOLD, pb.REVIEW_PURPOSE_AUDIT] if deleted else [pb.REVIEW_PURPOSE_HOLD]
        for review in store.open_in(self.db, campaign_id, purposes):
            rules.close(review, None)
            store.save(self.db, review)

    def escalate_some(self) -> int:
        overdue = store.to_escalate(self.db, self.now, _ESCALATIONS_PER_COMMIT)
        for review in overdue:
            rules.escalate(review, self.deadlines, self.now)
            store.save(self.db, review)
            self._record(events.OVERDUE, review)
        return len(overdue)

    def _record(self, event: str, review: Review) -> None:
        events.record(self.db, event, review)
        self.recorded.append((event, review))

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
