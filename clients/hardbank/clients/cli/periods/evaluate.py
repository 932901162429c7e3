"""`hardbank evaluate` and `hardbank schedule`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal
from hardbank.shared.models.registry import MODEL_SPECS

if TYPE_CHECKING:
    from hardbank.clients.sdk import EvaluateOptions

schedule_app = typer.Typer(help="Have a server start evaluations at set times.", no_args_is_help=True)


class Line(StrEnum):
    OFFICIAL = "official"
    ACCELERATED = "accelerated"


Bank = Annotated[Path, typer.Argument(metavar="BANK", help="The question bank.")]
Target = Annotated[str, typer.Option(metavar="NAME", help="What is evaluated. Keep it when the model changes.")]
Solver = Annotated[str | None, typer.Option(metavar="SPEC", help="The agent under test, as for `run`.")]
Revision = Annotated[str | None, typer.Option(metavar="TEXT", help="Your agent's version, for the record.")]
Materials = Annotated[Path | None, typer.Option(metavar="PATH", help="A folder or zip of videos and timed text.")]
Plan = Annotated[Path | None, typer.Option(metavar="FILE", help="What to ask when. Default: every scenario once, now.")]
WhichLine = Annotated[Line, typer.Option(help="Accelerated compresses the window, and is not analysed or compared.")]
Analyst = Annotated[
    str | None, typer.Option(metavar="SPEC", help=f"local, none, {MODEL_SPECS} or a profile. Default: the config's.")
]
BankName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Periods pair up by this name. Default: the file's, without suffix.")
]
MaxSteps = Annotated[int | None, typer.Option(metavar="N", min=1, help="The solver's step limit. Default 40.")]


def evaluate(
    context: typer.Context,
    bank: Bank,
    target: Target,
    solver: Solver = None,
    materials: Materials = None,
    plan: Plan = None,
    line: WhichLine = Line.OFFICIAL,
    analyst: Analyst = None,
    bank_name: BankName = None,
    solver_revision: Revision = None,
    max_steps: MaxSteps = None,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    field: bank_options.Fields = None,
    key_format: bank_options.KeyFormat = None,
    sheet: bank_options.Sheet = None,
    encoding: bank_options.Encoding = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write report.json here.")] = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Measure an agent, and compare it with the last period. The same command continues an unfinished campaign."""
    from hardbank.clients.cli.campaigns.following import command_line, exit_code, follow_campaign
    from hardbank.clients.presentation.files import check_writable

    chosen = _chosen(context.params)
    with options.client(server, home, config, encoding) as client:
        if out is not None:
            check_writable(out, bank)
        report = follow_campaign(client, client.evaluations.start(bank, target=target, **chosen), out, as_json=json)
    overall = report.metrics.overall
    if overall.errors:
        terminal.warn(
            f"{overall.errors:,} of {overall.attempts:,} attempts ended in an error, which lowers availability."
        )
    if report.comparison.HasField("paired"):
        terminal.err(f"\nFor the whole comparison: {command_line('compare', report.campaign.campaign_id)}")
    raise typer.Exit(exit_code(report.campaign))


@schedule_app.command()
def add(
    context: typer.Context,
    bank: Bank,
    target: Target,
    cron: Annotated[str, typer.Option(metavar="EXPR", help='When, such as "0 6 * * 1" for Mondays at 6.')],
    time_zone: Annotated[str, typer.Option(metavar="NAME", help="Such as Europe/Paris.")] = "UTC",
    solver: Solver = None,
    materials: Materials = None,
    plan: Plan = None,
    line: WhichLine = Line.OFFICIAL,
    analyst: Analyst = None,
    bank_name: BankName = None,
    solver_revision: Revision = None,
    max_steps: MaxSteps = None,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    field: bank_options.Fields = None,
    key_format: bank_options.KeyFormat = None,
    sheet: bank_options.Sheet = None,
    encoding: bank_options.Encoding = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Evaluate a bank, as it is now, at each tick of a cron expression."""
    from hardbank.shared.documents.periods import schedule_document

    chosen = _chosen(context.params)
    with options.client(server, home, config, encoding) as client:
        schedule = client.evaluations.schedule(bank, target=target, cron=cron, time_zone=time_zone, **chosen)
    if json:
        terminal.out_json(schedule_document(schedule))
    else:
        terminal.out(f"Schedule {schedule.schedule_id} is first due at {schedule.due_time.ToJsonString()}.")
    terminal.err("Schedules fire only while `hardbank serve` runs.")


@schedule_app.command("list")
def list_schedules(
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """List the schedules."""
    from hardbank.shared.documents.periods import schedule_document

    with options.client(server, home, config) as client:
        found = [schedule_document(schedule) for schedule in client.evaluations.schedules()]
    shown = ("schedule_id", "target", "cron", "time_zone", "next", "last_campaign_id", "last_problem")
    if json:
        terminal.out_json(found)
    elif found:
        rows = [[each[name] or "" for name in shown] for each in found]
        terminal.table([("Schedule", "Target", "Cron", "Time zone", "Next (UTC)", "Last campaign", "Problem"), *rows])
    else:
        terminal.err("There are no schedules.")


@schedule_app.command()
def remove(
    schedule: Annotated[str, typer.Argument(metavar="SCHEDULE", help="A schedule's id.")],
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Remove a schedule. Its campaigns stay."""
    with options.client(server, home, config) as client:
        client.evaluations.unschedule(schedule)
    terminal.done(f"Schedule {schedule} is removed.", {"schedule_id": schedule, "removed": True}, as_json=json)


def _chosen(flags: dict[str, Any]) -> "EvaluateOptions":
    """The SDK's options, from the flags of the same names."""
    from hardbank.clients.sdk import EvaluateOptions

    given: Any = {name: flags[name] for name in EvaluateOptions.__annotations__ if name in flags}
    layout = bank_options.mapping(flags["field"], flags["key_format"], None, flags["sheet"])
    chosen: EvaluateOptions = given | {"bank_format": layout}
    return chosen
