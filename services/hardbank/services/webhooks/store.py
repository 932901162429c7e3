"""The webhooks' tables. They are in the campaigns' database, so that a change and its events are one commit."""

import base64
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from hardbank.services.webhooks.messages import Notice
from hardbank.shared.database.engine import insert_new
from hardbank.shared.errors import InvalidInputError, NotFoundError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.maintenance.stores import Store
from hardbank.shared.rpc.paging import Page, matching
from hardbank.shared.telemetry import metrics
from hardbank.v1 import webhook_pb2 as pb
from hardbank.v1.webhook_pb2 import Delivery, Webhook

_MAX_WEBHOOKS = 100

metadata = sa.MetaData()
STORE = Store("orchestrator", {"webhooks": Path(__file__).parent / "migrations"}, [metadata])

webhooks = STORE.message_table(
    "webhooks",
    sa.Column("webhook_id", sa.String, nullable=False, unique=True),
    # These three are cleared when the webhook is deleted.
    sa.Column("url", sa.String),
    sa.Column("secret", sa.String),
    sa.Column("request_id", sa.String, unique=True),
    sa.Column("request_hash", sa.String, nullable=False),
)

deliveries = STORE.message_table(
    "deliveries",
    sa.Column("webhook_id", sa.String, nullable=False),
    sa.Column("message_id", sa.String, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    sa.Column("has_workflow", sa.Boolean, nullable=False),
    sa.UniqueConstraint("webhook_id", "message_id"),
    sa.Index("deliveries_by_state", "state", "has_workflow"),
)
_LIVE = webhooks.c.url.is_not(None)
_PENDING = deliveries.c.state == pb.DELIVERY_STATE_PENDING


class PendingDelivery(NamedTuple):
    delivery: Delivery
    url: str
    secret: str


def create(connection: sa.Connection, request: pb.CreateWebhookRequest, webhook: Webhook) -> pb.CreateWebhookResponse:
    if earlier := connection.execute(webhooks.select().where(webhooks.c.request_id == request.request_id)).first():
        if earlier.request_hash != digest(request):
            raise InvalidInputError(
                f'request_id "{request.request_id}" was already used for another webhook', reason="REQUEST_ID_REUSED"
            )
        return pb.CreateWebhookResponse(webhook=Webhook.FromString(earlier.body), secret=earlier.secret)
    if len(_live(connection)) >= _MAX_WEBHOOKS:
        raise PreconditionError(f"a server can have {_MAX_WEBHOOKS} webhooks; remove one first", reason="TOO_MANY")
    webhook.webhook_id = f"w-{secrets.token_hex(6)}"
    webhook.create_time.GetCurrentTime()
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    row = {"webhook_id": webhook.webhook_id, "url": request.url, "secret": secret, "body": webhook.SerializeToString()}
    connection.execute(
        webhooks.insert().values(**row, request_id=request.request_id or None, request_hash=digest(request))
    )
    return pb.CreateWebhookResponse(webhook=webhook, secret=secret)


def delete(connection: sa.Connection, webhook_id: str) -> None:
    _require(connection, webhook_id)
    query = webhooks.update().where(webhooks.c.webhook_id == webhook_id)
    connection.execute(query.values(url=None, secret=None, request_id=None))
    unfinished = sa.select(deliveries.c.seq).where(deliveries.c.webhook_id == webhook_id, _PENDING)
    for seq in connection.scalars(unfinished).all():
        update(connection, seq, _cancel)


def list_webhooks(connection: sa.Connection, page: Page) -> tuple[list[Webhook], str]:
    return page.read(connection, sa.select(webhooks.c.seq, webhooks.c.body).where(_LIVE), webhooks.c.seq, Webhook)


def subscribers(connection: sa.Connection, notice: Notice) -> list[Webhook]:
    return [webhook for webhook in _live(connection) if notice.event_type in webhook.event_types]


def enqueue(connection: sa.Connection, notices: Iterable[Notice]) -> None:
    """Stores a delivery for each subscriber, unless it has one for that event already."""
    rows = [_row(notice, webhook) for notice in notices for webhook in subscribers(connection, notice)]
    insert_new(connection, deliveries, rows)


def pending(connection: sa.Connection, *, has_workflow: bool) -> list[int]:
    query = sa.select(deliveries.c.seq).where(_PENDING, deliveries.c.has_workflow == has_workflow)
    return list(connection.scalars(query.order_by(deliveries.c.seq)))


def count_pending(connection: sa.Connection) -> metrics.Values:
    return {(): connection.execute(sa.select(sa.func.count()).where(_PENDING)).scalar_one()}


def set_has_workflow(connection: sa.Connection, seq: int) -> None:
    connection.execute(deliveries.update().where(deliveries.c.seq == seq).values(has_workflow=True))


def get_pending(connection: sa.Connection, seq: int) -> PendingDelivery | None:
    """None unless the delivery is pending."""
    query = sa.select(deliveries.c.body, webhooks.c.url, webhooks.c.secret).where(
        deliveries.c.seq == seq, _PENDING, deliveries.c.webhook_id == webhooks.c.webhook_id
    )
    row = connection.execute(query).first()
    return None if row is None else PendingDelivery(Delivery.FromString(row.body), row.url, row.secret)


def update(connection: sa.Connection, seq: int, change: Callable[[Delivery], None]) -> Delivery:
    this = deliveries.c.seq == seq
    delivery = Delivery.FromString(connection.execute(sa.select(deliveries.c.body).where(this)).scalar_one())
    change(delivery)
    if delivery.state != pb.DELIVERY_STATE_PENDING:
        delivery.ClearField("next_attempt_time")
    connection.execute(deliveries.update().where(this).values(state=delivery.state, body=delivery.SerializeToString()))
    return delivery


def list_deliveries(connection: sa.Connection, request: pb.ListDeliveriesRequest) -> tuple[list[Delivery], str]:
    if request.webhook_id:
        _require(connection, request.webhook_id)
    query = sa.select(deliveries.c.seq, deliveries.c.body).where(*matching(deliveries, request, "webhook_id", "state"))
    return Page(request).read(connection, query, deliveries.c.seq, Delivery, newest_first=True)


def _live(connection: sa.Connection) -> list[Webhook]:
    return [Webhook.FromString(body) for body in connection.scalars(sa.select(webhooks.c.body).where(_LIVE))]


def _require(connection: sa.Connection, webhook_id: str) -> None:
    if connection.scalar(sa.select(webhooks.c.seq).where(webhooks.c.webhook_id == webhook_id)) is None:
        raise NotFoundError(f'there is no webhook "{webhook_id}"', reason="NO_SUCH_WEBHOOK")


def _cancel(delivery: Delivery) -> None:
    delivery.state = pb.DELIVERY_STATE_CANCELLED


def _row(notice: Notice, webhook: Webhook) -> dict[str, object]:
    keys = {"webhook_id": webhook.webhook_id, "message_id": notice.message_id}
    delivery = Delivery(webhook_id=webhook.webhook_id, message_id=notice.message_id, event_type=notice.event_type)
    delivery.state = pb.DELIVERY_STATE_PENDING
    delivery.create_time.GetCurrentTime()
    delivery.next_attempt_time.CopyFrom(delivery.create_time)
    delivery.body = notice.body(webhook.format, delivery.create_time.ToJsonString())
    return {**keys, "state": delivery.state, "has_workflow": False, "body": delivery.SerializeToString()}
