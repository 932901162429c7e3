"""The one module through which a client starts the services. From then on it reaches them only over gRPC."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from hardbank.clients.hosting.background import in_background
from hardbank.clients.hosting.home import Home, Owner
from hardbank.shared import names
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import PreconditionError, UnavailableError
from hardbank.shared.rpc.channels import connection_options
from hardbank.shared.rpc.health import LIVENESS

if TYPE_CHECKING:
    from hardbank.v1.ops_pb2 import Check, DiagnoseRequest

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 10  # Enough for another command to start its services.
_embedded = threading.Lock()  # DBOS is one for a process.


class Services(NamedTuple):
    address: str
    is_stable: bool  # They are not another command's, which may stop at any time.


@contextmanager
def services_of(config: HardbankSection, warn: Callable[[str], None], *, for_work: bool) -> Iterator[Services]:
    """The address of the home's services, which start inside this process if nobody is running them.

    Another command's services stop when it does. They serve a quick look, but a campaign waits its turn.
    A server's own user calls its private socket, and so needs no token whether or not the server is running.
    """
    home = Home(config.home)
    warned, began = False, time.monotonic()
    while not home.try_to_own():
        with home.in_use():
            owner = home.owner()
            is_stable = owner is not None and (owner.long_lived or owner.pid == os.getpid())
            if owner and owner.long_lived and not owner.is_ours:
                yield Services(owner.address, is_stable)
                return
            if owner and (is_stable or not for_work) and answers(owner.socket):
                yield Services(owner.socket, is_stable)
                return
        if owner and for_work and not (warned or owner.long_lived):
            warn(f"Another hardbank command (process {owner.pid}) is using {home.path}. Waiting for it to end.")
            warned = True
        elif not warned and time.monotonic() - began > _PATIENCE_SECONDS:
            warn(
                f"Another hardbank command holds {home.path} and cannot be reached, as when it runs on another "
                "machine or the disk is full. Waiting for it to end."
            )
            warned = True
        time.sleep(_POLL_SECONDS)
    with ExitStack() as stack:
        stack.callback(home.release)
        if not _embedded.acquire(blocking=False):
            raise PreconditionError("this process already runs the services of another home; close that client first")
        stack.callback(_embedded.release)
        address, socket = stack.enter_context(_running(list(names.SERVICES), None, {}, config))
        stack.enter_context(home.announcing(address, socket, long_lived=False))
        yield Services(socket, is_stable=True)


def preload_http_client() -> None:
    """Imports it in a thread, ahead of the services. Half of that is reading certificates, which needs no GIL."""
    threading.Thread(target=import_module, args=["aiohttp"], name="hardbank-preload").start()


@contextmanager
def serving(
    services: Sequence[str], listen: str, elsewhere: Mapping[str, str], config: HardbankSection
) -> Iterator[str]:
    """Runs services for any caller. The process with the Orchestrator owns the home."""
    home = Home(config.home)
    owns = names.ORCHESTRATOR in services
    with ExitStack() as stack:
        if owns:
            while not home.try_to_own():
                _refuse_second_server(home, home.owner())
                time.sleep(_POLL_SECONDS)
            stack.callback(home.release)
        address, socket = stack.enter_context(_running(services, listen, elsewhere, config))
        if owns:
            stack.enter_context(home.announcing(address, socket, long_lived=True))
        yield address


def examine_here(config: HardbankSection, asked: "DiagnoseRequest") -> list["Check"]:
    """Checks what the services would need, without starting them."""
    from hardbank.services.ops.doctor.examination import examine

    with ThreadPoolExecutor(1) as thread:  # The caller may have an event loop of its own.
        return thread.submit(asyncio.run, examine(list(names.SERVICES), config, asked)).result()


def answers(address: str) -> bool:
    request = health_pb2.HealthCheckRequest(service=LIVENESS)
    with grpc.insecure_channel(address, connection_options(address)) as channel:
        try:
            health = health_pb2_grpc.HealthStub(channel).Check(request, timeout=5)  # type: ignore[attr-defined]
        except grpc.RpcError:
            return False
    return bool(health.status == health_pb2.HealthCheckResponse.SERVING)


@contextmanager
def _running(
    services: Sequence[str], listen: str | None, elsewhere: Mapping[str, str], config: HardbankSection
) -> Iterator[tuple[str, str]]:
    from hardbank.services.process import running

    with in_background(running(services, listen, elsewhere, config)) as addresses:
        yield addresses


def _refuse_second_server(home: Home, owner: Owner | None) -> None:
    if owner and owner.long_lived and (not owner.is_ours or answers(owner.socket)):
        raise PreconditionError(f"{home.path} is already served at {owner.address}, by process {owner.pid}")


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
