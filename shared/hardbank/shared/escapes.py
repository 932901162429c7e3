"""Control characters, with which a question or a reply could move a terminal's cursor or retitle its window."""

import re

_CONTROL = r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
_DIRECTION = r"[\u202a-\u202e\u2066-\u2069]"  # A page needs these for Arabic or Hebrew, and a terminal can do without.


def escaped(text: str) -> str:
    """With each control character written out, as in \\x1b."""
    return re.sub(_CONTROL, _written_out, text)


def for_terminal(text: str) -> str:
    return re.sub(f"{_CONTROL}|{_DIRECTION}", _written_out, text)


def escaped_json(text: str) -> str:
    """The same JSON value. Python's encoder escapes only the control characters that are ASCII."""
    return text if text.isascii() else re.sub(r"[\x80-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _written_out(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1]
