"""The console's words for states and times. Each state has a colour, and an icon and a label that say the same."""

import time
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from hardbank.clients.presentation.labels import verdict_meaning
from hardbank.shared import names
from hardbank.shared.domain import reviews
from hardbank.shared.gates.registry import VERDICT_LABELS
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.review_pb2 import REVIEW_STATE_OPEN, Review


class Badge(NamedTuple):
    label: str
    colour: str
    icon: str


STATES = {
    "running": Badge("Running", "blue", "play"),
    "pausing": Badge("Pausing", "orange", "pause"),
    "paused": Badge("Paused", "orange", "pause"),
    "cancelling": Badge("Cancelling", "grey", "stop"),
    "cancelled": Badge("Cancelled", "grey", "stop"),
    "completed": Badge("Completed", "green", "check"),
    "failed": Badge("Failed", "red", "alert"),
    "waiting_for_review": Badge("Waiting for review", "orange", "person"),
    "expired": Badge("Expired", "grey", "clock"),
}
VERDICTS = VERDICT_LABELS
HOW_IT_JUDGES = (
    "A question is kept only if the solver, the model under test, misses it. Its mirror is the same question "
    "turned around, such as from “before” to “after”, so that another option is right. A solver that gives one "
    "answer to both is answering by habit, and its miss shows nothing."
)
# Fuller than the terminal's few words, which stand in for any verdict that is not here.
_EXPLAINED = {
    "not_gated": "Never asked, because its task type was not among those chosen for this campaign.",
    "invalid": "Never asked, because it cannot be graded: it may lack a key or have too few options.",
    "low_confidence": "Dropped: it was newly written or repaired, and failed the checks that such a question gets.",
    "pending_review": "Not kept for now: something about it is in doubt, and a person must decide.",
    "rejected": "Dropped: a person rejected it.",
    "unanswered": "Dropped: the solver gave no readable answer, or could not be asked. That is not counted as a miss.",
    "undecided": "Not kept for now: it is still to be asked, or its call failed and will be made again on resuming.",
    "filtered_blind": "Dropped: the solver got it right without seeing its video, image or passage.",
    "filtered_too_easy": "Dropped: the solver got it right.",
    "filtered_no_flip": "Dropped: the solver missed it, but gave the same answer to its mirror.",
    "filtered_shortcut": "Dropped, so that no trick such as picking the longest option beats chance on the bank.",
    "flip_skipped": "Kept: the solver missed it. No mirror could be tried, so the miss may be a habit.",
    "passed": "Kept: the solver missed it, and showed no habit as far as that could be tested.",
}
URGENCIES = {
    "critical": Badge("Critical", "red", "alert"),
    "high": Badge("High", "orange", "up"),
    "normal": Badge("Normal", "grey", "ring"),
}
OUTCOMES = {
    "open": Badge("Open", "blue", "clock"),
    "approved": Badge("Approved", "green", "check"),
    "rejected": Badge("Rejected", "red", "cross"),
    "modified": Badge("Edited", "blue", "pen"),
    "withdrawn": Badge("Withdrawn", "grey", "stop"),
}
TRENDS = {
    "improving": Badge("Improving", "green", "up"),
    "stable": Badge("Stable", "grey", "level"),
    "regressing": Badge("Regressing", "red", "down"),
}
GATE_OUTCOMES = {
    "passed": Badge("Passed", "green", "check"),
    "failed": Badge("Failed", "red", "alert"),
    "accepted": Badge("Accepted", "blue", "person"),
}
GATE_CAUSES = {
    "low_availability": "Answered too little",
    "availability_fell": "Availability fell",
    "cut_short": "Stopped answering",
    "nothing_paired": "Nothing to pair",
    "drop": "A drop",
    "slide": "A slow slide",
    "not_recovered": "Not recovered",
}
PROBLEMS = {
    "new": Badge("New", "red", "plus"),
    "persisting": Badge("Persisting", "orange", "level"),
    "resolved": Badge("Resolved", "green", "check"),
}
SUGGESTIONS = {
    "addressed": Badge("Addressed", "green", "check"),
    "partial": Badge("Partial", "orange", "half"),
    "unaddressed": Badge("Unaddressed", "grey", "ring"),
    "new": Badge("New", "blue", "plus"),
}
CHANGES = {
    "removed": Badge("Removed", "red", "minus"),
    "added": Badge("Added", "green", "plus"),
    "edited": Badge("Edited", "blue", "pen"),
}
DELIVERIES = {
    "pending": Badge("Pending", "blue", "clock"),
    "delivered": Badge("Delivered", "green", "check"),
    "failed": Badge("Failed", "red", "alert"),
    "cancelled": Badge("Cancelled", "grey", "stop"),
}
DECISIONS = {
    "error": Badge("Failed", "red", "alert"),
    "retry": Badge("Tried again", "orange", "clock"),
    "retry_exhausted": Badge("Failed on its last try", "red", "alert"),
    "human_review": Badge("With a person", "orange", "person"),
}
STAGES = {
    "transcribe": "Transcribing the speech",
    "caption": "Captioning the videos",
    "check": "Checking the bank",
    "refill": "Writing new questions",
    "gates": "Asking the solver",
    "calibrate": "Asking every model",
    "publish": "Publishing",
    "wait": "Waiting for the plan's next offset",
    "ask": "Asking the solver",
    "analyse": "Writing the analysis",
    "compare": "Comparing with the baseline",
}


def meaning(campaign: Campaign, verdict: str) -> str:
    """What the verdict means in this campaign, for a newcomer."""
    short = verdict_meaning(campaign, verdict)
    is_usual = short == VERDICTS[verdict].meaning  # Under the calibrated preset, some mean something else.
    return _EXPLAINED[verdict] if is_usual and verdict in _EXPLAINED else f"{short[:1].upper()}{short[1:]}."


def purpose(review: Review) -> str:
    hold = "Holds up its campaign" if review.state == REVIEW_STATE_OPEN else "Held up its campaign"
    return {"hold": hold, "flag": "Flagged", "audit": "Audit sample" if review.sampled else "Audit"}[
        reviews.PURPOSES[review.purpose]
    ]


def sentence(text: str) -> str:
    """An error's message as a sentence, with a capital and a full stop. A file's name keeps its case."""
    first = text.partition(" ")[0]
    text = text[:1].upper() + text[1:] if first.isalpha() else text
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def from_now(moment: Timestamp) -> str:
    ahead = moment.seconds - time.time()
    for unit, seconds, least in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if abs(ahead) >= seconds * least:
            span = names.counted(round(abs(ahead) / seconds), unit)
            return f"in {span}" if ahead > 0 else f"{span} ago"
    return "within a minute" if ahead > 0 else "just now"
