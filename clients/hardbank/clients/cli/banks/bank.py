"""`hardbank bank`."""

from collections import Counter

import typer

from hardbank.clients.cli import bank_options, options, terminal
from hardbank.clients.cli.banks import bank_check, bank_versions

app = typer.Typer(help="Read, check, compare and export banks.", no_args_is_help=True)

_SHOWN = 3


@app.command()
def show(
    file: bank_options.File,
    field: bank_options.Fields = None,
    key_format: bank_options.KeyFormat = None,
    evidence: bank_options.Evidence = None,
    sheet: bank_options.Sheet = None,
    encoding: bank_options.Encoding = None,
    json: options.Json = False,
    config: options.ConfigFile = None,
) -> None:
    """Show how a file is read. With --json, print all of it in the native format."""
    from hardbank.clients.formats.banks.reader import read_bank
    from hardbank.shared.documents.native import to_native
    from hardbank.shared.domain.questions import grading_error
    from hardbank.shared.names import counted

    flags = bank_options.mapping(field, key_format, evidence, sheet)
    mapping, encoding = bank_options.configured(config, flags, encoding)
    questions = read_bank(file, mapping, terminal.err, terminal.warn, encoding=encoding)
    invalid = [(question, fault) for question in questions if (fault := grading_error(question))]
    for question, fault in invalid[:_SHOWN]:
        terminal.warn(f'{file}, row {question.row} ("{question.question_id}") is invalid: {fault}.')
    if len(invalid) > _SHOWN:
        terminal.warn(f"{len(invalid):,} questions are invalid. `hardbank bank check` lists them.")
    if json:
        terminal.out_json([to_native(question) for question in questions])
        return
    videos = {question.video_id for question in questions} - {""}
    terminal.out(f"{counted(len(questions), 'question')} about {counted(len(videos), 'video')}")
    types = Counter(question.task_type or "(no task type)" for question in questions)
    terminal.table([(count, name) for name, count in types.most_common()], numeric=[0], indent="  ")
    for question in questions[:_SHOWN]:
        terminal.out(f"\n{question.question_id}: {question.question}")
        terminal.print_options(question.options, question.answer)


@app.command("list")
def list_banks(
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
    config: options.ConfigFile = None,
) -> None:
    """List the stored banks and their versions, the newest first."""
    from hardbank.shared.documents.campaigns import bank_document

    with options.client(server, home, config) as client:
        banks = list(client.banks())
    if json:
        terminal.out_json([bank_document(bank) for bank in banks])
        return
    rows = [
        (bank.bank_id, bank.name, bank.version, bank.question_count, bank.campaign_id or "upload") for bank in banks
    ]
    terminal.table([("Bank", "Name", "Version", "Questions", "Made by"), *rows], numeric=(2, 3))


app.command()(bank_check.check)
app.command()(bank_versions.diff)
app.command()(bank_versions.export)
