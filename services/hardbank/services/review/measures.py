"""Review's metrics."""

from collections.abc import Iterable
from datetime import UTC, datetime

from hardbank.services.review import events, store
from hardbank.shared.database.engine import Database
from hardbank.shared.domain.reviews import ACTIONS, URGENCIES
from hardbank.shared.telemetry import metrics
from hardbank.v1.review_pb2 import Review


def count(committed: Iterable[tuple[str, Review]]) -> None:
    for what, review in committed:
        urgency = URGENCIES[review.urgency]
        if what == events.REQUESTED:
            metrics.REVIEWS_REQUESTED.add(urgency)
        elif what == events.COMPLETED:
            metrics.REVIEWS_COMPLETED.add(urgency, ACTIONS[review.decision.action])
            waited = review.decision.create_time.ToDatetime() - review.create_time.ToDatetime()
            metrics.REVIEW_LATENCY.observe(max(waited.total_seconds(), 0), urgency)


def gauges(database: Database) -> dict[metrics.Gauge, metrics.Reader]:
    async def waiting(due_by: datetime | None) -> metrics.Values:
        counts = await database.read(lambda db: store.open_by_urgency(db, due_by))
        return {(URGENCIES[urgency],): number for urgency, number in counts.items()}

    return {metrics.OPEN_REVIEWS: lambda: waiting(None), metrics.OVERDUE_REVIEWS: lambda: waiting(datetime.now(UTC))}
