"""The closing summary of a campaign."""

from hardbank.clients.cli import terminal
from hardbank.clients.outputs import wording
from hardbank.clients.outputs.documents import report_document
from hardbank.shared import names
from hardbank.v1.report_pb2 import Report


def print_report(report: Report, *, as_json: bool) -> None:
    if as_json:
        terminal.out_json(report_document(report))
        return
    campaign, overall = report.campaign, report.overall
    terminal.out(f"Campaign {campaign.campaign_id} is {names.STATES[campaign.state]}. {campaign.state_reason}".strip())
    terminal.out(f'Bank "{campaign.input_bank.name}", solver {campaign.solver.name}')
    terminal.out()
    terminal.out(
        f"Kept {overall.kept:,} of {names.counted(overall.questions, 'question')} (target {campaign.target_size:,})"
    )
    terminal.table(
        [(count, name, meaning) for name, count, meaning in wording.funnel_rows(overall)], numeric=[0], indent="  "
    )
    terminal.out()
    rounds = [
        (number, funnel.questions, funnel.answered, funnel.right, wording.accuracy(funnel), funnel.kept)
        for number, funnel in enumerate(report.rounds, 1)
    ]
    terminal.table([("Round", "Questions", "Answered", "Right", "Accuracy", "Kept"), *rounds], numeric=range(6))
    terminal.out()
    terminal.table(list(wording.cost_lines(report).items()))
