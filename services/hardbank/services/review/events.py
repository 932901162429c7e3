"""Publishes what happened to a review: to the audit trail, the webhooks and the Orchestrator.

An event is committed with its change, and deleted only once it is published, so a crash can repeat it but not lose it.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from hardbank.services.review import store
from hardbank.shared.batching import Batcher, chunks
from hardbank.shared.database.engine import Database
from hardbank.shared.domain import reviews
from hardbank.shared.rpc import events
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry.audit import Audit
from hardbank.shared.telemetry.context import Subject, about, under
from hardbank.v1 import decision_pb2 as spans
from hardbank.v1 import event_pb2
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.orchestrator_pb2 import WakeCampaignRequest
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import REVIEW_PURPOSE_AUDIT, REVIEW_PURPOSE_HOLD, Review
from hardbank.v1.verdict_store_pb2 import RecordRequest

_log = logging.getLogger(__name__)

REQUESTED, OVERDUE, COMPLETED = "requested", "overdue", "completed"
_EVENTS = {
    REQUESTED: event_pb2.EVENT_TYPE_REVIEW_REQUESTED,
    OVERDUE: event_pb2.EVENT_TYPE_REVIEW_OVERDUE,
    COMPLETED: event_pb2.EVENT_TYPE_REVIEW_COMPLETED,
}
_PAGE = 100
_WAIT_SECONDS = 3
_columns = store.outbox.c


class _Item(NamedTuple):
    seq: int
    event: str
    review: Review
    span: bytes | None


def record(connection: sa.Connection, event: str, review: Review) -> None:
    connection.execute(store.outbox.insert().values(news=event, review=review.SerializeToString()))


class Publisher:
    """Empties the outbox of events."""

    def __init__(self, database: Database, peers: Peers, audit: Audit) -> None:
        self._db = database
        self._peers = peers
        self._audit = audit
        self._rounds: Batcher[None, None] = Batcher(self._publish_all)

    async def publish(self) -> None:
        """Publishes the waiting events. They are stored, so a peer that is slow or down does not fail the caller."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._rounds.submit(None)

    async def flush(self) -> None:
        await self._rounds.flush()

    async def _publish_all(self, callers: list[None]) -> list[None]:
        try:
            while items := await self._db.read(_oldest):
                await self._publish(items)
        except Exception as error:
            _log.warning("the events of a review will be sent later: %s", as_ours(error) or repr(error))
        return callers

    async def _publish(self, items: Sequence[_Item]) -> None:
        for chunk in chunks(await self._spans(items)):
            await self._peers.verdict_store.Record(RecordRequest(decisions=chunk))
        await asyncio.gather(*(self._send_webhook(item.event, item.review) for item in items))
        decided = [item.review for item in items if item.event == COMPLETED]
        for campaign_id in {review.campaign_id for review in decided if review.purpose != REVIEW_PURPOSE_AUDIT} - {""}:
            await self._peers.orchestrator.WakeCampaign(WakeCampaignRequest(campaign_id=campaign_id))
        published = store.outbox.delete().where(_columns.seq.in_([item.seq for item in items]))
        await self._db.write(lambda db: db.execute(published).close())

    async def _spans(self, items: Sequence[_Item]) -> list[Decision]:
        """The events' spans. Each is stored before it is sent, so that sending it again makes no second one."""
        made = {
            item.seq: self._span(item.event, item.review) for item in items if item.review.trace_id and not item.span
        }
        kept = await self._db.write(lambda db: _keep(db, made)) if made else []
        return [Decision.FromString(span) for span in (*(item.span for item in items), *kept) if span]

    def _span(self, event: str, review: Review) -> Decision:
        trail: list[Decision] = []
        entry, decision = review.entry, review.decision
        kind = spans.DECISION_KIND_HUMAN_REVIEW if event == COMPLETED else spans.DECISION_KIND_ROUTE
        given = {"review_id": review.review_id, "purpose": reviews.PURPOSES[review.purpose]}
        urgency = reviews.URGENCIES[review.urgency]
        with (
            under(review.trace_id, review.parent_span_id),
            about(Subject(review.campaign_id, entry.round, entry.question.question_id)),
            self._audit.decision(f"review_{event}", kind, trail, **given, question_hash=entry.question_hash) as note,
        ):
            if event == COMPLETED:
                note.say(reviews.describe_decision(decision), reviewer=decision.reviewer, notes=decision.notes)
                note.output["action"] = reviews.ACTIONS[decision.action]
                if decision.HasField("question"):
                    note.output.update(before=_content(entry.question), after=_content(decision.question))
            else:
                note.status = spans.DECISION_STATUS_HUMAN_REVIEW
                what = f"was requested: {review.reason}" if event == REQUESTED else "is overdue."
                note.say(f"Review {review.review_id} ({given['purpose']}, {urgency}) {what}", urgency=urgency)
        if event != OVERDUE:  # It may be published long after it happened.
            trail[0].start_time.CopyFrom(decision.create_time if event == COMPLETED else review.create_time)
        return trail[0]

    async def _send_webhook(self, event: str, review: Review) -> None:
        """Hands the event to the webhooks, without the reason and the notes, which can give the key away."""
        question_id, urgency = review.entry.question.question_id, reviews.URGENCIES[review.urgency]
        data: dict[str, object] = {
            "review_id": review.review_id,
            "campaign_id": review.campaign_id or None,
            "question_id": question_id,
            "purpose": reviews.PURPOSES[review.purpose],
            "urgency": urgency,
            "due_time": review.due_time.ToJsonString() if review.HasField("due_time") else None,
        }
        which = f"Review {review.review_id} of question {question_id}"
        if event == COMPLETED:
            decision = review.decision
            data |= {"action": reviews.ACTIONS[decision.action], "reviewer": decision.reviewer}
            data["summary"] = f"{which} was {reviews.DONE[decision.action]} by {decision.reviewer}."
        else:
            holds = f" It holds up campaign {review.campaign_id}." if review.purpose == REVIEW_PURPOSE_HOLD else ""
            what = "needs a person" if event == REQUESTED else "is overdue"
            data["summary"] = f"{which} {what}, with {urgency} urgency.{holds}"
        event_id = f"{review.review_id}/{review.escalations}" if event == OVERDUE else review.review_id
        await events.publish(self._peers, _EVENTS[event], event_id, data)


def _oldest(connection: sa.Connection) -> list[_Item]:
    rows = connection.execute(store.outbox.select().order_by(_columns.seq).limit(_PAGE))
    return [_Item(row.seq, row.news, Review.FromString(row.review), row.span) for row in rows]


def _keep(connection: sa.Connection, made: dict[int, Decision]) -> Sequence[bytes]:
    """Stores the spans and reads them back, since another replica may have stored its own first."""
    keep = store.outbox.update().where(_columns.seq == sa.bindparam("at"), _columns.span.is_(None))
    connection.execute(keep, [{"at": seq, "span": span.SerializeToString()} for seq, span in made.items()])
    return connection.scalars(sa.select(_columns.span).where(_columns.seq.in_(made)).order_by(_columns.seq)).all()


def _content(question: Question) -> dict[str, object]:
    return {"question": question.question, "options": list(question.options), "answer": question.answer}
