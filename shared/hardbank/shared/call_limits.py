"""The defaults and bounds of CallLimits."""

from google.protobuf.duration_pb2 import Duration

from hardbank.shared.config import HardbankSection
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.model_pb2 import CallLimits

_DEFAULTS = CallLimits(concurrency=8, timeout=Duration(seconds=300), max_tries=3)
_MAX_CONCURRENCY = 1024
_MAX_TRIES = 10
_MAX_TIMEOUT_SECONDS = 24 * 3600


def call_limits(config: HardbankSection, concurrency: int | None, timeout: float | None) -> CallLimits:
    """What a caller asks for, or else its config. What neither sets is left to the server."""
    concurrency = config.concurrency if concurrency is None else concurrency
    timeout = config.timeout_seconds if timeout is None else timeout
    _check(concurrency, timeout, config.max_tries)
    limits = CallLimits(concurrency=concurrency or 0, max_tries=config.max_tries or 0)
    if timeout is not None:
        limits.timeout.FromNanoseconds(round(timeout * 1e9))
    return limits


def with_defaults(given: CallLimits, defaults: CallLimits = _DEFAULTS) -> CallLimits:
    limits = CallLimits(
        concurrency=given.concurrency or defaults.concurrency,
        timeout=given.timeout if given.HasField("timeout") else defaults.timeout,
        max_tries=given.max_tries or defaults.max_tries,
    )
    _check(limits.concurrency, limits.timeout.ToNanoseconds() / 1e9, limits.max_tries)
    return limits


def _check(concurrency: int | None, timeout: float | None, max_tries: int | None) -> None:
    if concurrency is not None and not 1 <= concurrency <= _MAX_CONCURRENCY:
        raise InvalidInputError(f"concurrency must be from 1 to {_MAX_CONCURRENCY}", reason="BAD_SETTING")
    if max_tries is not None and not 1 <= max_tries <= _MAX_TRIES:
        raise InvalidInputError(f"max_tries must be from 1 to {_MAX_TRIES}", reason="BAD_SETTING")
    if timeout is not None and not 0 < timeout <= _MAX_TIMEOUT_SECONDS:
        raise InvalidInputError("the time-out must be more than 0 s, and at most a day", reason="BAD_SETTING")
