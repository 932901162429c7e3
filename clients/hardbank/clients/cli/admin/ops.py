"""`hardbank ops`."""

import sys
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import options, terminal
from hardbank.shared.errors import InvalidInputError

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client
    from hardbank.v1.ops_pb2 import Operation

app = options.App("Back up, restore, prune and reindex.")

Backup = Annotated[Path, typer.Argument(metavar="FILE", help="A zip file on this machine.")]
Yes = Annotated[bool, typer.Option("--yes", help="Confirm it without being asked.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
Days = Annotated[
    float | None,
    typer.Option("--older-than", metavar="DAYS", min=0, max=10_000, help="Keep what is younger. See `ops list`."),
]
Limit = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", min=0, max=86_400, help="In place of the action's own time-out."),
]


@app.command("list")
def list_actions(output: options.Output) -> None:
    """List the actions, with their risks and time-outs."""
    from hardbank.shared.documents.operations import action_document
    from hardbank.shared.maintenance import actions

    found = [action_document(actions.described(action)) for action in actions.ACTIONS]
    columns: options.Columns = {
        "Action": "name",
        "Risk": "risk",
        "Role": "least_role",
        "Time-out": lambda each: f"{each['timeout_seconds'] / 3600:g} h",
        "Older than": lambda each: None if each["older_than_days"] is None else f"{each['older_than_days']:g} d",
        "": "description",
    }
    output.listing(found, columns)


@app.command()
def backup(
    common: options.Common,
    file: Backup,
    without_videos: Annotated[bool, typer.Option("--without-videos", help="Leave the video files out.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    timeout: Limit = None,
) -> None:
    """Write all the state to one file, while work goes on."""
    with common.client() as client:
        operation = client.ops.back_up(file, with_videos=not without_videos, force=force, timeout=_span(timeout))
    _end(operation, common)


@app.command()
def restore(
    common: options.Common, file: Backup, yes: Yes = False, dry_run: DryRun = False, timeout: Limit = None
) -> None:
    """Replace all the state with a backup's. Dangerous."""
    with common.client() as client:
        made = client.ops.verify(file).time
        if not (yes or dry_run):
            _confirm("restore", f"This replaces all the state of {client.ops.place} with that of {made:%F %T} UTC.")
        _end(client.ops.restore(file, confirm=True, dry_run=dry_run, timeout=_span(timeout)), common)


def _add_prune(action: str, help: str, *, dangerous: bool) -> None:
    @app.command(action, help=help)
    def prune(
        common: options.Common,
        older_than: Days = None,
        yes: Annotated[
            bool, typer.Option("--yes", help="Confirm it without being asked.", hidden=not dangerous)
        ] = False,
        dry_run: DryRun = False,
        timeout: Limit = None,
    ) -> None:
        given: dict[str, Any] = {"older_than": _span(older_than, 86_400), "timeout": _span(timeout)}
        with common.client() as client:
            if dangerous and not (yes or dry_run):
                _require_terminal(action)
                _confirm(action, _forecast(client, action, given, common))
            _end(client.ops.run(action, confirm=True, dry_run=dry_run, **given), common)


_add_prune("prune-spans", "Delete the audit trails of campaigns that ended long ago. Dangerous.", dangerous=True)
_add_prune("prune-frames", "Delete old frames from the cache.", dangerous=False)
_add_prune("prune-materials", "Delete the materials that nothing uses. Dangerous.", dangerous=True)


@app.command("check-materials")
def check_materials(
    common: options.Common,
    read_videos: Annotated[bool, typer.Option("--read-videos", help="Read each video in use, to find damage.")] = False,
    timeout: Limit = None,
) -> None:
    """Find materials that are orphaned, missing, damaged or stale."""
    with common.client() as client:
        _end(client.ops.run("check-materials", read_videos=read_videos, timeout=_span(timeout)), common)


@app.command()
def reindex(common: options.Common, timeout: Limit = None) -> None:
    """Rebuild the database's indexes, and update the embeddings for search."""
    with common.client() as client:
        _end(client.ops.run("reindex", timeout=_span(timeout)), common)


@app.command()
def history(
    common: options.Common,
    operation: Annotated[str | None, typer.Argument(metavar="[OPERATION]", help="Show this one in full.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1_000_000, help="How many to list.")] = 20,
) -> None:
    """List the operations that were run, the newest first."""
    from hardbank.shared.documents.operations import operation_document

    with common.client() as client:
        if operation:
            _show(client.ops.get(operation), common)
            return
        found = [operation_document(each) for each in islice(client.ops.history(), limit)]
    columns: options.Columns = {
        "Operation": "operation_id",
        "Started (UTC)": terminal.short_time("started"),
        "Action": lambda each: each["action"] + " (dry run)" * each["dry_run"],
        "By": lambda each: each["caller"] or "owner",
        "State": "state",
        "": "summary",
    }
    common.listing(found, columns, "No operation has been run.")


def _span(number: float | None, unit_seconds: int = 1) -> timedelta | None:
    return None if number is None else timedelta(seconds=number * unit_seconds)


def _forecast(client: "Client", action: str, given: dict[str, Any], output: options.Output) -> str:
    from hardbank.v1.ops_pb2 import OPERATION_STATE_SUCCEEDED

    tried = client.ops.run(action, dry_run=True, **given)
    if tried.state != OPERATION_STATE_SUCCEEDED:
        _end(tried, output)
    return f"In {client.ops.place}: {tried.summary}"


def _require_terminal(action: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        message = f"{action} is dangerous. Give --yes to confirm it, or --dry-run to see what it would do"
        raise InvalidInputError(message, reason="NOT_CONFIRMED")


def _confirm(action: str, consequence: str) -> None:
    _require_terminal(action)
    terminal.err(f"{consequence}\nTo go on, type {action}:")
    if sys.stdin.readline().strip() != action:
        raise InvalidInputError(f"{action} was not confirmed, so nothing was changed", reason="NOT_CONFIRMED")


def _show(operation: "Operation", output: options.Output) -> None:
    from hardbank.shared.documents.operations import operation_document

    document = operation_document(operation)
    notes = "".join(f"\n  {note.text}" for note in operation.result.notes)
    if operation.partly_restored:
        notes += "\n  It may have replaced the state of only some services. Restore again."
    elif document["action"] == "restore" and document["state"] not in ("succeeded", "running"):
        notes += "\n  Nothing was lost."
    heading = f"{document['action']} {document['state'].replace('_', ' ')} ({operation.operation_id})."
    output.done(f"{heading} {operation.summary}{notes}", document)


def _end(operation: "Operation", output: options.Output) -> None:
    from hardbank.v1.ops_pb2 import OPERATION_STATE_SUCCEEDED

    _show(operation, output)
    if operation.state != OPERATION_STATE_SUCCEEDED:
        raise typer.Exit(terminal.EXIT_FAILED)
