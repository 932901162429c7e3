"""One client for all the tools, open only while one of them, or a campaign that one started, needs it.

With no server, an open client holds the home's services, and the user's own `hardbank run` would wait for it.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from mcp.server.mcpserver.exceptions import ToolError

from hardbank.clients.sdk import Client, HardbankError
from hardbank.shared.domain.campaigns import AT_WORK

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1
_warnings: ContextVar[list[str]] = ContextVar("warnings")


def note_warning(message: str) -> None:
    """Adds one of the client's warnings to those of the tool call that caused it."""
    _warnings.get([]).append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    token = _warnings.set([])
    try:
        yield _warnings.get()
    finally:
        _warnings.reset(token)


class SharedClient:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._users = 0
        self._followers: list[threading.Thread] = []
        self._closing = threading.Event()

    @contextmanager
    def client(self) -> Iterator[Client]:
        """The open client. Our errors leave the block as tool errors, which the model is shown."""
        with self._lock:
            self._users += 1
        try:
            yield self._client
        except HardbankError as error:
            raise ToolError(f"{error} ({error.reason})") from error
        except OSError as error:
            raise ToolError(f"a file could not be read: {error.strerror}") from error
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._client.close()

    def keep_open_for(self, campaign_id: str) -> None:
        held = ExitStack()
        follower = threading.Thread(target=self._follow, args=(held.enter_context(self.client()), campaign_id, held))
        self._followers.append(follower)
        follower.start()

    def close(self) -> None:
        """Stops following. A campaign on services in this process is then paused, and one on a server goes on."""
        self._closing.set()
        for follower in self._followers:
            follower.join()

    def _follow(self, client: Client, campaign_id: str, held: ExitStack) -> None:
        """Keeps the client open until the campaign stops. It polls, because a watch cannot be interrupted."""
        with held:
            try:
                while next(client.watch(campaign_id)).state in AT_WORK:
                    if self._closing.wait(_POLL_SECONDS):
                        return
                client.acknowledge(campaign_id)
            except HardbankError as error:
                _log.warning("campaign %s is no longer followed: %s", campaign_id, error)
