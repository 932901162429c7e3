"""How a model call fails. No message holds the key."""

from hardbank.shared.errors import PreconditionError, UnavailableError

BAD_KEY = "BAD_KEY"
BAD_CERTIFICATE = "BAD_CERTIFICATE"
QUOTA = "QUOTA"
NO_SUCH_MODEL = "NO_SUCH_MODEL"
BATCH_LOST = "BATCH_LOST"
NOT_ANSWERING = "NOT_ANSWERING"


class ModelError(UnavailableError):
    """This call failed for good, after any retries. Other calls may still work."""

    REASON = "MODEL_FAILED"


class NotAnsweringError(ModelError):
    """The model or agent has stopped answering, so this call was not made."""

    REASON = NOT_ANSWERING


class RequestRefusedError(ModelError):
    """The fault lies in the request, so it was not sent again."""

    REASON = "REQUEST_REFUSED"


class ContextOverflowError(RequestRefusedError):
    """The request is too long, in tokens or in bytes."""

    REASON = "CONTEXT_OVERFLOW"


class ToolsUnsupportedError(RequestRefusedError):
    """The server or its model takes no tools."""

    REASON = "TOOLS_UNSUPPORTED"


class ImagesRefusedError(RequestRefusedError):
    """The server takes no images, or not these or so many."""

    REASON = "IMAGES_REFUSED"


class VideoGoneError(RequestRefusedError):
    """The vendor no longer holds the video that the request names."""

    REASON = "VIDEO_GONE"


class ModelHaltedError(PreconditionError):
    """No call can work until a person acts. The reason is BAD_KEY, BAD_CERTIFICATE, QUOTA or NO_SUCH_MODEL."""


class MalformedReplyError(UnavailableError):
    """A reply does not fit its schema. The message is short, and worded for the model to read."""

    REASON = "MALFORMED_REPLY"


class Deferred(BaseException):
    """The call waits for a batch, so the work that made it ends here, and runs again later.

    Like a cancellation it is no failure, and passes the code that handles those.
    """
