"""`hardbank bank`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hardbank.clients.cli import bank_options, options, terminal

if TYPE_CHECKING:
    from hardbank.clients.formats.banks.reader import Reading
    from hardbank.shared.config.settings import HardbankSection
    from hardbank.shared.domain.bank_checks import Problem
    from hardbank.v1.findings_pb2 import ShortcutAudit

app = options.App("Read, check, compare, correct and export banks.")

_SHOWN = 3
_WARNINGS_OF_A_KIND = 20
_BANK = "A file, NAME@N, NAME@latest, a bank id, a campaign id or 'latest'."
_CHANGES_SHOWN = 20
_ImageFolder = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Look for the bank's images in this folder or zip.")
]


@app.command()
def show(
    layout: bank_options.LayoutWithEvidence,
    file: bank_options.File,
    common: options.Common,
    materials: _ImageFolder = None,
) -> None:
    """Show a bank as it is read. With --json, print all of it in the native format."""
    from hardbank.clients.formats.export.images import with_data_uris
    from hardbank.shared.documents.native import to_native
    from hardbank.shared.domain.questions import grading_error
    from hardbank.shared.names import counted

    reading = _read(file, layout.config(common.config), common, materials, {})
    questions, _ = reading.accept(terminal.err, terminal.warn)
    invalid = [(question, fault) for question in questions if (fault := grading_error(question))]
    for question, fault in invalid[:_SHOWN]:
        terminal.warn(f'{file}, row {question.row} ("{question.question_id}") is invalid: {fault}.')
    if len(invalid) > _SHOWN:
        terminal.warn(f"{len(invalid):,} questions are invalid. `hardbank bank check` lists them.")
    if common.json:
        records = [to_native(question) for question in questions]
        # Nothing lies beside what is printed, so it holds the images that the file held.
        terminal.out_json(
            with_data_uris(records, reading.images) if any(each.images for each in questions) else records
        )
        return
    videos = {question.video_id for question in questions} - {""}
    images = {image.sha256 for question in questions for image in question.images} - {""}
    about = [counted(len(each), noun) for noun, each in (("video", videos), ("image", images)) if each]
    terminal.out(f"{counted(len(questions), 'question')} about {' and '.join(about) or '0 videos'}")
    types = Counter(question.task_type or "(no task type)" for question in questions)
    terminal.table([(count, name) for name, count in types.most_common()], numeric=[0], indent="  ")
    for question in questions[:_SHOWN]:
        terminal.out(f"\n{question.question_id}: {question.question}")
        if question.passage:
            terminal.out(f"  Passage: {' '.join(question.passage[:200].split())}{'…' * (len(question.passage) > 200)}")
        terminal.print_options(question.options, question.answer)


@app.command("list")
def list_banks(
    common: options.Common,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list the trials and partial banks that have no version number.")
    ] = False,
) -> None:
    """List the stored banks and their versions, the newest first."""
    from hardbank.shared.documents.campaigns import bank_document

    with common.client() as client:
        banks = [bank_document(bank) for bank in client.banks(unnumbered=everything)]
    columns: options.Columns = {
        "Bank": "bank_id",
        "Name": "name",
        "Version": lambda bank: bank["version"] or "-",
        "Questions": "questions",
        "Made by": lambda bank: "correction" if bank["corrected_bank_id"] else bank["campaign_id"] or "upload",
        "Note": lambda bank: bank["standing"] if bank["standing"] in ("partial", "trial") else "",
    }
    common.listing(banks, columns, numeric=(2, 3))


@app.command()
def check(
    layout: bank_options.LayoutWithEvidence,
    file: bank_options.File,
    common: options.Common,
    matching: options.Matching,
    materials: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Look for each video and image in this folder or zip.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every warning, however many are alike.")] = False,
) -> None:
    """List a bank's problems by row and its shortcuts, with no model call. Exits with 2 unless all are warnings."""
    from hardbank.clients.banks.checks import check_bank
    from hardbank.clients.formats.materials.settings import MaterialSettings
    from hardbank.shared.domain.shortcuts import shortcut_warnings

    config = layout.config(common.config)
    reading = _read(file, config, common, materials, vars(matching))
    for line in reading.explanation():
        terminal.err(line)
    found = check_bank(reading, materials, config.encoding, MaterialSettings.of(vars(matching), config))
    for warning in shortcut_warnings(found.shortcuts, "this bank"):
        terminal.warn(warning)
    document = found.document()
    if common.json:
        terminal.out_json(document)
    else:
        _print_problems(found.problems, everything)
        _print_shortcuts(found.shortcuts)
        _print_totals(document)
        if materials is None and any(question.video_id for question in reading.questions):
            terminal.err("To look for missing videos too, add --materials PATH.")
    raise typer.Exit(0 if document["ok"] else terminal.EXIT_BAD_INPUT)


