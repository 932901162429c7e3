"""`hardbank evaluate` and `hardbank schedule`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal
from hardbank.shared.models.registry import MODEL_SPECS

schedule_app = options.App("Have a server start evaluations at set times.")


class Line(StrEnum):
    OFFICIAL = "official"
    ACCELERATED = "accelerated"


Analyst = Annotated[
    str | None, typer.Option(metavar="SPEC", help=f"local, none, {MODEL_SPECS} or a profile. Default: the config's.")
]


@dataclass
class Settings:
    """The flags of both commands. Each has the name of the SDK's option."""

    target: Annotated[str, typer.Option(metavar="NAME", help="What is evaluated. Keep it when the model changes.")]
    # A list, so that the SDK can refuse a repeated flag, of which only the last would otherwise count.
    solver: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="The one agent under test, as for `run`.")
    ] = None
    materials: options.Materials = None
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What to ask when. Default: every scenario once, now.")
    ] = None
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Ask N questions, the same each period, and estimate the bank's pass rate."
        ),
    ] = None
    line: Annotated[Line, typer.Option(help="Accelerated compresses the window, and is not analysed or compared.")] = (
        Line.OFFICIAL
    )
    analyst: Analyst = None
    bank_name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Periods pair up by this name. Default: the file's, without suffix."),
    ] = None
    solver_revision: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your agent's version, for the record.")
    ] = None
    max_steps: Annotated[int | None, typer.Option(metavar="N", min=1, help="The solver's step limit. Default 40.")] = (
        None
    )


def evaluate(
    bank: bank_options.Bank,
    settings: Settings,
    limits: options.Limits,
    layout: bank_options.Layout,
    common: options.Common,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what it would use, and how exact a sample is.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write answers.jsonl and the reports here.")
    ] = None,
) -> None:
    """Measure an agent, and compare it with the last period. The same command continues an unfinished campaign."""
    from hardbank.clients.cli.campaigns.following import command_line, exit_code, follow_campaign
    from hardbank.clients.cli.summaries import print_estimate
    from hardbank.clients.presentation.files import check_writable

    chosen: dict[str, Any] = vars(settings) | vars(limits) | {"bank_format": layout.mapping()}
    with common.client(layout.encoding) as client:
        if out is not None:
            check_writable(out, bank)
        if dry_run:
            print_estimate(client.evaluations.estimate(bank, **chosen), as_json=common.json)
            return
        report = follow_campaign(client, client.evaluations.start(bank, **chosen), out, as_json=common.json)
    overall = report.metrics.overall
    if overall.errors:
        terminal.warn(
            f"{overall.errors:,} of {overall.attempts:,} attempts ended in an error, which lowers availability."
        )
    if report.comparison.HasField("paired"):
        terminal.err(f"\nFor the whole comparison: {command_line('compare', report.campaign.campaign_id)}")
    if report.comparison.paired.overall.lost:
        lost = command_line("answers", report.campaign.campaign_id, "--only", "lost")
        terminal.err(f"For the questions that were lost: {lost}")
    raise typer.Exit(exit_code(report.campaign))


@schedule_app.command()
def add(
    bank: bank_options.Bank,
    settings: Settings,
    limits: options.Limits,
    layout: bank_options.Layout,
    common: options.Common,
    cron: Annotated[str, typer.Option(metavar="EXPR", help='When, such as "0 6 * * 1" for Mondays at 6.')],
    time_zone: Annotated[str, typer.Option(metavar="NAME", help="Such as Europe/Paris.")] = "UTC",
) -> None:
    """Evaluate a bank, as it is now, at each tick of a cron expression."""
    from hardbank.shared.documents.periods import schedule_document

    chosen: dict[str, Any] = vars(settings) | vars(limits) | {"bank_format": layout.mapping()}
    with common.client(layout.encoding) as client:
        schedule = client.evaluations.schedule(bank, cron=cron, time_zone=time_zone, **chosen)
    due = schedule.due_time.ToJsonString()
    common.done(f"Schedule {schedule.schedule_id} is first due at {due}.", schedule_document(schedule))
    terminal.err("Schedules fire only while `hardbank serve` runs.")


@schedule_app.command("list")
def list_schedules(common: options.Common) -> None:
    """List the schedules."""
    from hardbank.shared.documents.periods import schedule_document

    with common.client() as client:
        found = [schedule_document(schedule) for schedule in client.evaluations.schedules()]
    shown = ("schedule_id", "target", "sample", "cron", "time_zone", "next", "last_campaign_id", "last_problem")
    titles = ("Schedule", "Target", "Sample", "Cron", "Time zone", "Next (UTC)", "Last campaign", "Problem")
    common.listing(found, dict(zip(titles, shown, strict=True)), "There are no schedules.")


@schedule_app.command()
def remove(
    common: options.Common, schedule: Annotated[str, typer.Argument(metavar="SCHEDULE", help="A schedule's id.")]
) -> None:
    """Remove a schedule. Its campaigns stay."""
    with common.client() as client:
        client.evaluations.unschedule(schedule)
    common.done(f"Schedule {schedule} is removed.", {"schedule_id": schedule, "removed": True})
