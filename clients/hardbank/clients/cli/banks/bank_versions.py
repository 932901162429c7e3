"""`hardbank bank diff` and `hardbank bank export`, which take files and stored banks alike."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal

_BANK = "A file, a bank id, NAME@VERSION, a campaign id or 'latest'."
_SHOWN = 20


def diff(
    common: options.Common,
    layout: bank_options.LayoutWithEvidence,
    old: Annotated[str, typer.Argument(metavar="A", help=_BANK)],
    new: Annotated[str, typer.Argument(metavar="B", help="The later version, named in the same way.")],
    everything: Annotated[bool, typer.Option("--all", help=f"List every change, not {_SHOWN} of each kind.")] = False,
) -> None:
    """Show what changed between two versions of a bank, and why."""
    mapping = layout.mapping()
    with common.client(layout.encoding) as client:
        changes = client.diff(old, new, bank_format=mapping)
    if common.json:
        terminal.out_json(changes)
        return
    counts = [f"{len(changes[kind]):,} {kind}" for kind in ("removed", "added", "edited")]
    terminal.out(f"{changes['old']} -> {changes['new']}: {', '.join(counts)}, {changes['unchanged']:,} unchanged")
    for kind in ("removed", "added", "edited"):
        if changes[kind]:
            _print_changes(kind, changes[kind], None if everything else _SHOWN)


def export(
    common: options.Common,
    layout: bank_options.LayoutWithEvidence,
    bank: Annotated[str, typer.Argument(metavar="BANK", help=_BANK)],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="PATH", help="The file or folder to write.")],
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="json, jsonl, csv, tsv, xlsx, parquet, dataset or original. Default: by the ending of --out, "
            "and dataset when it has none.",
        ),
    ] = None,
    like: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it in the layout of this bank.")] = None,
    verbatim: Annotated[bool, typer.Option("--verbatim", help="In CSV, do not guard cells against formulas.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write a bank in another format, in the layout that it came in, or as a dataset folder with a card."""
    from hardbank.shared.names import counted

    mapping = layout.mapping()
    with common.client(layout.encoding) as client:
        done = client.export(bank, out, format=format, like=like, verbatim=verbatim, force=force, bank_format=mapping)
    text = f"Wrote {counted(done['questions'], 'question')} of {done['bank']} to {out} ({done['format']})."
    common.done(text, done)


def _print_changes(kind: str, changes: list[dict[str, Any]], most: int | None) -> None:
    verdicts = Counter(change["verdict"] for change in changes if change["verdict"] and kind != "edited")
    summary = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
    terminal.out(f"\n{kind.capitalize()}{f' ({summary})' if summary else ''}")
    for change in changes[:most]:
        terminal.out(f"  {change['question_id']}: {_short(change['question'])}")
        for name, values in change.get("changes", {}).items():
            terminal.out(f"    {name}: {_short(values['old'], 400)} -> {_short(values['new'], 400)}")
        if change["written_by"] and kind == "added":
            terminal.out(f"    written by {change['written_by']}")
        if change["verdict"]:
            terminal.out(f"    {change['verdict']}: {_short(change['reason'], 400)}")
    if most is not None and len(changes) > most:
        terminal.out(f"  and {len(changes) - most:,} more; --all lists them")


def _short(value: object, most: int = 100) -> str:
    text = "(none)" if value is None else " ".join(str(value).split())
    return text if len(text) <= most else text[: most - 1] + "…"
