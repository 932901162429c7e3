"""How a service tells the webhooks that something happened."""

import json
from collections.abc import Mapping

from hardbank.shared import names
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.event_pb2 import EventType
from hardbank.v1.webhook_pb2 import PublishEventRequest
from hardbank.v1.webhook_pb2_grpc import WebhookServiceStub


async def publish(peers: Peers, event_type: EventType.ValueType, event_id: str, data: Mapping[str, object]) -> None:
    """Returns once the event is stored for its subscribers, and raises like any other call if it could not be.

    Derive `event_id` from what happened: a repeat is delivered once, so publish again whenever in doubt. `data` is
    JSON, with a "summary" sentence for chat messages. It leaves the server, so it holds no secret and no answer key.
    """
    request = PublishEventRequest(event_type=event_type, event_id=event_id, data_json=json.dumps(dict(data)))
    await WebhookServiceStub(peers.channels[names.ORCHESTRATOR]).PublishEvent(request)
