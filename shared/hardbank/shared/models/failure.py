"""A try at a call that gave no completion, and why."""

import enum
from dataclasses import dataclass, field
from typing import Any


class Cause(enum.Enum):
    """Why a try failed, which decides what happens next."""

    # The call is tried again.
    OUTAGE = enum.auto()
    THROTTLED = enum.auto()
    ADAPTED = enum.auto()  # The provider will send it differently, so the try is free. That must come to an end.
    # The call fails.
    FIELD = enum.auto()
    OUTPUT_LIMIT = enum.auto()
    OVERFLOW = enum.auto()
    IMAGES = enum.auto()
    TOOLS = enum.auto()
    VIDEO_GONE = enum.auto()
    REDIRECT = enum.auto()
    REFUSED = enum.auto()
    # The call counts as a refusal by the model.
    FILTERED = enum.auto()
    # The call counts as a reply that was cut off.
    CUT_OFF = enum.auto()
    # The campaign pauses.
    CERTIFICATE = enum.auto()
    BAD_KEY = enum.auto()
    QUOTA = enum.auto()
    NO_SUCH_MODEL = enum.auto()


class Reach(enum.Enum):
    """How far a failed try got, which decides what it is charged."""

    UNSENT = enum.auto()  # No connection was made, so it is no call.
    REJECTED = enum.auto()  # A call with no tokens.
    SERVED = enum.auto()  # The model may have read it, so its input is estimated if the server gave no counts.

    @classmethod
    def of_status(cls, status: int) -> "Reach":
        """A gateway that gives up waiting does not stop the model behind it."""
        return cls.SERVED if status in (200, 504, 524) else cls.REJECTED


@dataclass(frozen=True)
class Failure:
    """A try that gave no completion."""

    cause: Cause
    said: str  # The server's words. They may hold the key, so show them through Address.quoted.
    refused_field: str = ""
    retry_after: float | None = None
    sent: dict[str, Any] = field(default_factory=dict)  # As in Completion.
    reach: Reach = Reach.REJECTED
    usage: tuple[int, int] = (0, 0)  # The input and output tokens that the server declared.
