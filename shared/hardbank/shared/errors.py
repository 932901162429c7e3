"""The one error family. Each class is one gRPC status, and `reason` is stable for programs to read."""

import sys

from hardbank.shared.escapes import escaped


class HardbankError(Exception):
    """Something went wrong. The message names the cause, for people."""

    code = "INTERNAL"
    REASON = ""  # For an error that is given none. Without either, the reason is the code.

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(escaped(message))
        self.reason = reason or self.REASON or self.code


class InvalidInputError(HardbankError):
    """A file, flag or request is wrong."""

    code = "INVALID_ARGUMENT"


class NotFoundError(HardbankError):
    """The named thing does not exist."""

    code = "NOT_FOUND"


class PreconditionError(HardbankError):
    """The request is sound, but cannot be met as things stand."""

    code = "FAILED_PRECONDITION"


class StaleError(PreconditionError):
    """The thing has changed since the caller read it."""

    code = "ABORTED"
    REASON = "STALE_ETAG"

    def __init__(self, message: str, *, reason: str = REASON) -> None:  # The SDK exports this signature.
        super().__init__(message, reason=reason)


class UnauthenticatedError(HardbankError):
    """The caller sent no token, or one that is not valid."""

    code = "UNAUTHENTICATED"


class NotAllowedError(HardbankError):
    """The caller may not do this."""

    code = "PERMISSION_DENIED"


class UnavailableError(HardbankError):
    """A service could not be reached in time. Trying again later may work."""

    code = "UNAVAILABLE"


class CallFailedError(HardbankError):
    """A call to a model failed after its retries. Other calls may still work."""

    code = "ABORTED"


class HaltedError(HardbankError):
    """No paid call can be made until a person raises a cap or mends a key."""

    code = "RESOURCE_EXHAUSTED"


class DiskFullError(HaltedError):
    """Nothing more can be stored until a person frees some space."""

    REASON = "DISK_FULL"


class OverloadedError(UnavailableError):
    """The server has as much work as it takes on. Trying again later may work."""

    code = "RESOURCE_EXHAUSTED"
    REASON = "OVERLOADED"


def require_unix() -> None:
    """The services reach each other over a Unix socket."""
    if sys.platform in ("win32", "cygwin"):
        raise PreconditionError(
            "hardbank runs on Linux and macOS. On Windows, install and run it inside WSL: `wsl --install`",
            reason="UNSUPPORTED_SYSTEM",
        )
