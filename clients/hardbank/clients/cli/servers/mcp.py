"""`hardbank mcp`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hardbank.clients.cli import options, terminal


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
