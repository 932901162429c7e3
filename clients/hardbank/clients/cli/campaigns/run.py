"""`hardbank run` and `hardbank demo`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options
from hardbank.shared.models.registry import MODEL_SPECS

SPECS = f"local, {MODEL_SPECS}, recorded:FILE, leaderboard:PATH, an http(s):// or grpc(s):// address, or a profile"


class Preset(StrEnum):
    BASIC = "basic"
    STRICT = "strict"
    CALIBRATED = "calibrated"


class Panel(StrEnum):
    ANY = "any"
    MAJORITY = "majority"
    ALL = "all"


@dataclass
class Settings:
    """Each flag has the name of the SDK's option."""

    materials: options.Materials = None
    transcriber: options.Transcriber = None
    ask_anyway: options.AskAnyway = False
    prediction_format: options.PredictionFormat = None
    solver: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help=f"The agent under test: {SPECS}. Repeat it for a panel.")
    ] = None
    panel: Annotated[
        Panel | None,
        typer.Option(help="How many of a panel drop a question. Default any, or majority under calibrated."),
    ] = None
    checker: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Checks the keys, or none. Default: the writer, under strict.")
    ] = None
    holdout: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="A solver that takes no part, measured before and after. Repeatable."),
    ] = None
    target_accuracy: Annotated[
        float | None, typer.Option(metavar="P", help="Under calibrated: what a new model should score, such as 0.2.")
    ] = None
    review_share: Annotated[
        float | None, typer.Option(metavar="F", help="Under calibrated: the most of the bank to hold. Default 0.07.")
    ] = None
    audit_sample: Annotated[int | None, typer.Option(metavar="N", help="Kept questions to send to review.")] = None
    writer: Annotated[str | None, typer.Option(metavar="SPEC", help="Writes mirrors and questions.")] = None
    captioner: Annotated[str | None, typer.Option(metavar="SPEC", help="A vision model to caption the videos.")] = None
    preset: Annotated[Preset | None, typer.Option(help="How much evidence the gates need. Default basic.")] = None
    task_types: Annotated[
        list[str] | None, typer.Option("--task-type", metavar="T", help="Gate only this type. Repeatable.")
    ] = None
    keep_ungated: Annotated[bool, typer.Option("--keep-ungated", help="Copy the other types in unchanged.")] = False
    prune_shortcuts: Annotated[
        bool, typer.Option("--prune-shortcuts", help="Drop kept questions until no shortcut beats chance.")
    ] = False
    repair: Annotated[
        bool, typer.Option("--repair", help="Have the writer repair dropped questions before it writes new ones.")
    ] = False
    repair_tries: Annotated[
        int | None, typer.Option(metavar="N", help="The most repairs of one question. Default 2.")
    ] = None
    rounds: Annotated[int | None, typer.Option(metavar="N", help="The most rounds. Default 5.")] = None
    target_size: Annotated[int | None, typer.Option(metavar="N", help="Refill up to this size.")] = None
    limit: Annotated[int | None, typer.Option(metavar="N", help="A trial: read only the first N gated questions.")] = (
        None
    )
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="The solver's step limit. Default 40.")] = None
    solver_revision: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your agent's version. With one, its answers are reused.")
    ] = None
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse nothing from earlier campaigns.")] = False
    bank_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Store it under this name. Default: its origin's, or the file's.")
    ] = None


def run(
    bank: bank_options.Bank,
    settings: Settings,
    limits: options.Limits,
    matching: options.Matching,
    layout: bank_options.LayoutWithEvidence,
    common: options.Common,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the calls, tokens and cost.")] = False,
    out: options.Out = None,
) -> None:
    """Harden a bank. The same command continues an unfinished campaign."""
    from hardbank.clients.banks.versions import file_of
    from hardbank.clients.cli.campaigns.following import exit_code, follow_campaign
    from hardbank.clients.cli.summaries import print_estimate
    from hardbank.clients.presentation.files import check_writable

    chosen: dict[str, Any] = vars(settings) | vars(limits) | vars(matching) | {"bank_format": layout.mapping()}
    chosen["keep_ungated"] = settings.keep_ungated or None  # Without the flag, the config decides.
    chosen["prune_shortcuts"] = settings.prune_shortcuts or None
    chosen["repair"] = settings.repair or None
    with common.client(layout.encoding) as client:
        check_writable(out or client.home, file_of(bank))
        if dry_run:
            print_estimate(client.estimate(bank, **chosen), as_json=common.json)
            return
        report = follow_campaign(client, client.start(bank, **chosen), out, as_json=common.json)
    raise typer.Exit(exit_code(report.campaign))


def demo(
    preset: Annotated[Preset, typer.Option(help="How much evidence the gates need.")] = Preset.STRICT,
    out: options.Out = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
) -> None:
    """Harden a small model-written sample bank, with the local solver, writer and checker."""
    from hardbank.clients.cli.campaigns.demo import run_demo

    raise typer.Exit(run_demo(options.Where(server, home), preset, out, as_json=json))
