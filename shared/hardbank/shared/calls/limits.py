"""The defaults and bounds of CallLimits."""

from typing import TypedDict

from google.protobuf.duration_pb2 import Duration

from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.model_pb2 import CallLimits

_DEFAULTS = CallLimits(concurrency=8, timeout=Duration(seconds=300), max_tries=3)
_BOUNDS = {
    "concurrency": (1, 1024),
    "max_tries": (1, 10),
    "timeout": (0.001, 24 * 3600),
    "pilot": (2, 500),
    "max_calls": (0, 10**15),
    "max_tokens": (0, 10**15),
    "max_cost": (0, 10**15),
}


class LimitOptions(TypedDict, total=False):
    """Limits on model calls. What is left out or None comes from the config, or else takes its default."""

    concurrency: int | None
    timeout: float | None
    pilot: int | None  # Ask only this many questions, and pause with a projection in the campaign's `pilot`.
    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None
    batch: bool | None


def call_limits(config: HardbankSection, options: LimitOptions) -> CallLimits:
    """What a caller asks for, or else its config. What neither sets is left to the server."""
    limits = CallLimits()
    for name in _BOUNDS:
        value = dict(options).get(name)
        if value is None and name != "pilot":
            value = getattr(config, "timeout_seconds" if name == "timeout" else name)
        if not isinstance(value, int | float):
            continue
        _check(name, value)
        if name == "timeout":
            limits.timeout.FromNanoseconds(round(value * 1e9))
        else:
            setattr(limits, name, value)
    if (batch := options.get("batch")) is not None or (batch := config.batch) is not None:
        limits.batch = bool(batch)
    return limits


def with_defaults(given: CallLimits, defaults: CallLimits = _DEFAULTS) -> CallLimits:
    limits = CallLimits()
    limits.CopyFrom(defaults)
    if given.HasField("timeout"):
        limits.ClearField("timeout")  # Merging would mix the seconds of one with the nanoseconds of the other.
    limits.MergeFrom(given)
    for field, value in limits.ListFields():
        if field.name in _BOUNDS:
            _check(field.name, value.ToNanoseconds() / 1e9 if field.name == "timeout" else value)
    return limits


def _check(name: str, value: float) -> None:
    least, most = _BOUNDS[name]
    if not least <= value <= most:
        raise InvalidInputError(f"{name} must be from {least:,} to {most:,}", reason="BAD_SETTING")
