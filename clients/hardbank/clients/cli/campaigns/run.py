"""`hardbank run`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hardbank.clients.cli import bank_options, options
from hardbank.shared.models.registry import MODEL_SPECS

_SPECS = f"local, {MODEL_SPECS}, recorded:FILE, an http://, https:// or grpc:// address, or a profile"


class Preset(StrEnum):
    BASIC = "basic"
    STRICT = "strict"


class Panel(StrEnum):
    ANY = "any"
    MAJORITY = "majority"
    ALL = "all"


def run(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="The question bank.")],
    materials: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A folder or zip of videos and timed text.")
    ] = None,
    solver: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help=f"The agent under test: {_SPECS}. Repeat it for a panel.")
    ] = None,
    panel: Annotated[Panel | None, typer.Option(help="How many of a panel drop a question. Default any.")] = None,
    checker: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Checks the keys, or none. Default: the writer, under strict.")
    ] = None,
    holdout: Annotated[
        str | None, typer.Option(metavar="SPEC", help="A solver that takes no part, measured before and after.")
    ] = None,
    audit_sample: Annotated[int | None, typer.Option(metavar="N", help="Kept questions to send to review.")] = None,
    writer: Annotated[str | None, typer.Option(metavar="SPEC", help="Writes mirrors and new questions.")] = None,
    captioner: Annotated[str | None, typer.Option(metavar="SPEC", help="A vision model to caption the videos.")] = None,
    preset: Annotated[Preset | None, typer.Option(help="How much evidence the gates need. Default basic.")] = None,
    task_type: Annotated[list[str] | None, typer.Option(metavar="T", help="Gate only this type. Repeatable.")] = None,
    keep_ungated: Annotated[bool, typer.Option("--keep-ungated", help="Copy the other types in unchanged.")] = False,
    rounds: Annotated[int | None, typer.Option(metavar="N", help="The most rounds. Default 5.")] = None,
    target_size: Annotated[int | None, typer.Option(metavar="N", help="Refill up to this size.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Take only the first N gated questions.")] = None,
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="The solver's step limit. Default 40.")] = None,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    solver_revision: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your agent's version. With one, its answers are reused.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse nothing from earlier campaigns.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the calls, tokens and cost.")] = False,
    field: bank_options.Fields = None,
    key_format: bank_options.KeyFormat = None,
    evidence: bank_options.Evidence = None,
    sheet: bank_options.Sheet = None,
    encoding: bank_options.Encoding = None,
    out: options.Out = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Harden a bank. The same command continues an unfinished campaign."""
    from hardbank.clients.cli.campaigns.following import exit_code, follow_campaign
    from hardbank.clients.cli.campaigns.summary import print_estimate
    from hardbank.clients.presentation.files import check_writable
    from hardbank.clients.sdk import HardenOptions

    chosen = HardenOptions(
        bank_format=bank_options.mapping(field, key_format, evidence, sheet),
        materials=materials,
        solver=solver,
        panel=panel,
        preset=preset,
        checker=checker,
        holdout=holdout,
        audit_sample=audit_sample,
        solver_revision=solver_revision,
        writer=writer,
        captioner=captioner,
        task_types=task_type,
        keep_ungated=keep_ungated or None,
        rounds=rounds,
        target_size=target_size,
        limit=limit,
        max_steps=max_steps,
        concurrency=concurrency,
        timeout=timeout,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_cost=max_cost,
        fresh=fresh,
    )
    with options.client(server, home, config, encoding) as client:
        check_writable(out or client.home, bank)
        if dry_run:
            print_estimate(client.estimate(bank, **chosen), as_json=json)
            return
        report = follow_campaign(client, client.start(bank, **chosen), out, as_json=json)
    raise typer.Exit(exit_code(report.campaign))
