"""The writer's `request_human_review` tool.

It is offered as a field of the typed reply, since some servers drop tools and others refuse them beside a schema.
A model that calls it as a native tool all the same is understood.
"""

from hardbank.services.mirror_gen.model.replies import ReviewCall
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.typed import parse_arguments
from hardbank.shared.models.types import Completion
from hardbank.v1.verdict_pb2 import Critique, Urgency

_TOOL = "request_human_review"
_REASON_LENGTH = 500
NO_REASON = ("", "null", "none", "n/a", "no", "false")
NEEDS_A_DRAFT = "A person will look at it. Now give the draft that they should see, or decline."


def native(completion: Completion) -> ReviewCall | None:
    """The review request among the native tool calls. One with unreadable arguments still counts."""
    for call in completion.tool_calls:
        if call.name == _TOOL:
            try:
                return meant(parse_arguments(call, ReviewCall)) or ReviewCall(reason="It gave no reason.")
            except MalformedReplyError:
                return ReviewCall(reason="Its reason could not be read.")
    return None


def meant(call: ReviewCall | None) -> ReviewCall | None:
    """The call, unless its reason is a filler: small models fill in every field, if only with "none"."""
    return call if call and call.reason.strip().lower().strip(".") not in NO_REASON else None


def note(critique: Critique, call: ReviewCall) -> None:
    critique.review_reason = " ".join(call.reason.split())[:_REASON_LENGTH]
    critique.review_urgency = Urgency.Value(f"URGENCY_{call.urgency.upper()}")
