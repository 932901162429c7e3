"""The flags that several commands share, in groups. A command takes a group as one parameter."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, wraps
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import terminal

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

Document = Mapping[str, Any]
Columns = Mapping[str, str | Callable[[Document], object]]  # By title, a document's field or a function of it.

_signature = cache(inspect.signature)  # Most commands take the same groups.
_WHERE = "Where"
_MATERIALS = "Reading the materials"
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
Materials = Annotated[Path | None, typer.Option(metavar="PATH", help="A folder or zip of videos and timed text.")]
Transcriber = Annotated[
    str | None,
    typer.Option(metavar="SPEC", help="A model to transcribe the videos' speech: openai:MODEL or a profile."),
]
AskAnyway = Annotated[
    bool, typer.Option("--ask-anyway", help="Ask a model also where a question needs what cannot be shown.")
]
PredictionFormat = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[MODEL=]FORMAT",
        help="How recorded answers are written: their numbers as index0, index1 or text, their ids as the bank's "
        "rows0 or rows1, or unchecked. Repeatable.",
    ),
]
CampaignId = Annotated[str, typer.Argument(metavar="CAMPAIGN", help="A campaign's id, or 'latest'.")]


class App(typer.Typer):
    """A Typer whose commands may take a dataclass, each field of which becomes a flag."""

    def __init__(self, help: str, **settings: Any) -> None:
        super().__init__(help=help, no_args_is_help=True, **settings)

    def command(self, *args: Any, **settings: Any) -> Callable[[Any], Any]:
        register = super().command(*args, **settings)
        return lambda function: register(_with_flat_flags(function))


def _with_flat_flags(function: Callable[..., None]) -> Callable[..., None]:
    parameters = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in parameters if is_dataclass(each.annotation)}
    flat: list[inspect.Parameter] = []
    for each in sorted(parameters, key=lambda each: each.annotation is Common):  # Help lists those last.
        flat += _signature(each.annotation).parameters.values() if each.name in groups else [each]

    @wraps(function)
    def command(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        function(**flags)

    command.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in flat}
    return command


@dataclass
class Where:
    server: Server = None
    home: Home = None
    config: ConfigFile = None

    def client(self, encoding: str | None = None) -> "Client":
        from hardbank.clients.sdk import Client

        where: dict[str, Any] = {"server": self.server, "home": self.home, "config": self.config}
        return Client(**where, encoding=encoding, on_warning=terminal.warn, on_note=terminal.err)


@dataclass
class Output:
    json: Json = False

    def done(self, text: str, document: object) -> None:
        if self.json:
            terminal.out_json(document)
        else:
            terminal.out(text)

    def listing(
        self, found: Sequence[Document], columns: Columns, if_empty: str = "", *, numeric: Sequence[int] = ()
    ) -> None:
        """Prints documents as JSON or as a table."""
        if self.json:
            terminal.out_json(found)
        elif if_empty and not found:
            terminal.err(if_empty)
        else:
            cells = [itemgetter(cell) if isinstance(cell, str) else cell for cell in columns.values()]
            terminal.table([list(columns), *([cell(each) for cell in cells] for each in found)], numeric=numeric)


@dataclass
class Common(Where, Output):
    """The flags of most commands."""


@dataclass
class Matching:
    """How the materials' files are matched and read. Each flag has the name of the SDK's option."""

    video_patterns: Annotated[
        list[str] | None,
        typer.Option(
            "--video-pattern",
            metavar="PATTERN",
            help="Also accept videos named like this, as in '{id}_*', 'v_{id}' or 'train/{name}'. Repeatable.",
            rich_help_panel=_MATERIALS,
        ),
    ] = None
    frame_rate: Annotated[
        float | None,
        typer.Option(
            metavar="FPS", help="Frames a second of folders of frames. Default 1.", rich_help_panel=_MATERIALS
        ),
    ] = None
    allow_text_only: Annotated[
        bool | None,
        typer.Option(
            "--allow-text-only",
            help="Ask on a video's timed text alone, where other videos have files.",
            rich_help_panel=_MATERIALS,
        ),
    ] = None


@dataclass
class Limits:
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Calls in flight at once. Default 8.")] = None
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The longest wait for one call. Default 300.")
    ] = None
    batch: Annotated[
        bool | None,
        typer.Option(
            "--batch/--no-batch",
            help="Send single calls through the vendor's batch API: cheaper, and may take a day.",
            show_default=False,
        ),
    ] = None
    pilot: Annotated[
        int | None,
        typer.Option(metavar="N", help="Ask N questions, project the whole cost, and pause.", rich_help_panel=_CAPS),
    ] = None
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="Pause after this many calls in all.", rich_help_panel=_CAPS)
    ] = None
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", help="Pause after this many tokens in all.", rich_help_panel=_CAPS)
    ] = None
    max_cost: Annotated[
        float | None,
        typer.Option(metavar="AMOUNT", help="Pause at this cost, by the profiles' prices.", rich_help_panel=_CAPS),
    ] = None
