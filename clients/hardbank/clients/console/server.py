"""Runs the console's web server, and the services too when no server is named."""

import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import uvicorn

from hardbank.clients.console.app import build_app
from hardbank.clients.console.services import Pool
from hardbank.clients.hosting.services import ResidentServices
from hardbank.clients.sdk import Client
from hardbank.shared.config.settings import Config
from hardbank.shared.errors import (
    HardbankError,
    NotAllowedError,
    PreconditionError,
    UnauthenticatedError,
    UnavailableError,
)
from hardbank.shared.rpc.channels import is_loopback
from hardbank.shared.rpc.security import server_credentials

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 5

Print = Callable[[str], None]


class Listener(NamedTuple):
    host: str
    port: int
    names: Sequence[str]  # What the Host header may say, besides an IP address and localhost.


def serve(config: Config, listener: Listener, stop: threading.Event, note: Print, warn: Print) -> None:
    ours = config.hardbank
    exposed = not is_loopback(listener.host)
    has_tls = server_credentials(ours) is not None
    with ExitStack() as resources:
        listening = resources.enter_context(_listen(listener))
        resident = None if ours.server else ResidentServices(ours, resources)
        pool = Pool(config, resident.address if resident else lambda: str(ours.server), exposed=exposed)
        if exposed:
            _require_tokens(config, pool, listener.host, warn)
            if not has_tls:
                warn("Tokens and answer keys cross the network in the clear. Set tls_cert and tls_key.")
        if resident:
            resident.ensure_running()
        web = uvicorn.Config(
            build_app(pool, [listener.host, *listener.names]),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            ssl_certfile=ours.tls_cert,
            ssl_keyfile=ours.tls_key,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        thread = resources.enter_context(_answering(uvicorn.Server(web), listening))
        note(f"The console is at {_url(listener.host, listening.getsockname()[1], has_tls)}")
        while not stop.wait(_POLL_SECONDS):
            if not thread.is_alive():
                raise HardbankError("the console's web server stopped")
            if resident:
                resident.ensure_running()


def _listen(listener: Listener) -> socket.socket:
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        listening = socket.create_server((listener.host, listener.port), family=family)
    except (OSError, TypeError) as error:
        message = f"cannot listen on {listener.host}:{listener.port}; is it in use? Choose another with --port"
        raise PreconditionError(message, reason="ADDRESS_IN_USE") from error
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


@contextmanager
def _answering(server: uvicorn.Server, listening: socket.socket) -> Iterator[threading.Thread]:
    thread = threading.Thread(target=server.run, args=([listening],), name="console", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join(_GRACE_SECONDS + 1)


def _require_tokens(config: Config, pool: Pool, host: str, warn: Print) -> None:
    """Refuses to listen beyond loopback while there is no token, since nobody could then sign in."""
    try:
        if config.hardbank.server:
            pool.caller("")
        else:
            with Client(config=config) as owner:
                if any(not token.HasField("revoke_time") for token in owner.tokens.list()):
                    return
    except (UnauthenticatedError, NotAllowedError):
        return
    except UnavailableError as error:
        warn(f"The services do not answer yet: {error}")
        return
    raise PreconditionError(
        f"{host} is beyond loopback, and the services have no valid token. "
        "Make one first: hardbank token create NAME --role admin",
        reason="NO_TOKENS",
    )


def _url(host: str, port: int, has_tls: bool) -> str:
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if has_tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
