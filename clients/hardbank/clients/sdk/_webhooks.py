"""An admin's calls for webhooks."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from hardbank.clients.sdk._connection import Connection, pages
from hardbank.shared.config.settings import suggestion
from hardbank.shared.domain.event_names import DELIVERY_STATES, EVENTS, WEBHOOK_FORMATS
from hardbank.shared.errors import InvalidInputError
from hardbank.v1 import webhook_pb2 as pb

N = TypeVar("N", bound=int)


class Webhooks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self, url: str, *, events: Sequence[str] = (), format: str = "standard", description: str = ""
    ) -> pb.CreateWebhookResponse:
        """Subscribes to `events`, such as "campaign.completed", or to all. The response has the signing secret."""
        request = pb.CreateWebhookRequest(
            url=url,
            event_types=[_number("event", name, EVENTS) for name in events],
            format=_number("format", format, WEBHOOK_FORMATS),
            description=description,
            request_id=uuid.uuid4().hex,
        )
        with self._connection.calls() as stubs:
            return stubs.webhooks.CreateWebhook(request)

    def list(self) -> Iterator[pb.Webhook]:
        """Lists the webhooks, the oldest first."""
        with self._connection.calls() as stubs:
            for page in pages(stubs.webhooks.ListWebhooks, pb.ListWebhooksRequest()):
                yield from page.webhooks

    def remove(self, webhook_id: str) -> None:
        with self._connection.calls() as stubs:
            stubs.webhooks.DeleteWebhook(pb.DeleteWebhookRequest(webhook_id=webhook_id))

    def deliveries(self, webhook_id: str = "", *, state: str | None = None) -> Iterator[pb.Delivery]:
        """Lists deliveries, the newest first. `state` is pending, delivered, failed or cancelled."""
        number = _number("state", state, DELIVERY_STATES) if state else pb.DELIVERY_STATE_UNSPECIFIED
        request = pb.ListDeliveriesRequest(webhook_id=webhook_id, state=number)
        with self._connection.calls() as stubs:
            for page in pages(stubs.webhooks.ListDeliveries, request):
                yield from page.deliveries


def _number(what: str, name: str, known: Mapping[N, str]) -> N:
    for number, each in known.items():
        if each == name.lower().replace("_", "."):
            return number
    raise InvalidInputError(f'there is no {what} "{name}". {suggestion(name, known.values())}')
