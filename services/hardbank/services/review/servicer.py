"""Review's RPCs."""

import asyncio
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import sqlalchemy as sa

from hardbank.services.review import events, intake, rules, store
from hardbank.services.review.commands import Commands
from hardbank.services.review.events import Publisher
from hardbank.shared import limits, names
from hardbank.shared.access.callers import current_caller
from hardbank.shared.config.settings import ReviewSection
from hardbank.shared.database.engine import Database
from hardbank.shared.database.idempotency import M, Request
from hardbank.shared.domain import reviews
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.paging import require_batch
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.server import Context
from hardbank.shared.telemetry import metrics
from hardbank.shared.wiring import Host
from hardbank.v1 import review_pb2 as pb
from hardbank.v1 import review_pb2_grpc as rpc
from hardbank.v1.review_pb2 import Review

T = TypeVar("T")

_LONGEST_SECONDS = 10**9  # More would overflow a timedelta before the rules could refuse it.


async def add_to(host: Host) -> None:
    database = await host.database(names.REVIEW, store.STORE.open(host.storage))
    publisher = Publisher(database, host.peers, host.audit(names.REVIEW))
    host.when_stopping.append(publisher.flush)
    host.gauges.update(_gauges(database))
    servicer = Reviews(database, host.peers, publisher, host.config.review)
    rpc.add_ReviewServiceServicer_to_server(servicer, host.server)


class Reviews(rpc.ReviewServiceServicer):
    def __init__(self, database: Database, peers: Peers, publisher: Publisher, settings: ReviewSection) -> None:
        self._db = database
        self._peers = peers
        self._publisher = publisher
        self._claim = timedelta(minutes=settings.claim_minutes)
        self._deadlines = {
            urgency: timedelta(hours=getattr(settings, f"{name}_hours")) for urgency, name in reviews.URGENCIES.items()
        }

    async def CreateReview(self, request: pb.CreateReviewRequest, context: Context) -> pb.CreateReviewResponse:
        draft = await self._draft(request)
        once = Request(store.requests, request.request_id, digest(request), pb.CreateReviewResponse)
        return await self._once(once, lambda commands: commands.create(draft))

    async def BatchCreateReviews(
        self, request: pb.BatchCreateReviewsRequest, context: Context
    ) -> pb.BatchCreateReviewsResponse:
        require_batch(request.requests, reviews.MAX_BATCH)
        drafts = await asyncio.gather(*map(self._draft, request.requests))
        responses = await self._in_transaction(lambda commands: [commands.create(draft) for draft in drafts])
        await self._publisher.publish()
        for response in responses:
            response.review.ClearField("entry")
        return pb.BatchCreateReviewsResponse(responses=responses)

    async def GetReview(self, request: pb.GetReviewRequest, context: Context) -> pb.GetReviewResponse:
        review = await self._db.read(lambda db: store.get(db, request.review_id))
        return pb.GetReviewResponse(review=rules.as_of(review, _now()))

    async def ListReviews(self, request: pb.ListReviewsRequest, context: Context) -> pb.ListReviewsResponse:
        now = _now()
        found, token = await self._db.read(lambda db: store.list_reviews(db, request, now))
        return pb.ListReviewsResponse(reviews=[rules.as_of(review, now) for review in found], next_page_token=token)

    async def CountReviews(self, request: pb.CountReviewsRequest, context: Context) -> pb.CountReviewsResponse:
        return pb.CountReviewsResponse(counts=await self._db.read(lambda db: store.count(db, request.campaign_id)))

    async def ClaimReview(self, request: pb.ClaimReviewRequest, context: Context) -> pb.ClaimReviewResponse:
        reviewer, duration = _reviewer(request.reviewer), self._claim
        if request.HasField("duration"):
            seconds = request.duration.seconds + request.duration.nanos / 1e9
            duration = timedelta(seconds=min(max(seconds, 0), _LONGEST_SECONDS))
        review = await self._in_transaction(lambda commands: commands.claim(request.review_id, reviewer, duration))
        return pb.ClaimReviewResponse(review=review)

    async def ReleaseReview(self, request: pb.ReleaseReviewRequest, context: Context) -> pb.ReleaseReviewResponse:
        reviewer = _reviewer(request.reviewer)
        review = await self._in_transaction(lambda commands: commands.release(request.review_id, reviewer))
        return pb.ReleaseReviewResponse(review=review)

    async def CompleteReview(self, request: pb.CompleteReviewRequest, context: Context) -> pb.CompleteReviewResponse:
        reviewer = _reviewer(request.reviewer)
        once = Request(store.requests, request.request_id, digest(request, reviewer), pb.CompleteReviewResponse)
        return await self._once(
            once, lambda commands: pb.CompleteReviewResponse(review=commands.decide(request, reviewer))
        )

    async def FindStandingDecisions(
        self, request: pb.FindStandingDecisionsRequest, context: Context
    ) -> pb.FindStandingDecisionsResponse:
        require_batch(request.question_hashes)
        found = await self._db.read(lambda db: store.standing(db, list(request.question_hashes)))
        return pb.FindStandingDecisionsResponse(decisions=found.values())

    async def ReorderReviews(self, request: pb.ReorderReviewsRequest, context: Context) -> pb.ReorderReviewsResponse:
        require_batch(request.priorities)
        await self._db.write(lambda db: store.reorder(db, request.priorities))
        return pb.ReorderReviewsResponse()

    async def ReleaseClaims(self, request: pb.ReleaseClaimsRequest, context: Context) -> pb.ReleaseClaimsResponse:
        if not request.reviewer:
            raise InvalidInputError("give the reviewer's name", reason="NO_REVIEWER")
        if claimed := await self._db.read(lambda db: store.claimed_by(db, request.reviewer)):
            await self._in_transaction(lambda commands: [commands.release(each, request.reviewer) for each in claimed])
        return pb.ReleaseClaimsResponse()

    async def WithdrawReviews(self, request: pb.WithdrawReviewsRequest, context: Context) -> pb.WithdrawReviewsResponse:
        await self._in_transaction(lambda commands: commands.withdraw(request.campaign_id, deleted=request.deleted))
        return pb.WithdrawReviewsResponse()

    async def SweepReviews(self, request: pb.SweepReviewsRequest, context: Context) -> pb.SweepReviewsResponse:
        while await self._in_transaction(Commands.escalate_some):
            pass
        await self._publisher.publish()
        return pb.SweepReviewsResponse(held_campaign_ids=await self._db.read(store.held_campaigns))

    async def _draft(self, request: pb.CreateReviewRequest) -> Review:
        return await intake.draft(self._peers, request, _caller_name(request.requested_by))

    async def _once(self, request: Request[M], work: Callable[[Commands], M]) -> M:
        """Does the work, unless the request is a repeat, and publishes its events."""
        response = await self._in_transaction(lambda commands: request.once(commands.db, lambda: work(commands)))
        await self._publisher.publish()
        return response

    async def _in_transaction(self, work: Callable[[Commands], T]) -> T:
        def run(db: sa.Connection) -> tuple[T, Commands]:
            commands = Commands(db, self._deadlines, _now())
            return work(commands), commands

        result, commands = await self._db.write(run)
        _count(commands.recorded)
        return result


