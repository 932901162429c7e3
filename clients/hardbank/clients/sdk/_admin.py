"""An admin's calls for webhooks and tokens."""

import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._connection import Connection, number_of, pages
from hardbank.shared.access.callers import Role
from hardbank.shared.domain.event_names import DELIVERY_STATES, EVENTS, WEBHOOK_FORMATS
from hardbank.v1 import access_pb2
from hardbank.v1 import webhook_pb2 as pb

_ROLES = {role: str(role) for role in Role if role != Role.SERVICE}


@checked
class Webhooks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self, url: str, *, events: Sequence[str] = (), format: str = "standard", description: str = ""
    ) -> pb.CreateWebhookResponse:
        """Subscribes to `events`, such as "campaign.completed", or to all. The response has the signing secret."""
        request = pb.CreateWebhookRequest(
            url=url,
            event_types=[number_of("event", name.replace("_", "."), EVENTS) for name in events],
            format=number_of("format", format, WEBHOOK_FORMATS),
            description=description,
            request_id=uuid.uuid4().hex,
        )
        return self._connection.stubs().webhooks.CreateWebhook(request)

    def list(self) -> Iterator[pb.Webhook]:
        """Lists the webhooks, the oldest first."""
        for page in pages(self._connection.stubs().webhooks.ListWebhooks, pb.ListWebhooksRequest()):
            yield from page.webhooks

    def remove(self, webhook_id: str) -> None:
        self._connection.stubs().webhooks.DeleteWebhook(pb.DeleteWebhookRequest(webhook_id=webhook_id))

    def deliveries(self, webhook_id: str = "", *, state: str | None = None) -> Iterator[pb.Delivery]:
        """Lists deliveries, the newest first. `state` is pending, delivered, failed or cancelled."""
        request = pb.ListDeliveriesRequest(
            webhook_id=webhook_id, state=number_of("state", state or None, DELIVERY_STATES)
        )
        for page in pages(self._connection.stubs().webhooks.ListDeliveries, request):
            yield from page.deliveries


@checked
class Tokens:
    def __init__(self, connection: Connection, warn: Callable[[str], None] = warnings.warn) -> None:
        self._warn = warn
        self._connection = connection

    def create(self, name: str, *, role: str, lifetime: timedelta | None = None) -> access_pb2.CreateTokenResponse:
        """Makes a token, whose `secret` is shown only now. Once there is one, every caller on a port needs one.

        It expires after `lifetime`, and without one it is valid until it is revoked.
        """
        request = access_pb2.CreateTokenRequest(
            name=name, role=number_of("role", role, _ROLES), request_id=uuid.uuid4().hex
        )
        if lifetime is not None:
            request.lifetime.FromTimedelta(lifetime)
        return self._connection.stubs().access.CreateToken(request)

    def list(self) -> Iterator[access_pb2.Token]:
        """Lists the tokens, the oldest first, with the revoked and expired ones."""
        for page in pages(self._connection.stubs().access.ListTokens, access_pb2.ListTokensRequest()):
            yield from page.tokens

    def revoke(self, id_or_name: str) -> access_pb2.Token:
        done = self._connection.stubs().access.RevokeToken(access_pb2.RevokeTokenRequest(token_id=id_or_name))
        for warning in done.warnings:
            self._warn(warning)
        return done.token
