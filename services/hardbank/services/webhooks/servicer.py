"""The RPCs for webhooks."""

import json
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from hardbank.services.webhooks import store
from hardbank.services.webhooks.destinations import AllowList
from hardbank.services.webhooks.dispatcher import Dispatcher, Sender
from hardbank.services.webhooks.messages import Notice
from hardbank.shared import limits
from hardbank.shared.database.engine import Database
from hardbank.shared.domain.event_names import EVENTS
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.server import Context
from hardbank.shared.telemetry import metrics
from hardbank.shared.wiring import Host
from hardbank.v1 import webhook_pb2 as pb
from hardbank.v1 import webhook_pb2_grpc as rpc

_MAX_DESCRIPTION_LENGTH = 200
_MAX_DATA_BYTES = 64 * 1024


async def add_to(host: Host, database: Database) -> Callable[[], None]:
    """Gives what to call after a commit that may have stored a delivery."""
    await database.write(store.STORE.migrate)
    host.gauges[metrics.PENDING_DELIVERIES] = partial(database.read, store.count_pending)
    sender = await host.resources.enter_async_context(aclosing(Sender(database, host.config)))
    dispatcher = Dispatcher(database, host.engine, sender)
    rpc.add_WebhookServiceServicer_to_server(Webhooks(database, sender.allowed, dispatcher), host.server)
    if host.long_lived:
        host.when_ready.append(dispatcher.recover)
    return dispatcher.wake


class Webhooks(rpc.WebhookServiceServicer):
    def __init__(self, database: Database, allowed: AllowList, dispatcher: Dispatcher) -> None:
        self._database = database
        self._allowed = allowed
        self._dispatcher = dispatcher

    async def CreateWebhook(self, request: pb.CreateWebhookRequest, context: Context) -> pb.CreateWebhookResponse:
        _check(request)
        webhook = pb.Webhook(
            origin=self._allowed.check(request.url).origin,
            event_types=sorted(set(request.event_types or EVENTS)),
            format=request.format or pb.WEBHOOK_FORMAT_STANDARD,
            description=request.description,
        )
        return await self._database.write(lambda db: store.create(db, request, webhook))

    async def ListWebhooks(self, request: pb.ListWebhooksRequest, context: Context) -> pb.ListWebhooksResponse:
        found, token = await self._database.read(lambda db: store.list_webhooks(db, Page(request)))
        return pb.ListWebhooksResponse(webhooks=found, next_page_token=token)

    async def DeleteWebhook(self, request: pb.DeleteWebhookRequest, context: Context) -> pb.DeleteWebhookResponse:
        await self._database.write(lambda db: store.delete(db, request.webhook_id))
        return pb.DeleteWebhookResponse()

    async def ListDeliveries(self, request: pb.ListDeliveriesRequest, context: Context) -> pb.ListDeliveriesResponse:
        found, token = await self._database.read(lambda db: store.list_deliveries(db, request))
        return pb.ListDeliveriesResponse(deliveries=found, next_page_token=token)

    async def PublishEvent(self, request: pb.PublishEventRequest, context: Context) -> pb.PublishEventResponse:
        notice = _notice(request)
        if await self._database.read(lambda db: store.subscribers(db, notice)):
            await self._database.write(lambda db: store.enqueue(db, [notice]))
            self._dispatcher.wake()
        return pb.PublishEventResponse()


def _check(request: pb.CreateWebhookRequest) -> None:
    if not set(request.event_types) <= EVENTS.keys():
        raise InvalidInputError(f"event_types must be among {', '.join(EVENTS.values())}")
    if request.format not in pb.WebhookFormat.values():
        raise InvalidInputError("format must be standard or slack")
    for field, most in (("description", _MAX_DESCRIPTION_LENGTH), ("request_id", limits.MAX_ID_LENGTH)):
        if len(getattr(request, field)) > most:
            raise InvalidInputError(f"{field} is longer than {most} characters")


def _notice(request: pb.PublishEventRequest) -> Notice:
    if request.event_type not in EVENTS or not request.event_id:
        raise InvalidInputError("an event needs an event_type and an event_id")
    if len(request.data_json.encode()) > _MAX_DATA_BYTES:
        raise InvalidInputError(f"data_json is over {_MAX_DATA_BYTES >> 10} KiB", reason="TOO_LARGE")
    try:
        # Python writes NaN, which is not JSON, and which a receiver's parser would refuse.
        data = json.loads(request.data_json or "{}", parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise InvalidInputError("data_json must be a JSON object")
    return Notice(request.event_type, request.event_id, data)
