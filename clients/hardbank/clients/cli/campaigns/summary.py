"""The closing summary of a campaign, and the estimate of one."""

from hardbank.clients.cli import terminal
from hardbank.clients.presentation import labels
from hardbank.shared import names
from hardbank.shared.documents.campaigns import estimate_document, report_document
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse
from hardbank.v1.report_pb2 import Report


def print_report(report: Report, *, as_json: bool) -> None:
    if as_json:
        terminal.out_json(report_document(report))
        return
    campaign, overall = report.campaign, report.overall
    if campaign.HasField("evaluate"):
        from hardbank.clients.cli.periods.period_summary import print_evaluation

        print_evaluation(report)
        return
    terminal.out(f"Campaign {campaign.campaign_id} is {names.STATES[campaign.state]}. {campaign.state_reason}".strip())
    terminal.out(f'Bank "{campaign.input_bank.name}", solver {campaign.solver.name}')
    terminal.out()
    terminal.out(
        f"Kept {overall.kept:,} of {names.counted(overall.questions, 'question')} (target {campaign.target_size:,})"
    )
    terminal.table(
        [(count, name, meaning) for name, count, meaning in labels.funnel_rows(overall)], numeric=[0], indent="  "
    )
    terminal.out()
    rounds = [
        (number, funnel.questions, funnel.answered, funnel.right, labels.accuracy(funnel), funnel.kept)
        for number, funnel in enumerate(report.rounds, 1)
    ]
    terminal.table([("Round", "Questions", "Answered", "Right", "Accuracy", "Kept"), *rounds], numeric=range(6))
    terminal.out()
    terminal.table(list((labels.finding_lines(report) | labels.cost_lines(report)).items()))


def print_estimate(estimate: EstimateCampaignResponse, *, as_json: bool) -> None:
    for warning in estimate.warnings:
        terminal.warn(warning)
    if as_json:
        terminal.out_json(estimate_document(estimate))
        return
    terminal.out(
        f"Round 1 would ask {names.counted(estimate.questions, 'question')}, "
        f"of which about {estimate.reusable:,} are answered already. No model was called.\n"
    )
    rows = [
        (
            name,
            each.likely.calls,
            each.likely.input_tokens,
            each.likely.output_tokens,
            labels.money(each.likely.cost) if estimate.priced else "no prices",
            each.most_calls,
        )
        for name, each in [*((part.name, part.forecast) for part in estimate.parts), ("in all", estimate.total)]
    ]
    terminal.table([("", "Calls", "Tokens in", "Tokens out", "Cost", "Most calls"), *rows], numeric=range(1, 6))
    terminal.out("\n" + "\n".join(estimate.assumptions))
