"""`hardbank campaign`."""

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import options, terminal

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

app = typer.Typer(help="List, watch, pause, resume, cancel and delete campaigns.", no_args_is_help=True)


@app.command("list")
def list_campaigns(
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """List the campaigns, the newest first."""
    from hardbank.shared.documents.campaigns import campaign_document

    with options.client(server, home, config) as client:
        found = [campaign_document(campaign) for campaign in client.campaigns()]
    if json:
        terminal.out_json(found)
    elif found:
        rows = [
            (
                each["campaign_id"],
                each["created"][:16].replace("T", " "),
                each["state"],
                each["round"],
                "" if each["kept"] is None else each["kept"],
                each["target"] or "",
                each["bank"],
                each["solver"],
            )
            for each in found
        ]
        terminal.table(
            [("Campaign", "Started (UTC)", "State", "Round", "Kept", "Target", "Bank", "Solver"), *rows], numeric=(3, 4)
        )
    else:
        terminal.err("There are no campaigns yet. Try: hardbank demo")


@app.command()
def show(
    campaign: options.CampaignId,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Show a campaign's state and figures."""
    from hardbank.clients.cli.campaigns.summary import print_report

    with options.client(server, home, config) as client:
        report = client.report(campaign)
    for warning in report.campaign.warnings:
        terminal.warn(warning)
    print_report(report, as_json=json)


@app.command()
def watch(
    campaign: options.CampaignId,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the results here.")] = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Follow a campaign until it stops. Ctrl-C leaves it running."""
    from hardbank.clients.cli.campaigns.following import exit_code
    from hardbank.clients.cli.campaigns.progress import Progress
    from hardbank.clients.cli.campaigns.summary import print_report

    with options.client(server, home, config) as client, Progress() as progress:
        report = client.follow(campaign, out=out, on_progress=progress.show)
    print_report(report, as_json=json)
    raise typer.Exit(exit_code(report.campaign))


@app.command()
def pause(
    campaign: options.CampaignId,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Pause a campaign once its calls in flight are stored."""
    with options.client(server, home, config) as client:
        _await_stop(client, client.pause(campaign).campaign_id, as_json=json)


@app.command()
def resume(
    campaign: options.CampaignId,
    give_up: Annotated[bool, typer.Option("--give-up", help="Close what still fails as unanswered.")] = False,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: where they went before.")] = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Go on with a paused, waiting or failed campaign, and follow it."""
    from hardbank.clients.cli.campaigns.following import exit_code, follow_campaign
    from hardbank.clients.presentation.files import check_writable

    with options.client(server, home, config) as client:
        check_writable(out or client.home)
        resumed = client.resume(
            campaign,
            give_up=give_up,
            concurrency=concurrency,
            timeout=timeout,
            max_calls=max_calls,
            max_tokens=max_tokens,
            max_cost=max_cost,
        )
        report = follow_campaign(client, resumed, out, as_json=json)
    raise typer.Exit(exit_code(report.campaign))


@app.command()
def cancel(
    campaign: options.CampaignId,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """End a campaign for good. Its verdicts stay readable."""
    with options.client(server, home, config) as client:
        _await_stop(client, client.cancel(campaign).campaign_id, as_json=json)


@app.command()
def delete(
    campaign: Annotated[str, typer.Argument(metavar="CAMPAIGN", help="A campaign's id.")],
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Remove a campaign that is not at work, with all its records. The banks that it published stay."""
    with options.client(server, home, config) as client:
        client.delete(campaign)
    terminal.done(f"Campaign {campaign} is deleted.", {"campaign_id": campaign, "deleted": True}, as_json=json)


def _await_stop(client: "Client", campaign_id: str, *, as_json: bool) -> None:
    from hardbank.shared.documents.campaigns import campaign_document

    stopped = campaign_document(deque(client.watch(campaign_id), maxlen=1).pop())
    if as_json:
        terminal.out_json(stopped)
    else:
        terminal.out(f"Campaign {campaign_id} is {stopped['state']}.")
