"""`hardbank evaluate` and `hardbank schedule`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.registry import MODEL_SPECS

if TYPE_CHECKING:
    from hardbank.v1.analysis_pb2 import Comparison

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
    transcriber: options.Transcriber = None
    ask_anyway: options.AskAnyway = False
    prediction_format: options.PredictionFormat = None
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
    min_availability: Annotated[
        float | None, typer.Option(metavar="F", help="The gate fails a period that answers less. Default 0.9.")
    ] = None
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
    matching: options.Matching,
    layout: bank_options.Layout,
    common: options.Common,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what it would use, and how exact a sample is.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write answers.jsonl and the reports here.")
    ] = None,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 1 on a drop, low availability or nothing to pair.")
    ] = False,
) -> None:
    """Measure an agent, and compare it with its baseline. The same command continues an unfinished campaign."""
    from hardbank.clients.banks.versions import file_of
    from hardbank.clients.cli.campaigns.following import command_line, exit_code, follow_campaign
    from hardbank.clients.cli.summaries import print_estimate
    from hardbank.clients.presentation.files import check_writable

    chosen: dict[str, Any] = vars(settings) | vars(limits) | vars(matching) | {"bank_format": layout.mapping()}
    if fail_on_regression and settings.line is Line.ACCELERATED:
        raise InvalidInputError("the gate judges only the official line. Leave out --line", reason="BAD_FLAG")
    if fail_on_regression and limits.pilot is not None:
        raise InvalidInputError(
            "a pilot measures no period for the gate to judge. Leave out --pilot", reason="BAD_FLAG"
        )
    chosen["recent_only"] = fail_on_regression
    with common.client(layout.encoding) as client:
        if out is not None:
            check_writable(out, file_of(bank))
        if dry_run:
            print_estimate(client.evaluations.estimate(bank, **chosen), as_json=common.json)
            return
        report = follow_campaign(client, client.evaluations.start(bank, **chosen), out, as_json=common.json)
    overall = report.metrics.overall
    if errors := overall.errors - overall.given_up:  # The campaign has warned of the others.
        terminal.warn(f"{errors:,} of {overall.attempts:,} attempts ended in an error, which lowers availability.")
    if report.comparison.HasField("paired"):
        terminal.err(f"\nFor the whole comparison: {command_line('compare', report.campaign.campaign_id)}")
    gate = report.comparison.gate
    if gate.change.lost or report.comparison.paired.overall.lost:
        # The gate's baseline may be of another series, which the comparison does not take.
        apart = gate.change.lost and gate.baseline_campaign_id != report.comparison.baseline_campaign_id
        against = ("--baseline", gate.baseline_campaign_id) if apart else ()
        lost = command_line("answers", report.campaign.campaign_id, "--only", "lost", *against)
        terminal.err(f"For the questions that were lost: {lost}")
    code = exit_code(report.campaign)
    if fail_on_regression and not code and not passes_gate(report.comparison):
        code = terminal.EXIT_FAILED
    raise typer.Exit(code)


def passes_gate(comparison: "Comparison") -> bool:
    """If it does not, says why, and what a person can do."""
    from hardbank.clients.cli.campaigns.following import command_line
    from hardbank.shared.domain.periods import is_good, is_outage

    if is_good(gate := comparison.gate):
        return True
    terminal.err(f"\nThe gate failed. {' '.join(each.message for each in gate.failures)}")
    if is_outage(gate):
        terminal.err("Mend the agent, or lower --min-availability, and evaluate again.")
    else:
        accept = command_line("baseline", "accept", comparison.campaign_id)
        terminal.err(f"It fails until the agent recovers. To accept this period as the new level: {accept}")
    return False


@schedule_app.command()
def add(
    bank: bank_options.Bank,
    settings: Settings,
    limits: options.Limits,
    matching: options.Matching,
    layout: bank_options.Layout,
    common: options.Common,
    cron: Annotated[str, typer.Option(metavar="EXPR", help='When, such as "0 6 * * 1" for Mondays at 6.')],
    time_zone: Annotated[str, typer.Option(metavar="NAME", help="Such as Europe/Paris.")] = "UTC",
) -> None:
    """Evaluate a bank at each tick of a cron expression: a file as it is now, or NAME@latest as it is then."""
    from hardbank.shared.documents.periods import schedule_document

    chosen: dict[str, Any] = vars(settings) | vars(limits) | vars(matching) | {"bank_format": layout.mapping()}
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
    columns = {"Schedule": "schedule_id", "Target": "target", "Bank": "bank", "Solver": "solver", "Sample": "sample"}
    columns |= {"Cron": "cron", "Time zone": "time_zone", "Next (UTC)": "next"}
    columns |= {"Last campaign": "last_campaign_id", "Problem": "last_problem"}
    common.listing(found, columns, "There are no schedules.")


@schedule_app.command()
def remove(
    common: options.Common, schedule: Annotated[str, typer.Argument(metavar="SCHEDULE", help="A schedule's id.")]
) -> None:
    """Remove a schedule. Its campaigns stay."""
    with common.client() as client:
        client.evaluations.unschedule(schedule)
    common.done(f"Schedule {schedule} is removed.", {"schedule_id": schedule, "removed": True})
