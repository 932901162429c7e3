"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import terminal

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

_WHERE = "Where"
_CAPS = "Caps on spending"

Server = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use a running server (HARDBANK_SERVER).", rich_help_panel=_WHERE)
]
Home = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where state lives (HARDBANK_HOME). Default ./.hardbank.", rich_help_panel=_WHERE),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="YAML config (HARDBANK_CONFIG). Default ./hardbank.yaml.", rich_help_panel=_WHERE
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the results go. Default: inside the home.")]
Concurrency = Annotated[int | None, typer.Option(metavar="N", help="Calls in flight at once. Default 8.")]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="The longest wait for one call. Default 300.")]
MaxCalls = Annotated[
    int | None, typer.Option(metavar="N", help="Pause after this many calls in all.", rich_help_panel=_CAPS)
]
MaxTokens = Annotated[
    int | None, typer.Option(metavar="N", help="Pause after this many tokens in all.", rich_help_panel=_CAPS)
]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="AMOUNT", help="Pause at this cost, by the profiles' prices.", rich_help_panel=_CAPS),
]
CampaignId = Annotated[str, typer.Argument(metavar="CAMPAIGN", help="A campaign's id, or 'latest'.")]


def client(server: str | None, home: Path | None, config: Path | None, encoding: str | None = None) -> "Client":
    from hardbank.clients.sdk import Client

    return Client(
        server=server, home=home, config=config, encoding=encoding, on_warning=terminal.warn, on_note=terminal.err
    )
