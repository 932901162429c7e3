"""Tells the audit trail, the webhooks and the Orchestrator what happened to a request.

News is committed with the change, and deleted only once it is told, so a crash can repeat it but not lose it.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from hardbank.services.review import store
from hardbank.shared import names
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
from hardbank.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import REVIEW_PURPOSE_HOLD, Review
from hardbank.v1.verdict_store_pb2 import RecordRequest

_log = logging.getLogger(__name__)

REQUESTED, OVERDUE, COMPLETED = "requested", "overdue", "completed"
_EVENTS = {
    REQUESTED: event_pb2.EVENT_TYPE_REVIEW_REQUESTED,
    OVERDUE: event_pb2.EVENT_TYPE_REVIEW_OVERDUE,
    COMPLETED: event_pb2.EVENT_TYPE_REVIEW_COMPLETED,
}
_PAGE = 100
_PATIENCE_SECONDS = 3
_columns = store.outbox.c


class _Item(NamedTuple):
    seq: int
    news: str
    review: Review
    span: bytes | None


def post(connection: sa.Connection, news: str, review: Review) -> None:
    connection.execute(store.outbox.insert().values(news=news, review=review.SerializeToString()))


class Herald:
    def __init__(self, database: Database, peers: Peers, audit: Audit) -> None:
        self._db = database
        self._peers = peers
        self._orchestrator = OrchestratorServiceStub(peers.channels[names.ORCHESTRATOR])
        self._audit = audit
        self._rounds: Batcher[None, None] = Batcher(self._tell_all)

    async def tell(self) -> None:
        """The change is stored already, so its caller waits only briefly, and is not failed by a peer that is down."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._rounds.submit(None)

    async def flush(self) -> None:
        await self._rounds.flush()

    async def _tell_all(self, callers: list[None]) -> list[None]:
        try:
            while items := await self._db.read(_oldest):
                await self._tell(items)
        except Exception as error:
            _log.warning("news of a review will be sent later: %s", as_ours(error) or repr(error))
        return callers

    async def _tell(self, items: Sequence[_Item]) -> None:
        for chunk in chunks(await self._spans(items)):
            await self._peers.verdict_store.Record(RecordRequest(decisions=chunk))
        await asyncio.gather(*(self._publish(item.news, item.review) for item in items))
        decided = [item.review for item in items if item.news == COMPLETED]
        for campaign_id in {review.campaign_id for review in decided if review.purpose == REVIEW_PURPOSE_HOLD}:
            await self._orchestrator.WakeCampaign(WakeCampaignRequest(campaign_id=campaign_id))
        told = store.outbox.delete().where(_columns.seq.in_([item.seq for item in items]))
        await self._db.write(lambda db: db.execute(told).close())

    async def _spans(self, items: Sequence[_Item]) -> list[Decision]:
        """A span is kept before it is sent, so that sending it again stores no second one."""
        made = {
            item.seq: self._span(item.news, item.review) for item in items if item.review.trace_id and not item.span
        }
        kept = await self._db.write(lambda db: _keep(db, made)) if made else []
        return [Decision.FromString(span) for span in (*(item.span for item in items), *kept) if span]

    def _span(self, news: str, review: Review) -> Decision:
        trail: list[Decision] = []
        entry, decision = review.entry, review.decision
        kind = spans.DECISION_KIND_HUMAN_REVIEW if news == COMPLETED else spans.DECISION_KIND_ROUTE
        given = {"review_id": review.review_id, "purpose": reviews.PURPOSES[review.purpose]}
        urgency = reviews.URGENCIES[review.urgency]
        with (
            under(review.trace_id, review.parent_span_id),
            about(Subject(review.campaign_id, entry.round, entry.question.question_id)),
            self._audit.decision(f"review_{news}", kind, trail, **given, question_hash=entry.question_hash) as note,
        ):
            if news == COMPLETED:
                note.say(reviews.describe_decision(decision), reviewer=decision.reviewer, notes=decision.notes)
                note.output["action"] = reviews.ACTIONS[decision.action]
                if decision.HasField("question"):
                    note.output.update(before=_wording(entry.question), after=_wording(decision.question))
            else:
                note.status = spans.DECISION_STATUS_HUMAN_REVIEW
                what = f"was requested: {review.reason}" if news == REQUESTED else "is overdue."
                note.say(f"Review {review.review_id} ({given['purpose']}, {urgency}) {what}", urgency=urgency)
        if news != OVERDUE:  # It may be told long after it happened.
            trail[0].start_time.CopyFrom(decision.create_time if news == COMPLETED else review.create_time)
        return trail[0]

    async def _publish(self, news: str, review: Review) -> None:
        """The reason and the notes stay out, since they can give the key away."""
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
        if news == COMPLETED:
            decision = review.decision
            data |= {"action": reviews.ACTIONS[decision.action], "reviewer": decision.reviewer}
            data["summary"] = f"{which} was {reviews.DONE[decision.action]} by {decision.reviewer}."
        else:
            holds = f" It holds up campaign {review.campaign_id}." if review.purpose == REVIEW_PURPOSE_HOLD else ""
            what = "needs a person" if news == REQUESTED else "is overdue"
            data["summary"] = f"{which} {what}, with {urgency} urgency.{holds}"
        event_id = f"{review.review_id}/{review.escalations}" if news == OVERDUE else review.review_id
        await events.publish(self._peers, _EVENTS[news], event_id, data)


def _oldest(connection: sa.Connection) -> list[_Item]:
    rows = connection.execute(store.outbox.select().order_by(_columns.seq).limit(_PAGE))
    return [_Item(row.seq, row.news, Review.FromString(row.review), row.span) for row in rows]


def _keep(connection: sa.Connection, made: dict[int, Decision]) -> Sequence[bytes]:
    """Gives the spans that stand. Another replica may have kept its own first."""
    keep = store.outbox.update().where(_columns.seq == sa.bindparam("at"), _columns.span.is_(None))
    connection.execute(keep, [{"at": seq, "span": span.SerializeToString()} for seq, span in made.items()])
    return connection.scalars(sa.select(_columns.span).where(_columns.seq.in_(made)).order_by(_columns.seq)).all()


def _wording(question: Question) -> dict[str, object]:
    return {"question": question.question, "options": list(question.options), "answer": question.answer}
