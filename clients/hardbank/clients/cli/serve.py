"""`hardbank serve`, `console` and `mcp`."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import options, terminal
from hardbank.shared.errors import HardbankError, InvalidInputError

if TYPE_CHECKING:
    from hardbank.shared.config.settings import Config, HardbankSection

_FIRST_PORT = 7870
_STOP_SECONDS = 28


def serve(
    services: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SERVICE]...",
            help="orchestrator, agent-gate, mirror-gen, verdict-store, materials, comparison, review. Default: all.",
        ),
    ] = None,
    port: Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help=f"Default {_FIRST_PORT}.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    peer: Annotated[
        list[str] | None, typer.Option(metavar="SERVICE=ADDRESS", help="Where a service runs that is not named here.")
    ] = None,
    separately: Annotated[
        bool, typer.Option("--separately", help="One process for each service, on the ports from N up.")
    ] = False,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Serve Prometheus metrics on this port.")
    ] = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Run the services for any gRPC caller, until Ctrl-C."""
    from hardbank.clients.hosting.services import serving
    from hardbank.shared import names
    from hardbank.shared.rpc.channels import is_loopback

    name = _service(services[0]) if services and len(services) == 1 else "hardbank"
    settings = _set_up(name, config, home=home, metrics_port=metrics_port).hardbank
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    if host == "unix":  # gRPC would make a socket that any user could call as the owner.
        raise InvalidInputError("--host takes a host's name or IP address")
    stop = _stop_on_signals()
    if separately:
        if services or peer or port == 0:
            raise InvalidInputError("--separately runs every service on fixed ports, so it takes no SERVICE or --peer")
        _supervise(list(names.SERVICES), host, port or _FIRST_PORT, settings, config, stop)
        return

    chosen = sorted({_service(name) for name in services or names.SERVICES}, key=list(names.SERVICES).index)
    ports = {service: _FIRST_PORT + offset for offset, service in enumerate(names.SERVICES)}
    given = [*settings.addresses.items(), *(entry.partition("=")[::2] for entry in peer or ())]
    if not all(address for _, address in given):
        raise InvalidInputError("--peer takes SERVICE=ADDRESS, such as materials=127.0.0.1:7874")
    elsewhere = {service: f"127.0.0.1:{number}" for service, number in ports.items()}
    elsewhere |= {_service(name): address for name, address in given}
    threading.Thread(target=_cut_off, args=(stop,), daemon=True).start()
    with serving(chosen, f"{host}:{ports[chosen[0]] if port is None else port}", elsewhere, settings) as address:
        if not (is_loopback(host) or settings.tls_cert):
            terminal.warn("Tokens and answer keys cross the network in the clear. Set tls_cert and tls_key.")
        terminal.err(f"Serving {', '.join(chosen)} at {address}")
        while not stop.wait(0.2):  # A signal that reaches another thread is handled only when this one wakes.
            pass


def _cut_off(stop: threading.Event) -> None:
    """Exits if stopping takes too long: DBOS may wait for the database for ever. What was acknowledged is stored."""
    stop.wait()
    time.sleep(_STOP_SECONDS)
    terminal.warn(f"It had not stopped after {_STOP_SECONDS} s, so it is cut off. Is the database down?")
    os._exit(terminal.EXIT_FAILED)


def _service(name: str) -> str:
    """A service's usual name. It takes AgentGate and agent_gate too."""
    from hardbank.shared import names
    from hardbank.shared.config.settings import suggestion

    for service in names.SERVICES:
        if service.replace("-", "") == name.lower().replace("-", "").replace("_", ""):
            return service
    raise InvalidInputError(f'there is no service "{name}". {suggestion(name, names.SERVICES)}')


def _supervise(
    services: Sequence[str],
    host: str,
    first_port: int,
    settings: "HardbankSection",
    config: Path | None,
    stop: threading.Event,
) -> None:
    """Stops them all when one of them stops. The first answers for the others, which stay on loopback."""
    ports = {service: first_port + offset for offset, service in enumerate(services)}
    hosts = dict.fromkeys(services, "127.0.0.1") | {services[0]: host}
    near = {service: "127.0.0.1" if each in ("0.0.0.0", "[::]") else each for service, each in hosts.items()}
    shared = [f"--home={settings.home}", *([f"--config={config}"] if config else [])]
    shared += [f"--peer={service}={near[service]}:{port}" for service, port in ports.items()]
    command = [sys.executable, "-m", "hardbank.clients.cli", "serve"]
    own = {service: [f"--host={hosts[service]}", f"--port={port}"] for service, port in ports.items()}
    if (first := settings.metrics_port) is not None:
        if first + len(services) > 65536 or abs(first - first_port) < len(services):
            raise InvalidInputError(f"--separately needs {len(services)} ports from {first} up for metrics alone")
        os.environ["HARDBANK_METRICS_HOST"] = settings.metrics_host or host
        for offset, service in enumerate(services):
            own[service].append(f"--metrics-port={first and first + offset}")
    # In a session of their own they miss the terminal's Ctrl-C, and so can be stopped in order.
    children = {
        service: subprocess.Popen([*command, service, *flags, *shared], start_new_session=True)
        for service, flags in own.items()
    }
    signal.signal(signal.SIGHUP, lambda *_: stop.set())
    ended: list[str] = []
    try:
        while not (ended or stop.wait(0.2)):
            ended = [service for service, child in children.items() if child.poll() is not None]
    finally:
        # Each goes before those that it calls, so that a campaign can drain and the last spans are stored.
        for service in sorted(children, key=lambda name: name == "verdict-store"):
            children[service].terminate()
            children[service].wait()
    if ended:
        raise HardbankError(f"{ended[0]} stopped with exit code {children[ended[0]].returncode}")


def console(
    where: options.Where,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on.")] = 7880,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            envvar="HARDBANK_ALLOW_HOST",
            help="A name that browsers reach it by. IP addresses and localhost always work.",
        ),
    ] = None,
) -> None:
    """Run the web console, until Ctrl-C. With no server named, it runs the services too."""
    from hardbank.clients.console.server import Listener, serve

    settings = _set_up("console", where.config, server=where.server, home=where.home)
    listener = Listener(host.strip("[]"), port, allow_host or ())
    serve(settings, listener, _stop_on_signals(), terminal.err, terminal.warn)


def _set_up(name: str, config: Path | None, **flags: Any) -> "Config":
    """Loads the config, and sets up the log before its warnings are given."""
    from hardbank.shared.config.settings import Config
    from hardbank.shared.telemetry import logs

    warnings: list[str] = []
    settings = Config.load(config, os.environ, warnings.append, **flags)
    logs.configure(settings.hardbank, name)
    if settings.hardbank.log_format == "json":
        terminal.send_to_log()
    for warning in warnings:
        terminal.warn(warning)
    return settings


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def mcp(
    where: options.Where,
    root: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A folder whose banks and materials the tools may use. Default: this one."),
    ] = None,
) -> None:
    """Offer reviews, campaigns and comparisons as MCP tools, on standard input and output."""
    from hardbank.clients.mcp.path_policy import PathPolicy
    from hardbank.clients.mcp.shared_client import note_warning
    from hardbank.clients.mcp.tools import serve
    from hardbank.clients.sdk import Client
    from hardbank.shared.config.settings import Config

    def warn(message: str) -> None:
        terminal.warn(message)
        note_warning(message)

    client = Client(**vars(where), on_warning=warn, on_note=terminal.err)
    settings = Config.load(where.config, os.environ, lambda _: None, home=where.home).hardbank
    serve(client, PathPolicy(root or (), settings))
