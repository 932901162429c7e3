"""The names that payloads and people use for events and their deliveries."""

from collections.abc import Sequence
from typing import TypeVar

from hardbank.v1.event_pb2 import EventType
from hardbank.v1.webhook_pb2 import DeliveryState, WebhookFormat

N = TypeVar("N", bound=int)


def _dotted(values: Sequence[tuple[str, N]]) -> dict[N, str]:
    prefix = values[0][0].removesuffix("UNSPECIFIED")
    return {number: name.removeprefix(prefix).lower().replace("_", ".") for name, number in values[1:]}


EVENTS = _dotted(EventType.items())
WEBHOOK_FORMATS = _dotted(WebhookFormat.items())
DELIVERY_STATES = _dotted(DeliveryState.items())
