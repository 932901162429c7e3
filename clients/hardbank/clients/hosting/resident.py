"""The services of a home, for a command that stays up, such as the console."""

from contextlib import ExitStack

from hardbank.clients.hosting.home import Home
from hardbank.clients.hosting.services import serving
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import UnavailableError


class ResidentServices:
    """Uses the services that are running on the home, and starts them as a server once nobody is running any."""

    def __init__(self, config: HardbankSection, resources: ExitStack) -> None:
        self._config = config
        self._resources = resources
        self._home = Home(config.home)
        self._server = ""

    def address(self) -> str:
        """The services' address. It may be a private socket, where a call with no token has the owner's rights."""
        if owner := self._home.owner():
            return owner.socket if owner.is_ours else owner.address
        if self._server:
            return self._server
        raise UnavailableError("the services are starting", reason="UNREACHABLE")

    def ensure_running(self) -> None:
        """Starts the services if the home is free. A server that stops is not replaced, so that it can restart."""
        if self._server:
            return
        if self._home.try_to_own():
            self._home.release()
            self._resources.enter_context(serving(list(names.SERVICES), "127.0.0.1:0", {}, self._config))
        if (owner := self._home.owner()) and owner.long_lived:
            self._server = self.address()