def _read(
    bank: str, config: "HardbankSection", common: options.Common, materials: Path | None, matching: dict[str, Any]
) -> "Reading":
    """A file starts no service."""
    from hardbank.clients.banks import versions
    from hardbank.clients.formats.banks.reader import validate_bank
    from hardbank.clients.formats.materials.columns import read_against
    from hardbank.clients.formats.materials.settings import MaterialSettings

    if path := versions.file_of(bank):
        read = partial(validate_bank, path, encoding=config.encoding, materials=materials)
        settings, again = MaterialSettings.of(matching, config), path.is_file() or path.is_dir()
        return read_against(materials, settings, read, config.bank_format, can_read_again=again)[0]
    with common.client() as client:
        return versions.stored_reading(client, bank)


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


@app.command()
def diff(
    common: options.Common,
    layout: bank_options.LayoutWithEvidence,
    old: Annotated[str, typer.Argument(metavar="A", help=_BANK)],
    new: Annotated[str, typer.Argument(metavar="B", help="The later version, named in the same way.")],
    everything: Annotated[
        bool, typer.Option("--all", help=f"List every change, not {_CHANGES_SHOWN} of each kind.")
    ] = False,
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
            _print_changes(kind, changes[kind], None if everything else _CHANGES_SHOWN)


@app.command()
def correct(
    common: options.Common,
    bank: Annotated[str, typer.Argument(metavar="BANK", help="NAME@N, NAME@latest, a bank id or a campaign id.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would change.")] = False,
) -> None:
    """Publish a bank's next version, with the questions that reviewers have edited or rejected put right."""
    from hardbank.shared.names import counted

    with common.client() as client:
        done = client.correct(bank, dry_run=dry_run)
    before, count = "{name}@{version}".format(**done["before"]), counted(len(done["corrections"]), "correction")
    if done["bank"]:
        outcome = "Published {name}@{version}".format(**done["bank"]) + f": {before} with {count}."
    else:
        outcome = f"{before} would get {count}." if done["corrections"] else f"No review changes {before}."
    lines = [f"  {each['question_id']}: {_short(each['reason'], 400)}" for each in done["corrections"]]
    common.done("\n".join([outcome, *lines]), done)


@app.command()
def export(
    common: options.Common,
    layout: bank_options.LayoutWithEvidence,
    matching: options.Matching,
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
    materials: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder or zip of the bank's images. A dataset gets its videos too."),
    ] = None,
    with_videos: Annotated[
        bool, typer.Option("--with-videos", help="Copy into a dataset the videos that a stored bank's campaign had.")
    ] = False,
    ask_anyway: Annotated[
        bool, typer.Option("--ask-anyway", help="Copy a video also where the timed text that it needs is missing.")
    ] = False,
) -> None:
    """Write a bank in another format, in the layout that it came in, or as a dataset folder with a card."""
    from hardbank.shared.names import counted

    mapping = layout.mapping()
    with common.client(layout.encoding) as client:
        done = client.export(
            bank,
            out,
            format=format,
            like=like,
            verbatim=verbatim,
            force=force,
            materials=materials,
            with_videos=with_videos,
            ask_anyway=ask_anyway,
            bank_format=mapping,
            **vars(matching),
        )
    text = f"Wrote {counted(done['questions'], 'question')} of {done['bank']} to {out} ({done['format']})."
    common.done(text, done)


def _print_changes(kind: str, changes: list[dict[str, Any]], most: int | None) -> None:
    verdicts = Counter(change["verdict"] for change in changes if change["verdict"] and kind != "edited")
    summary = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
    terminal.out(f"\n{kind.capitalize()}{f' ({summary})' if summary else ''}")
    for change in changes[:most]:
        terminal.out(f"  {change['question_id']}: {_short(change['question'])}")
        if parent := change.get("repaired_from"):
            why = _short(change["dropped_because"] or "", 400)
            terminal.out(f"    a repair of {parent}, by {change['written_by']}. {why}".rstrip())
        for name, values in change.get("changes", {}).items():
            terminal.out(f"    {name}: {_short(values['old'], 400)} -> {_short(values['new'], 400)}")
        if change["written_by"] and kind == "added":
            terminal.out(f"    written by {change['written_by']}")
        if change["verdict"]:
            terminal.out(f"    {change['verdict']}: {_short(change['reason'], 400)}")
        elif change["reason"]:
            terminal.out(f"    {change['reason']}")
    if most is not None and len(changes) > most:
        terminal.out(f"  and {len(changes) - most:,} more; --all lists them")


def _short(value: object, most: int = 100) -> str:
    text = "(none)" if value is None else " ".join(str(value).split())
    return text if len(text) <= most else text[: most - 1] + "…"
