"""`hardbank bank`."""

from collections import Counter

from hardbank.clients.cli import bank_options, options, terminal
from hardbank.clients.cli.banks import bank_check, bank_versions

app = options.App("Read, check, compare and export banks.")

_SHOWN = 3


@app.command()
def show(
    layout: bank_options.LayoutWithEvidence,
    file: bank_options.File,
    json: options.Json = False,
    config: options.ConfigFile = None,
) -> None:
    """Show how a file is read. With --json, print all of it in the native format."""
    from hardbank.clients.formats.banks.reader import read_bank
    from hardbank.shared.documents.native import to_native
    from hardbank.shared.domain.questions import grading_error
    from hardbank.shared.names import counted

    mapping, encoding = layout.over_config(config)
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
def list_banks(common: options.Common) -> None:
    """List the stored banks and their versions, the newest first."""
    from hardbank.shared.documents.campaigns import bank_document

    with common.client() as client:
        banks = list(client.banks())
    if common.json:
        terminal.out_json([bank_document(bank) for bank in banks])
        return
    rows = [
        (bank.bank_id, bank.name, bank.version, bank.question_count, bank.campaign_id or "upload") for bank in banks
    ]
    terminal.table([("Bank", "Name", "Version", "Questions", "Made by"), *rows], numeric=(2, 3))


app.command()(bank_check.check)
app.command()(bank_versions.diff)
app.command()(bank_versions.export)
