"""`hardbank bank check`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal

if TYPE_CHECKING:
    from hardbank.shared.domain.bank_checks import Problem
    from hardbank.v1.findings_pb2 import ShortcutAudit

_WARNINGS_OF_A_KIND = 20


def check(
    layout: bank_options.LayoutWithEvidence,
    file: bank_options.File,
    materials: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Look for each video in this folder or zip.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every warning, however many are alike.")] = False,
    json: options.Json = False,
    config: options.ConfigFile = None,
) -> None:
    """List a bank's problems by row and its shortcuts, with no model call. Exits with 2 unless all are warnings."""
    from hardbank.clients.banks.checks import check_bank
    from hardbank.clients.formats.banks.reader import validate_bank
    from hardbank.shared.domain.shortcuts import shortcut_warnings

    mapping, encoding = layout.over_config(config)
    reading = validate_bank(file, mapping, encoding)
    for line in reading.explanation():
        terminal.err(line)
    found = check_bank(reading, materials, encoding)
    for warning in shortcut_warnings(found.shortcuts, "this bank"):
        terminal.warn(warning)
    document = found.document()
    if json:
        terminal.out_json(document)
    else:
        _print_problems(found.problems, everything)
        _print_shortcuts(found.shortcuts)
        _print_totals(document)
        if materials is None and any(question.video_id for question in reading.questions):
            terminal.err("To look for missing videos too, add --materials PATH.")
    raise typer.Exit(0 if document["ok"] else terminal.EXIT_BAD_INPUT)


def _print_problems(problems: list["Problem"], everything: bool) -> None:
    seen: Counter[str] = Counter()
    for problem in problems:
        seen[problem.kind] += problem.severity == "warning"
        if everything or problem.severity != "warning" or seen[problem.kind] <= _WARNINGS_OF_A_KIND:
            terminal.out(f"{problem.severity:<8} {' '.join(str(problem).split())}")
    for kind, count in seen.items():
        if count > _WARNINGS_OF_A_KIND and not everything:
            terminal.out(f"{'warning':<8} {count - _WARNINGS_OF_A_KIND:,} more of the kind {kind}; --all lists them")


def _print_shortcuts(audit: "ShortcutAudit") -> None:
    from hardbank.shared.domain.shortcuts import DESCRIPTIONS

    if audit.shortcuts:
        terminal.out(f"What simple rules score, where chance is {audit.chance:.1%}:")
        rows = [(f"{each.accuracy.value:.1%}", DESCRIPTIONS[each.name]) for each in audit.shortcuts]
        terminal.table(rows, numeric=[0], indent="  ")


def _print_totals(document: dict[str, Any]) -> None:
    from hardbank.shared.names import counted

    errors, warnings = counted(document["errors"], "error"), counted(document["warnings"], "warning")
    found = f"{errors}, {document['invalid']:,} invalid, {warnings}"
    terminal.out(
        f"{counted(document['questions'], 'question')} read: {found if document['problems'] else 'no problems'}"
    )
