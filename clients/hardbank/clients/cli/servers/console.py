"""`hardbank console`."""

import os
import signal
import threading
from typing import Annotated

import typer

from hardbank.clients.cli import options, terminal


def console(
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
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Run the web console, until Ctrl-C. With no server named, it runs the services too."""
    from hardbank.clients.console.server import Listener, serve
    from hardbank.shared.config.settings import Config
    from hardbank.shared.telemetry import logs

    warnings: list[str] = []
    settings = Config.load(config, os.environ, warnings.append, server=server, home=home)
    logs.configure(settings.hardbank, "console")
    if settings.hardbank.log_format == "json":
        terminal.send_to_log()
    for warning in warnings:
        terminal.warn(warning)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    serve(settings, Listener(host.strip("[]"), port, allow_host or ()), stop, terminal.err, terminal.warn)
