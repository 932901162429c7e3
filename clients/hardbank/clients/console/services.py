"""The console's SDK clients: one for each user's token."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from starlette.requests import Request

from hardbank.clients.sdk import Client
from hardbank.shared.access.callers import Caller, Role
from hardbank.shared.access.credentials import TOKEN_PREFIX
from hardbank.shared.config.settings import Config
from hardbank.shared.errors import UnauthenticatedError
from hardbank.shared.rpc.channels import is_loopback
from hardbank.v1.access_pb2 import GetCallerRequest

# A call with no token would have the owner's rights on a private socket, and the SDK would send HARDBANK_TOKEN.
# With this one, the services let the call in only while they have no tokens at all.
_NO_TOKEN = f"{TOKEN_PREFIX}none"
_TOKEN = re.compile(rf"{TOKEN_PREFIX}[A-Za-z0-9_-]{{1,200}}")
_CLIENTS_KEPT = 256
_ANSWER_SECONDS = 5


def ignore(warning: str) -> None:
    """Drops a warning that a page shows in its own way, or has no place for."""


class Pool:
    """A client for each token. It caches no answer of a service, so a revocation holds at once."""

    def __init__(self, config: Config, address: Callable[[], str], *, exposed: bool) -> None:
        self.config = config
        self._address = address
        self._exposed = exposed
        self._open = lru_cache(_CLIENTS_KEPT)(partial(self._connect, config=config, warn=ignore))

    def caller(self, token: str) -> Caller:
        """Asks the services who holds the token."""
        found = self._open(self._address(), token).stubs.access.GetCaller(GetCallerRequest(), timeout=_ANSWER_SECONDS)
        return Caller(found.name, Role(found.role))

    def new_client(self, token: str, config: Config, warn: Callable[[str], None] = ignore) -> Client:
        """A client for one request, whose files and options follow `config`. Close it afterwards."""
        return self._connect(self._address(), token, config, warn)

    def is_remote(self, request: Request) -> bool:
        """Whether the request may come from another machine, directly or through a proxy."""
        is_relayed = "x-forwarded-for" in request.headers or "forwarded" in request.headers
        return self._exposed or is_relayed or not is_loopback(request.url.hostname or "")

    def admit(self, request: Request, token: str) -> tuple[Client, Caller]:
        if token and not _TOKEN.fullmatch(token):
            raise UnauthenticatedError(f"that is no token, since tokens are one word that starts with {TOKEN_PREFIX}")
        caller = self.caller(token)
        if not caller.name and self.is_remote(request):
            raise UnauthenticatedError(
                "this console was reached from beyond loopback, and the services have no tokens yet"
            )
        return self._open(self._address(), token), caller

    def _connect(self, address: str, token: str, config: Config, warn: Callable[[str], None]) -> Client:
        route = {name: getattr(self.config.hardbank, name) for name in ("tls_ca", "tls_cert", "tls_server_name")}
        ours = config.hardbank.model_copy(update={"server": address, **route})
        return Client(config=config.model_copy(update={"hardbank": ours}), token=token or _NO_TOKEN, on_warning=warn)
