"""What is sent for an event, and when it is sent again."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from hardbank.shared.domain.event_names import EVENTS
from hardbank.shared.escapes import escaped
from hardbank.shared.hashing import digest
from hardbank.v1 import webhook_pb2 as pb
from hardbank.v1.event_pb2 import EventType

_RETRIES = 5
_GROWTH = 4
_LONGEST_RETRY_AFTER_SECONDS = 3600


@dataclass(frozen=True)
class Notice:
    """One event."""

    event_type: EventType.ValueType
    event_id: str
    data: Mapping[str, object]

    @property
    def message_id(self) -> str:
        return f"msg_{digest(self.event_type, self.event_id)[:32]}"

    def body(self, shape: pb.WebhookFormat.ValueType, timestamp: str) -> str:
        name = EVENTS[self.event_type]
        if shape != pb.WEBHOOK_FORMAT_SLACK:
            return json.dumps({"type": name, "timestamp": timestamp, "data": self.data})
        # Slack reads <...> as a link or a mention, and a summary can quote a user's text.
        text = html.escape(escaped(f"hardbank: {self.data.get('summary') or name}"), quote=False)
        return json.dumps({"text": text, "mrkdwn": False})


def wait_before_retry(attempts: int, status: int, first_wait: float, retry_after: float | None) -> float | None:
    """Seconds from the last of `attempts` failures to the next try, or None to give up."""
    if attempts > _RETRIES or status == HTTPStatus.GONE:
        return None
    asked = min(retry_after or 0, _LONGEST_RETRY_AFTER_SECONDS)
    return float(max(first_wait * _GROWTH ** (attempts - 1), asked))
