"""Which of an earlier campaign's results a later one must not reuse."""

from collections.abc import Sequence

from hardbank.shared.domain.replies import READING, has_markup, read_choice
from hardbank.shared.limits import MAX_TEXT_LENGTH
from hardbank.v1.verdict_pb2 import OUTCOME_NO_ANSWER, Attempt, WriterCall

# These words are stored, and are looked for in what earlier versions stored too.
MALFORMED = "replies were malformed"
CUT_OFF = "replies were cut off"
OUT_OF_STEPS = "steps ran out; raise its step limit"
NONE_RIGHT = "it says that no option is right"
SEVERAL_RIGHT = "it says that several options are right"
_REFUSED = "it refused"
_NO_TEXT = ("", "(finished, with no text)")


def was_empty(attempt: Attempt) -> bool:
    """Whether it got an empty reply with no cause, which says more about the server than about the solver."""
    has_cause = attempt.final or attempt.truncated or attempt.detail == _REFUSED
    return attempt.outcome == OUTCOME_NO_ANSWER and not has_cause and attempt.reply.strip() in _NO_TEXT


def was_malformed(call: WriterCall) -> bool:
    """Whether a draft or its critique was lost to replies that were empty or could not be read."""
    critiques = (call.mirror.critique, *call.questions.critiques)
    reasons = (call.mirror.decline_reason, call.questions.decline_reason, *(each.failure for each in critiques))
    return any(MALFORMED in reason for reason in reasons)


def needs_rereading(attempt: Attempt) -> bool:
    """Whether today's rules may read its reply otherwise than those that it was stored under."""
    return attempt.reading < READING and (_is_cut(attempt) or has_markup(attempt.reply))


def reads_the_same(attempt: Attempt, options: Sequence[str]) -> bool:
    if attempt.truncated or not needs_rereading(attempt):
        return True
    if _is_cut(attempt):
        return False
    return read_choice(attempt.reply, options) == (attempt.choice if attempt.HasField("choice") else None)


def _is_cut(attempt: Attempt) -> bool:
    """Only the end of a long reply is stored, which may have lost the tag that made it reasoning."""
    return len(attempt.reply) >= MAX_TEXT_LENGTH
