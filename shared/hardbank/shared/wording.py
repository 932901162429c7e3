"""How a message names a setting: by its flag, or by its field's label when the reader is at the console's forms.

The choice is made where the message is written. It follows a call into the services, as a language would.
A stored message has readers of both kinds. A pause's reason therefore names no flag, and a page rewords a warning.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_HEADER, _FORM = "hardbank-wording", "form"


class Field(NamedTuple):
    name: str
    label: str


# By flag. A field's label on the page starts with the one here.
FIELDS = {
    "--allow-text-only": Field("allow_text_only", "Ask on timed text alone"),
    "--analyst": Field("analyst", "Analyst"),
    "--ask-anyway": Field("ask_anyway", "Ask anyway"),
    "--baseline": Field("baseline", "Baseline"),
    "--batch": Field("batch", "Send single calls in batches"),
    "--checker": Field("checker", "Checker"),
    "--encoding": Field("encoding", "Encoding"),
    "--field": Field("fields", "Fields"),
    "--frame-rate": Field("frame_rate", "Frames a second"),
    "--holdout": Field("holdout", "Held-out solvers"),
    "--key-format": Field("key_format", "Key format"),
    "--limit": Field("limit", "Questions to gate"),
    "--materials": Field("materials", "Materials"),
    "--min-availability": Field("min_availability", "Least availability"),
    "--prediction-format": Field("prediction_format", "Prediction formats"),
    "--preset": Field("preset", "Preset"),
    "--repair": Field("repair", "Repair dropped questions"),
    "--rounds": Field("rounds", "Rounds"),
    "--target-size": Field("target_size", "Target size"),
    "--transcriber": Field("transcriber", "Transcriber"),
    "--video-pattern": Field("video_patterns", "Video patterns"),
    "--writer": Field("writer", "Writer"),
}
# A flag, with the "with" before it and the NAME=VALUE after it.
_MENTION = re.compile(r"(?<!\S)(with )?(--[a-z-]+)(?: (\w+=)(?:'([^']*)'|(\S*?))(?=[.,]?(?!\S)))?")

_for_a_form: ContextVar[bool] = ContextVar("for_a_form", default=False)


@contextmanager
def for_a_form(is_form: bool = True) -> Iterator[None]:
    token = _for_a_form.set(is_form)
    try:
        yield
    finally:
        _for_a_form.reset(token)


def metadata() -> tuple[tuple[str, str], ...]:
    """What a gRPC call carries, so that the service words its messages for the same reader."""
    return ((_HEADER, _FORM),) if _for_a_form.get() else ()


def as_asked(received: Mapping[str, object]) -> AbstractContextManager[None]:
    return for_a_form(received.get(_HEADER) == _FORM)


def either(command: str, form: str) -> str:
    return form if _for_a_form.get() else command


def label(flag: str) -> str:
    return f"“{FIELDS[flag].label}”"


def option(flag: str, *values: str) -> str:
    """Such as `--field question=NAME`, or `question=NAME under “Fields”`."""
    if not values:
        return either(flag, label(flag))
    return either(" ".join(f"{flag} {value}" for value in values), f"{' and '.join(values)} under {label(flag)}")


def quoted(value: str) -> str:
    """A value as it must be typed. A shell may need quotes around it, and a field would keep them."""
    return either(shlex.quote(value), value)


def given_with(flag: str) -> str:
    """Such as `with --materials`, or `under “Materials”`."""
    return either(f"with {flag}", f"under {label(flag)}")


def turn_on(flag: str) -> str:
    """Such as `add --ask-anyway`, or `tick “Ask anyway”`."""
    return either(f"add {flag}", f"tick {label(flag)}")


def reworded(warning: str) -> str:
    """A stored warning in this reader's words, though a command may have started its campaign."""

    def reword(found: re.Match[str]) -> str:
        before, flag, name, in_quotes, bare = found.groups("")
        if flag not in FIELDS:
            return found[0]
        if name:
            return before + option(flag, name + quoted(in_quotes or bare))
        return given_with(flag) if before else option(flag)

    return _MENTION.sub(reword, warning)


def fields_in(message: str) -> list[str]:
    """The names of the fields whose labels it quotes, in that order."""
    places = {field.name: message.find(label(flag)) for flag, field in FIELDS.items()}
    return sorted((name for name, at in places.items() if at >= 0), key=places.__getitem__)
