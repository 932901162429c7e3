"""When a failed call is sent again, and what it ends as when it is not."""

import random
import time

from hardbank.shared.errors import HardbankError
from hardbank.shared.models import errors
from hardbank.shared.models.address import Address
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.throttle import Throttle

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 8.0
# What a failure costs of a call's tries. Being throttled while other calls succeed only means waiting one's turn.
_WHOLE_TRY = 20
_THROTTLED = 5
_THROTTLED_AMID_SUCCESSES = 1

_HALTS = {
    Cause.BAD_KEY: errors.BAD_KEY,
    Cause.QUOTA: errors.QUOTA,
    Cause.NO_SUCH_MODEL: errors.NO_SUCH_MODEL,
    Cause.CERTIFICATE: errors.BAD_CERTIFICATE,
}
_ERRORS: dict[Cause, type[errors.ModelError]] = {
    Cause.OUTAGE: errors.ModelError,
    Cause.THROTTLED: errors.ModelError,
    Cause.OVERFLOW: errors.ContextOverflowError,
    Cause.IMAGES: errors.ImagesRefusedError,
    Cause.VIDEO_GONE: errors.VideoGoneError,
    Cause.TOOLS: errors.ToolsUnsupportedError,
}
_WORDING = {
    Cause.OUTAGE: "failed",
    Cause.THROTTLED: "kept throttling the call. Lower the concurrency, or raise max_wait_seconds",
    Cause.FIELD: "refused {field}. Change {setting} in its profile",
    Cause.OUTPUT_LIMIT: "refused the output limit. Lower max_output_tokens in its profile",
    Cause.OVERFLOW: "cannot take a request this long",
    Cause.IMAGES: "refused the images",
    Cause.VIDEO_GONE: "no longer holds the video",
    Cause.TOOLS: "refused the tools",
    Cause.BAD_KEY: "{key_problem}",
    Cause.CUT_OFF: "reached the output limit. Raise max_output_tokens in its profile",
    Cause.CERTIFICATE: "has a certificate that is not trusted. Set SSL_CERT_FILE to a file with its authority's",
    Cause.QUOTA: "has no quota left. Add credit, or wait until it is renewed",
    Cause.NO_SUCH_MODEL: "was not found. Check the model's name, and the base URL, which mostly ends in /v1",
    Cause.REDIRECT: "redirects, and a key is never sent on. Set the base URL to the final address",
    Cause.REFUSED: "refused the request",
}


class Tries:
    """Counts one call's tries, and spaces them."""

    def __init__(self, max_tries: int, max_wait: float, throttle: Throttle) -> None:
        self.since = time.monotonic()
        self._left = max_tries * _WHOLE_TRY
        self._max_wait = max_wait
        self._throttle = throttle
        self._successes_seen = throttle.successes
        self._backoff = _FIRST_WAIT

    def wait_after(self, failure: Failure) -> float | None:
        """Seconds until the next try, or None when there is none."""
        if failure.cause is Cause.ADAPTED:
            return 0
        if failure.cause is Cause.OUTAGE:
            self._left -= _WHOLE_TRY
            self.since = time.monotonic()
        elif failure.cause is Cause.THROTTLED:
            working = self._throttle.successes > self._successes_seen
            self._left -= _THROTTLED_AMID_SUCCESSES if working else _THROTTLED
        else:
            return None
        self._successes_seen = self._throttle.successes
        wait = self._backoff * random.uniform(0.75, 1) if failure.retry_after is None else failure.retry_after
        self._backoff = min(self._backoff * 2, _LONGEST_WAIT)
        return wait if self._left > 0 and wait <= self._throttle.time_left(self.since, self._max_wait) else None


def as_error(failure: Failure, model: str, address: Address) -> HardbankError:
    sent = " or ".join([address.key_variable] * bool(address.key) + list(address.header_variables))
    key_problem = f"refused the key in {sent}" if sent else f"needs a key, and {address.key_variable} is not set"
    field = failure.refused_field
    setting = "token_field or max_output_tokens" if field in ("max_tokens", "max_completion_tokens") else field
    what = _WORDING[failure.cause].format(field=field, setting=setting, key_problem=key_problem)
    message = f"the model {model} at {address.shown} {what} ({address.quoted(failure.said)})"
    if failure.cause in _HALTS:
        return errors.ModelHaltedError(message, reason=_HALTS[failure.cause])
    return _ERRORS.get(failure.cause, errors.RequestRefusedError)(message)
