"""`hardbank calibrate`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options
from hardbank.clients.cli.campaigns.run import SPECS


@dataclass
class Settings:
    """Each flag has the name of the SDK's option."""

    solver: Annotated[list[str], typer.Option(metavar="SPEC", help=f"The models: {SPECS}. Repeatable.")]
    materials: options.Materials = None
    transcriber: options.Transcriber = None
    ask_anyway: options.AskAnyway = False
    prediction_format: options.PredictionFormat = None
    review: Annotated[int | None, typer.Option(metavar="N", help="Send the N most suspect to review.")] = None
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="The solvers' step limit. Default 40.")] = None
    solver_revision: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your agents' version. With one, their answers are reused.")
    ] = None
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse nothing from earlier campaigns.")] = False


def calibrate(
    bank: bank_options.Bank,
    settings: Settings,
    limits: options.Limits,
    matching: options.Matching,
    layout: bank_options.LayoutWithEvidence,
    common: options.Common,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the calls, tokens and cost.")] = False,
    out: options.Out = None,
) -> None:
    """Put every question to several models: rank them, and find the hard and the suspect questions."""
    from hardbank.clients.banks.versions import file_of
    from hardbank.clients.cli.campaigns.following import exit_code, follow_campaign
    from hardbank.clients.cli.summaries import print_estimate
    from hardbank.clients.presentation.files import check_writable

    chosen: dict[str, Any] = vars(settings) | vars(limits) | vars(matching) | {"bank_format": layout.mapping()}
    with common.client(layout.encoding) as client:
        check_writable(out or client.home, file_of(bank))
        if dry_run:
            print_estimate(client.calibrations.estimate(bank, **chosen), as_json=common.json)
            return
        report = follow_campaign(client, client.calibrations.start(bank, **chosen), out, as_json=common.json)
    raise typer.Exit(exit_code(report.campaign))
