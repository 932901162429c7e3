"""The one reader of a solver's replies. It never guesses: docs/replies.md gives the rules."""

from collections.abc import Sequence

from hardbank.shared.domain.replies._picks import Reply, label_index
from hardbank.shared.domain.replies._reasoning import without_thinking
from hardbank.shared.domain.replies._scope import before_run_on, json_answer
from hardbank.shared.domain.replies._statements import conclusion
from hardbank.shared.domain.replies._wrappers import final_text, unwrapped
from hardbank.shared.limits import MAX_FINAL_LENGTH, MAX_REPLY_LENGTH

__all__ = ["READING", "final_text", "has_markup", "is_too_long", "read_answer", "read_choice", "without_thinking"]

READING = 1  # Stored with each attempt. Raise it when a reply can be read as another option than before.


def read_choice(reply: str, options: Sequence[str]) -> int | None:
    """The 0-based index of the one option that a free-text reply picks, or None."""
    if (index := _exact(reply, options)) is not None:
        return index
    if is_too_long(reply):
        return None
    text = before_run_on(unwrapped(final_text(reply), options))
    if (field := json_answer(text)) is not None:
        text = field if _exact(field, options) is not None else unwrapped(final_text(field), options)
    if (index := _exact(text, options)) is not None:
        return index
    return conclusion(Reply(text, options))


def read_answer(answer: str, options: Sequence[str]) -> int | None:
    """The same for a structured `answer` field: a letter in either case, an option's text, or else a reply."""
    return read_choice(answer, options)


def is_too_long(reply: str) -> bool:
    """Such a reply is not read at all. Its end alone could give a pick that the whole takes back or only quotes."""
    return len(reply) > MAX_FINAL_LENGTH and (
        len(reply) > MAX_REPLY_LENGTH or len(final_text(reply)) > MAX_FINAL_LENGTH
    )


def has_markup(reply: str) -> bool:
    """Whether it holds reasoning, tags or special tokens."""
    return unwrapped(final_text(reply), ()) != reply.strip()


def _exact(text: str, options: Sequence[str]) -> int | None:
    """A bare letter in range is a label, even when it is also an option's text."""
    text = text.strip()
    if (index := label_index(text)) is not None and index < len(options):
        return index
    same = [index for index, option in enumerate(options) if option.strip() == text]
    return same[0] if text and len(same) == 1 else None
