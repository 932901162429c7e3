"""`hardbank compare`, `history`, `analysis` and `baseline`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import options, terminal
from hardbank.clients.cli.periods.evaluate import Analyst, passes_gate
from hardbank.shared.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

analysis_app = options.App("Show, write and reset a campaign's analysis.")
baseline_app = options.App("Choose the period that later ones are judged against.")

TargetName = Annotated[str, typer.Argument(metavar="TARGET", help="The name given to `evaluate --target`.")]


def compare(
    common: options.Common,
    campaign: options.CampaignId,
    baseline: Annotated[
        str | None, typer.Option(metavar="CAMPAIGN", help="Any other finished campaign. Default: the last that passed.")
    ] = None,
    analyst: Analyst = None,
    regenerate: Annotated[bool, typer.Option("--regenerate", help="Write the narrative afresh.")] = False,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 1 on a drop, or if nothing could be measured.")
    ] = False,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it as Markdown. - is standard output.")
    ] = None,
) -> None:
    """Say what changed since a baseline. Writes the comparison, and any missing analysis, if need be."""
    from hardbank.clients.cli.summaries import print_comparison

    if common.json and markdown == Path("-"):
        raise InvalidInputError("--json and --markdown - cannot both have standard output", reason="BAD_FLAG")
    with common.client() as client:
        comparison = client.comparisons.compare(campaign, baseline=baseline, analyst=analyst, regenerate=regenerate)
    print_comparison(comparison, markdown, as_json=common.json)
    if comparison.generation.error:
        terminal.warn("The narrative could not be written. To try again, run the same command.")
    failed = bool(comparison.generation.error)
    if fail_on_regression:
        failed = comparison.paired.regression or not comparison.measured_trend
        if comparison.paired.regression:
            terminal.err("There is a significant drop.")
        elif failed:
            terminal.err("Too little is unchanged and answered in both campaigns, so a regression would not show.")
        if baseline is None and comparison.HasField("gate"):
            failed = not passes_gate(comparison) or failed
    if failed:
        raise typer.Exit(terminal.EXIT_FAILED)


def history(
    common: options.Common,
    target: TargetName,
    accelerated: Annotated[bool, typer.Option("--accelerated", help="Also list the accelerated line.")] = False,
) -> None:
    """Show a target's trend over all its periods, the oldest first."""
    from hardbank.clients.cli.summaries import print_history
    from hardbank.shared.documents.periods import history_document

    with common.client() as client:
        periods = list(client.comparisons.history(target, include_accelerated=accelerated))[::-1]
        if not periods:
            _require_target(client, target)
    if common.json:
        terminal.out_json(history_document(target, periods))
    elif periods:
        print_history(periods)
    else:
        terminal.err(f'"{target}" has no finished {"" if accelerated else "official "}evaluation yet.')


@analysis_app.command()
def show(common: options.Common, campaign: options.CampaignId) -> None:
    """Show a campaign's pass rate, availability and latency, and its analysis."""
    from hardbank.clients.cli.summaries import print_analysis

    with common.client() as client:
        print_analysis(client, client.comparisons.analysis(campaign), as_json=common.json)


@analysis_app.command()
def generate(common: options.Common, campaign: options.CampaignId, analyst: Analyst = None) -> None:
    """Write a finished campaign's analysis, in place of any earlier one if it succeeds."""
    from hardbank.clients.cli.summaries import print_analysis

    with common.client() as client:
        analysis = client.comparisons.analyse(campaign, analyst=analyst)
        print_analysis(client, analysis, as_json=common.json)
    if analysis.generation.error:
        raise typer.Exit(terminal.EXIT_FAILED)


@analysis_app.command()
def reset(common: options.Common, campaign: options.CampaignId) -> None:
    """Remove a campaign's analysis, so that it no longer counts as a baseline."""
    with common.client() as client:
        client.comparisons.reset_analysis(campaign_id := client.campaign(campaign).campaign_id)
    document = {"campaign_id": campaign_id, "status": "none"}
    common.done(f"Campaign {campaign_id} has no analysis now.", document)


@baseline_app.command()
def accept(common: options.Common, campaign: options.CampaignId) -> None:
    """Accept a period that failed the gate as the new level."""
    from hardbank.shared.documents.periods import gate_document

    with common.client() as client:
        accepted = client.comparisons.accept(campaign_id := client.campaign(campaign).campaign_id)
    moved = " The pin has moved to it." if accepted.pinned else ""
    document = {"accepted": campaign_id, "pinned": accepted.pinned, "gate": gate_document(accepted.gate)}
    common.done(f"Campaign {campaign_id} is accepted as the new level of its series.{moved}", document)


@baseline_app.command()
def pin(common: options.Common, campaign: options.CampaignId) -> None:
    """Judge this series' periods against this campaign from now on."""
    with common.client() as client:
        client.comparisons.pin(campaign_id := client.campaign(campaign).campaign_id)
    common.done(f"Campaign {campaign_id} is pinned as the baseline.", {"pinned": campaign_id})


@baseline_app.command()
def unpin(
    common: options.Common,
    target: TargetName,
    campaign: Annotated[
        str | None, typer.Option("--campaign", metavar="CAMPAIGN", help="Only this pin. Default: all the target's.")
    ] = None,
) -> None:
    """Judge a target's periods against the last that passed again."""
    with common.client() as client:
        if not (unpinned := client.comparisons.unpin(target, campaign_id=campaign)):
            _require_target(client, target)
    common.done(f"Unpinned: {', '.join(unpinned) or 'nothing was pinned'}.", {"unpinned": unpinned})


def _require_target(client: "Client", target: str) -> None:
    from hardbank.shared.config.settings import suggestion

    known = sorted({campaign.evaluate.target for campaign in client.campaigns()} - {""})
    if target.strip() not in known:
        advice = suggestion(target, known) if known else "Nothing has been evaluated yet"
        raise NotFoundError(f'there is no target "{target}". {advice}', reason="NO_SUCH_TARGET")
