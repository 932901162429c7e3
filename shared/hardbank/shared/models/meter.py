"""What a model's client tells of each request that it makes."""

from hardbank.shared.models.failure import Failure
from hardbank.shared.models.types import Chat, Completion


class Meter:
    """This one counts nothing."""

    @property
    def for_checks(self) -> "Meter":
        """The meter for requests that test the server. Their failures are no sign of an outage."""
        return self

    async def before(self, chat: Chat) -> None:
        """May hold the request back, or raise to stop it."""

    def answered(self, chat: Chat, completion: Completion) -> None:
        """The request gave a reply."""

    def unused(self, completion: Completion) -> None:
        """The reply is paid for, and goes no further."""

    def failed(self, chat: Chat, failure: Failure) -> None:
        """The request gave no reply."""

    async def was_outage(self, chat: Chat, failure: Failure) -> bool:
        """Before a call fails for good: whether it met an outage that is now over, and so gets its tries again."""
        return False
