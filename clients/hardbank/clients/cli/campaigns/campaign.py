"""`hardbank campaign` and `hardbank explain`."""

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

app = options.App("List, watch, pause, resume, cancel and delete campaigns.")


@app.command("list")
def list_campaigns(common: options.Common) -> None:
    """List the campaigns, the newest first."""
    from hardbank.shared.documents.campaigns import campaign_document

    with common.client() as client:
        found = [campaign_document(campaign) for campaign in client.campaigns()]
    columns: options.Columns = {
        "Campaign": "campaign_id",
        "Started (UTC)": terminal.short_time("created"),
        **{name.capitalize(): name for name in ("state", "round", "kept", "target", "bank", "solver")},
    }
    common.listing(found, columns, "There are no campaigns yet. Try: hardbank demo", numeric=(3, 4))


@app.command()
def show(common: options.Common, campaign: options.CampaignId) -> None:
    """Show a campaign's state and figures."""
    from hardbank.clients.cli.summaries import print_report

    with common.client() as client:
        report = client.report(campaign)
    for warning in report.campaign.warnings:
        terminal.warn(warning)
    print_report(report, as_json=common.json)


@app.command()
def watch(
    common: options.Common,
    campaign: options.CampaignId,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the results here.")] = None,
) -> None:
    """Follow a campaign until it stops. Ctrl-C leaves it running."""
    from hardbank.clients.cli.campaigns.following import exit_code
    from hardbank.clients.cli.campaigns.progress import Progress
    from hardbank.clients.cli.summaries import print_report

    with common.client() as client, Progress() as progress:
        report = client.follow(campaign, out=out, on_progress=progress.show)
    print_report(report, as_json=common.json)
    raise typer.Exit(exit_code(report.campaign))


@app.command()
def pause(common: options.Common, campaign: options.CampaignId) -> None:
    """Pause a campaign once its calls in flight are stored."""
    with common.client() as client:
        _await_stop(client, client.pause(campaign).campaign_id, common)


@app.command()
def resume(
    common: options.Common,
    limits: options.Limits,
    campaign: options.CampaignId,
    give_up: Annotated[bool, typer.Option("--give-up", help="Close what still fails as unanswered.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: where they went before.")] = None,
) -> None:
    """Go on with a paused, waiting or failed campaign, and follow it."""
    from hardbank.clients.cli.campaigns.following import exit_code, follow_campaign
    from hardbank.clients.presentation.files import check_writable

    with common.client() as client:
        check_writable(out or client.home)
        resumed = client.resume(campaign, give_up=give_up, **vars(limits))
        report = follow_campaign(client, resumed, out, as_json=common.json)
    raise typer.Exit(exit_code(report.campaign))


@app.command()
def cancel(common: options.Common, campaign: options.CampaignId) -> None:
    """End a campaign for good. Its verdicts stay readable."""
    with common.client() as client:
        _await_stop(client, client.cancel(campaign).campaign_id, common)


@app.command()
def delete(
    common: options.Common, campaign: Annotated[str, typer.Argument(metavar="CAMPAIGN", help="A campaign's id.")]
) -> None:
    """Remove a campaign that is not at work, with all its records. The banks that it published stay."""
    with common.client() as client:
        client.delete(campaign)
    common.done(f"Campaign {campaign} is deleted.", {"campaign_id": campaign, "deleted": True})


def _await_stop(client: "Client", campaign_id: str, output: options.Output) -> None:
    from hardbank.shared.documents.campaigns import campaign_document

    stopped = campaign_document(deque(client.watch(campaign_id), maxlen=1).pop())
    output.done(f"Campaign {campaign_id} is {stopped['state']}.", stopped)


def explain(
    common: options.Common,
    campaign: options.CampaignId,
    question: Annotated[
        str | None, typer.Argument(metavar="[QUESTION]", help="A question's id. Without one: the campaign's stages.")
    ] = None,
) -> None:
    """Show how one question got its verdict, from the audit trail."""
    from hardbank.clients.cli.summaries import print_explanation
    from hardbank.shared.documents.campaigns import explanation_document

    if question is None:
        _explain_campaign(common, campaign)
        return
    with common.client() as client:
        explanation = client.explain(campaign, question)
    if common.json:
        trail = (explanation.entry, explanation.earlier, explanation.decisions)
        terminal.out_json(explanation_document(explanation.trace_id, *trail, explanation.calibration))
    else:
        print_explanation(explanation)


def _explain_campaign(common: options.Common, campaign: str) -> None:
    from hardbank.shared.documents.campaigns import decision_document

    with common.client() as client:
        found = [decision_document(each) for each in client.campaign_trail(campaign)]
    columns: options.Columns = {"Service": "service", "Step": "name", "Status": "status", "": "summary"}
    common.listing(found, columns, "Its audit trail has been pruned.")
