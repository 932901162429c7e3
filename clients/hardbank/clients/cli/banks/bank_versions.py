"""`hardbank bank diff` and `hardbank bank export`, which take files and stored banks alike."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal
from hardbank.shared.errors import InvalidInputError

if TYPE_CHECKING:
    from hardbank.clients.banks.versions import Version
    from hardbank.shared.config.bank_mapping import BankMapping

_BANK = "A file, a bank id, NAME@VERSION, a campaign id or 'latest'."
_LIKE_A_PATH = re.compile(r".*[/\\].*|.*\.(?:jsonl?|[ct]sv|xlsx|parquet|zip|gz)", re.IGNORECASE)
_SHOWN = 20


def diff(
    old: Annotated[str, typer.Argument(metavar="A", help=_BANK)],
    new: Annotated[str, typer.Argument(metavar="B", help="The later version, named in the same way.")],
    everything: Annotated[bool, typer.Option("--all", help=f"List every change, not {_SHOWN} of each kind.")] = False,
    field: bank_options.Fields = None,
    key_format: bank_options.KeyFormat = None,
    evidence: bank_options.Evidence = None,
    sheet: bank_options.Sheet = None,
    encoding: bank_options.Encoding = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Show what changed between two versions of a bank, and why."""
    from hardbank.clients.banks import diffs

    flags = bank_options.mapping(field, key_format, evidence, sheet)
    mapping, encoding = bank_options.configured(config, flags, encoding)
    one, other = _open([old, new], mapping, encoding, server, home, config)
    changes = diffs.diff(one.questions, other.questions, one.verdicts | other.verdicts)
    if json:
        terminal.out_json({"old": one.label, "new": other.label, **changes})
        return
    counts = [f"{len(changes[kind]):,} {kind}" for kind in ("removed", "added", "edited")]
    terminal.out(f"{one.label} -> {other.label}: {', '.join(counts)}, {changes['unchanged']:,} unchanged")
    for kind in ("removed", "added", "edited"):
        if changes[kind]:
            _print_changes(kind, changes[kind], None if everything else _SHOWN)


def export(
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
    field: bank_options.Fields = None,
    key_format: bank_options.KeyFormat = None,
    evidence: bank_options.Evidence = None,
    sheet: bank_options.Sheet = None,
    encoding: bank_options.Encoding = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """Write a bank in another format, in the layout that it came in, or as a dataset folder with a card."""
    from hardbank.clients.formats.banks.reader import read_bank_with_layout
    from hardbank.clients.formats.export import Export, choose_format
    from hardbank.shared.names import counted

    if like and format not in (None, "original"):
        raise InvalidInputError(f"--like sets the format, so it cannot go with --format {format}", reason="BAD_FLAG")
    format = choose_format("original" if like else format, out)
    flags = bank_options.mapping(field, key_format, evidence, sheet)
    mapping, encoding = bank_options.configured(config, flags, encoding)
    [version] = _open([bank], mapping, encoding, server, home, config)
    job = Export(version.questions, version.provenance, terminal.warn, version.layout_json, version.relatives, verbatim)
    if like:
        job.relatives, job.layout_json = read_bank_with_layout(like, mapping, terminal.err, encoding=encoding)
    files = job.write(out, format, replace=force)
    if json:
        terminal.out_json({"format": format, "questions": len(job.questions), "files": list(map(str, files))})
    else:
        terminal.out(f"Wrote {counted(len(job.questions), 'question')} of {version.label} to {out} ({format}).")


def _open(
    references: Sequence[str],
    mapping: "BankMapping",
    encoding: str | None,
    server: str | None,
    home: Path | None,
    config: Path | None,
) -> list["Version"]:
    """Files alone start no service."""
    from hardbank.clients.banks import versions

    opened = []
    with ExitStack() as stack:
        client = None
        for reference in references:
            if os.path.exists(reference) or _LIKE_A_PATH.fullmatch(reference):  # noqa: PTH110 (Path.exists can raise)
                opened.append(versions.from_file(Path(reference), mapping, terminal.err, encoding))
            else:
                client = client or stack.enter_context(options.client(server, home, config, encoding))
                opened.append(versions.from_store(client, reference))
    return opened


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
