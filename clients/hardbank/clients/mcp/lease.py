"""One client for all the tools, open only while one of them, or a campaign that one started, needs it.

With no server, an open client holds the home's services, and the user's own `hardbank run` would wait for it.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from mcp.server.mcpserver.exceptions import ToolError

from hardbank.clients.sdk import Client, HardbankError

_log = logging.getLogger(__name__)


class Lease:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._users = 0
        self._closed = False

    @contextmanager
    def client(self) -> Iterator[Client]:
        """Our errors leave the block as errors that the model is shown."""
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
        client = held.enter_context(self.client())

        def follow() -> None:
            with held:
                try:
                    client.follow(campaign_id)
                    client.acknowledge(campaign_id)
                except Exception as error:
                    if not self._closed:
                        _log.warning("campaign %s is no longer followed: %s", campaign_id, error)

        threading.Thread(target=follow, name=campaign_id, daemon=True).start()

    def close(self) -> None:
        """Services in this process pause their campaigns. A server's go on."""
        with self._lock:
            self._closed = True
            self._client.close()
