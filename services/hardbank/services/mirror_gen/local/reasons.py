"""Why the writer declines. Reasons are counted and shown to users, so none holds a question's own words."""

from enum import StrEnum


class Reason(StrEnum):
    AXIS = "the local writer knows only before/after and first/last"
    WORDING = "the local rules cannot reason about this wording"
    NO_TIMELINE = "the material has no timed text for this stretch"
    NO_ANCHOR = "the event that the question names is not on the timeline"
    ANCHOR_REPEATS = "the event that the question names may happen more than once"
    WHO = "the timeline does not settle who is meant"
    NO_OPTION = "the timeline shows no option to be right"
    SEVERAL = "more than one option may be right"
    OTHER_KEY = "the timeline does not bear out the original's key"
    SAME_KEY = "the mirror would have the same answer"
    NO_EVENTS = "the timeline describes scenes, not distinct events"
    TOO_FEW = "the timeline has too few distinct events"
    USED_UP = "no unused events are left whose order the timeline settles"


class UnsettledError(Exception):
    """The timeline does not settle the answer. It never leaves this package."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.value)
        self.reason = reason
