"""A client's channel to the services, opened on first use."""

import atexit
import concurrent.futures.thread  # noqa: F401 (its exit handler must be older than ours, to run after it)
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import grpc
from grpc_health.v1.health_pb2_grpc import HealthStub

from hardbank.clients.hosting.services import services_of
from hardbank.clients.sdk._functions import Functions
from hardbank.shared.access.credentials import sendable
from hardbank.shared.config.settings import HardbankSection, suggestion
from hardbank.shared.errors import HardbankError, InvalidInputError, UnavailableError
from hardbank.shared.rpc.paging import MAX_PAGE_SIZE
from hardbank.shared.rpc.security import open_channel
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.access_pb2_grpc import AccessServiceStub
from hardbank.v1.comparison_pb2_grpc import ComparisonServiceStub
from hardbank.v1.materials_pb2_grpc import MaterialsServiceStub
from hardbank.v1.ops_pb2_grpc import OpsServiceStub
from hardbank.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from hardbank.v1.review_pb2_grpc import ReviewServiceStub
from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceStub
from hardbank.v1.webhook_pb2_grpc import WebhookServiceStub

R = TypeVar("R")

# By address, the resources of the first client to use a home's services, which stop if those are garbage-collected.
_first_users: WeakValueDictionary[str, ExitStack] = WeakValueDictionary()


def _close_at_exit() -> None:
    """Stops the services of clients that were never closed, so that they pause campaigns and store acknowledgements."""
    for resources in list(_first_users.values()):
        resources.close()


# `atexit` would be too late: thread pools, which the services need in order to stop, refuse work by then.
getattr(threading, "_register_atexit", atexit.register)(_close_at_exit)
os.register_at_fork(after_in_child=_first_users.clear)  # A worker of `multiprocessing` runs that handler too.


class Stubs:
    """The stub of each service that a client may call."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.orchestrator = OrchestratorServiceStub(channel)
        self.verdict_store = VerdictStoreServiceStub(channel)
        self.materials = MaterialsServiceStub(channel)
        self.review = ReviewServiceStub(channel)
        self.comparison = ComparisonServiceStub(channel)
        self.access = AccessServiceStub(channel)
        self.ops = OpsServiceStub(channel)
        self.webhooks = WebhookServiceStub(channel)
        self.health: Any = HealthStub(channel)


class _RaisingOurErrors:
    """A channel whose calls raise our own errors. A stream is cancelled when its reader leaves it."""

    def __init__(self, channel: grpc.Channel, server: str | None) -> None:
        self._channel = channel
        self._server = server

    def __getattr__(self, shape: str) -> Callable[..., Any]:
        """`shape` is unary_unary, unary_stream, stream_unary or stream_stream."""
        call = self._stream if shape.endswith("_stream") else self._single
        return lambda *given, **options: partial(call, getattr(self._channel, shape)(*given, **options))

    def _single(self, method: Any, request: Any, **options: Any) -> Any:
        try:
            return method(request, **options)
        except grpc.RpcError as error:
            raise self._ours(error) from error

    def _stream(self, method: Any, request: Any, **options: Any) -> Iterator[Any]:
        responses = method(request, **options)
        try:
            yield from responses
        except grpc.RpcError as error:
            raise self._ours(error) from error
        finally:
            responses.cancel()

    def _ours(self, error: grpc.RpcError) -> HardbankError:
        failure = from_rpc_error(error)
        is_down = failure.reason == "UNREACHABLE" and self._server
        return UnavailableError(f"{self._server}: {failure}", reason=failure.reason) if is_down else failure


class Connection:
    def __init__(self, config: HardbankSection, warn: Callable[[str], None], token: str | None) -> None:
        self._token = sendable(token, "a token") if token else None
        self.functions = Functions(config.server)
        self._config = config
        self._warn = warn
        self._opening = threading.Lock()
        self._resources = ExitStack()
        self._stubs: Stubs | None = None
        self._host: ExitStack | None = None
        self._fit_for_work = False

    def close(self) -> None:
        self._stubs = self._host = None
        self._resources.close()

    def stubs(self, *, for_work: bool = False) -> Stubs:
        """Connects if need be. `for_work`: a campaign is about to run."""
        with self._opening:
            if for_work and not self._fit_for_work:
                self.close()
            if self._stubs is None:
                address, self._fit_for_work = self._config.server, True
                if not address:
                    home = self._resources.enter_context(services_of(self._config, self._warn, for_work=for_work))
                    address, self._fit_for_work = home.address, home.is_stable
                    # A notebook's `client = Client()` drops the earlier client, whose services this one may be using.
                    self._host = _first_users.setdefault(address, self._resources)
                channel = open_channel(address, self._config, self._token)
                self._resources.callback(channel.close)
                self._stubs = Stubs(cast(grpc.Channel, _RaisingOurErrors(channel, self._config.server)))
            return self._stubs


def pages(call: Callable[[Any], R], request: Any) -> Iterator[R]:
    """Every page of a List RPC."""
    request.page_size = MAX_PAGE_SIZE
    while True:
        page: Any = call(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def number_of(what: str, name: str | None, known: Mapping[Any, str], reason: str = "") -> Any:
    """The contract's value for a name that a user gave, or 0 for None."""
    numbers = {each: number for number, each in known.items()}
    if name is not None and name.lower() not in numbers:
        raise InvalidInputError(f'there is no {what} "{name}". {suggestion(name, known.values())}', reason=reason)
    return numbers[name.lower()] if name else 0
