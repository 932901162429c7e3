"""The services, as one browser's user may call them."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache

from starlette.requests import Request

from hardbank.clients.sdk import Client
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared.access import Caller, Role
from hardbank.shared.access.credentials import TOKEN_PREFIX
from hardbank.shared.config.settings import Config
from hardbank.shared.errors import UnauthenticatedError
from hardbank.shared.rpc.channels import is_loopback
from hardbank.v1.access_pb2 import GetCallerRequest
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.orchestrator_pb2 import GetCampaignRequest

# A call with no token would have the owner's rights on a private socket, and the SDK would send HARDBANK_TOKEN.
# With this one, the services let the call in only while they have no tokens at all.
_NO_TOKEN = f"{TOKEN_PREFIX}none"
_TOKEN = re.compile(rf"{TOKEN_PREFIX}[A-Za-z0-9_-]{{1,200}}")
_CLIENTS_KEPT = 256
_ANSWER_SECONDS = 5


class Services(Client):
    """Adds the stubs, since the SDK's lists fetch every page."""

    def calls(self) -> AbstractContextManager[Stubs]:
        return self._connection.calls()

    def caller(self) -> Caller:
        with self.calls() as stubs:
            found = stubs.access.GetCaller(GetCallerRequest(), timeout=_ANSWER_SECONDS)
        return Caller(found.name, Role(found.role))

    def campaign(self, campaign_id: str) -> Campaign:
        with self.calls() as stubs:
            return stubs.orchestrator.GetCampaign(GetCampaignRequest(campaign_id=campaign_id)).campaign


class Pool:
    """Keeps a channel for each token, and nothing that a service has said: a revocation holds at once."""

    def __init__(self, config: Config, address: Callable[[], str], *, exposed: bool) -> None:
        self.config = config
        self._address = address
        self._exposed = exposed
        self._open = lru_cache(_CLIENTS_KEPT)(self._connect)

    def as_holder_of(self, token: str) -> Services:
        return self._open(self._address(), token or _NO_TOKEN)

    def is_remote(self, request: Request) -> bool:
        """A console on loopback can still have a proxy in front of it."""
        is_relayed = "x-forwarded-for" in request.headers or "forwarded" in request.headers
        return self._exposed or is_relayed or not is_loopback(request.url.hostname or "")

    def admit(self, request: Request, token: str) -> tuple[Services, Caller]:
        if token and not _TOKEN.fullmatch(token):
            raise UnauthenticatedError(f"that is no token, since tokens are one word that starts with {TOKEN_PREFIX}")
        services = self.as_holder_of(token)
        caller = services.caller()
        if not caller.name and self.is_remote(request):
            raise UnauthenticatedError(
                "this console was reached from beyond loopback, and the services have no tokens yet"
            )
        return services, caller

    def _connect(self, address: str, token: str) -> Services:
        ours = self.config.hardbank.model_copy(update={"server": address})
        return Services(config=self.config.model_copy(update={"hardbank": ours}), token=token, on_warning=_ignore)


def _ignore(warning: str) -> None:
    """The pages show what the SDK would warn of."""