def _caller_name(given: str) -> str:
    name = current_caller().name or " ".join(given.split())
    if len(name) > limits.MAX_ID_LENGTH:
        raise InvalidInputError(f"a name can hold {limits.MAX_ID_LENGTH} characters", reason="TOO_LARGE")
    return name


def _reviewer(given: str) -> str:
    if name := _caller_name(given):
        return name
    raise InvalidInputError("give the reviewer's name, since no token says who is calling", reason="NO_REVIEWER")


def _now() -> datetime:
    return datetime.now(UTC)


def _count(committed: Iterable[tuple[str, Review]]) -> None:
    for event, review in committed:
        urgency = reviews.URGENCIES[review.urgency]
        if event == events.REQUESTED:
            metrics.REVIEWS_REQUESTED.add(urgency)
        elif event == events.COMPLETED:
            metrics.REVIEWS_COMPLETED.add(urgency, reviews.ACTIONS[review.decision.action])
            waited = review.decision.create_time.ToDatetime() - review.create_time.ToDatetime()
            metrics.REVIEW_LATENCY.observe(max(waited.total_seconds(), 0), urgency)


def _gauges(database: Database) -> dict[metrics.Gauge, metrics.Reader]:
    async def waiting(due_by: datetime | None) -> metrics.Values:
        counts = await database.read(lambda db: store.open_by_urgency(db, due_by))
        return {(reviews.URGENCIES[urgency],): number for urgency, number in counts.items()}

    return {metrics.OPEN_REVIEWS: lambda: waiting(None), metrics.OVERDUE_REVIEWS: lambda: waiting(datetime.now(UTC))}
