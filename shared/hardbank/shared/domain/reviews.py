"""The names, limits and summaries of reviews, shared by the services and the clients."""

from collections.abc import Iterable

from hardbank.shared import names
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.review_pb2 import ReviewAction, ReviewCount, ReviewDecision, ReviewPurpose, ReviewState
from hardbank.v1.verdict_pb2 import Urgency

URGENCIES = names.short(Urgency.items())
PURPOSES = names.short(ReviewPurpose.items())
STATES = names.short(ReviewState.items())
ACTIONS = names.short(ReviewAction.items())
DONE = {pb.REVIEW_ACTION_APPROVE: "approved", pb.REVIEW_ACTION_REJECT: "rejected", pb.REVIEW_ACTION_MODIFY: "modified"}

MAX_TEXT_LENGTH = 4000  # Characters of a reason, or of a reviewer's notes.
MAX_BATCH = 100


def describe_decision(decision: ReviewDecision) -> str:
    """Such as 'Ada rejected it: "Two options are right."'."""
    said = f': "{decision.notes}"' if decision.notes else "."
    return f"{decision.reviewer} {DONE[decision.action]} it{said}"


def outcomes(counts: Iterable[ReviewCount]) -> dict[str, dict[str, int]]:
    """For each purpose, how many requests are open, approved, rejected, modified and withdrawn."""
    table = {purpose: dict.fromkeys(("open", *DONE.values(), "withdrawn"), 0) for purpose in PURPOSES.values()}
    for each in counts:
        table[PURPOSES[each.purpose]][DONE.get(each.action) or STATES[each.state]] += each.count
    return table


def priority_of(suspicion: float) -> int:
    """The priority of a review that a calibration asked for. It is above 0, which is the default of a person's own."""
    return 1 + round(suspicion * 1_000_000)
