"""Prints what is known of campaigns: summaries, estimates, explanations, analyses, comparisons and histories."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hardbank.clients.cli import terminal
from hardbank.clients.cli.calibrations import print_picks, print_ranking
from hardbank.clients.presentation import labels, pilots
from hardbank.clients.presentation import period_text as words
from hardbank.clients.presentation.period_text import (
    analysis_blocks,
    comparison_blocks,
    comparison_markdown,
    metrics_blocks,
)
from hardbank.clients.sdk import Client, Explanation
from hardbank.shared import names
from hardbank.shared.documents.campaigns import estimate_document, report_document
from hardbank.shared.documents.periods import comparison_document, measured_analysis_document
from hardbank.shared.domain.campaigns import calibrates, solver_name
from hardbank.shared.domain.coverage import sentence
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.gates.key import keys_go_unchecked, unchecked_keys
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_NONE, Analysis, Comparison
from hardbank.v1.campaign_pb2 import PAUSE_CAUSE_PILOT
from hardbank.v1.comparison_pb2 import Period
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse
from hardbank.v1.report_pb2 import Report


def print_report(report: Report, *, as_json: bool) -> None:
    if as_json:
        terminal.out_json(report_document(report))
        return
    campaign, overall = report.campaign, report.overall
    if campaign.pause_cause == PAUSE_CAUSE_PILOT:
        print_blocks([pilots.headline(campaign.pilot), words.Table(pilots.rows(campaign.pilot))])
        terminal.out("\n" + "\n".join(campaign.pilot.assumptions))
        return
    if campaign.HasField("evaluate"):
        print_evaluation(report)
        return
    terminal.out(f"Campaign {campaign.campaign_id} is {names.STATES[campaign.state]}. {campaign.state_reason}".strip())
    solver = solver_name(campaign) if calibrates(campaign) else f"solver {campaign.solver.name}"
    terminal.out(f'Bank "{campaign.input_bank.name}", {solver}')
    terminal.out()
    if campaign.HasField("calibrate"):
        if report.HasField("calibration"):
            print_ranking(report.calibration)
            terminal.out()
        counts = {"Questions": f"{overall.questions:,}, of which {overall.verdicts['invalid']:,} are invalid"}
        terminal.table(list((counts | labels.cost_lines(report)).items()))
        return
    target = f" (target {size:,})" if (size := labels.target_size(campaign)) else ""
    terminal.out(f"Kept {overall.kept:,} of {names.counted(overall.questions, 'question')}{target}")
    terminal.table(
        [(count, name, meaning) for name, count, meaning in labels.funnel_rows(report)], numeric=[0], indent="  "
    )
    terminal.out()
    rounds = [
        (number, funnel.questions, funnel.answered, funnel.right, labels.accuracy(funnel), funnel.kept)
        for number, funnel in enumerate(report.rounds, 1)
    ]
    terminal.table([("Round", "Questions", "Answered", "Right", "Accuracy", "Kept"), *rounds], numeric=range(6))
    terminal.out()
    for check in report.coverage:
        terminal.out(f"[{'x' if check.questions else ' '}] {sentence(check)}")
    terminal.out()
    terminal.table(
        list((labels.finding_lines(report) | labels.yield_lines(campaign) | labels.cost_lines(report)).items())
    )
    if overall.kept and keys_go_unchecked(campaign):
        terminal.out("\n" + "\n".join(unchecked_keys(campaign)))


def print_estimate(estimate: EstimateCampaignResponse, *, as_json: bool) -> None:
    for warning in estimate.warnings:
        terminal.warn(warning)
    if as_json:
        terminal.out_json(estimate_document(estimate))
        return
    if estimate.precision:
        print_blocks(words.precision_blocks(estimate))
        terminal.out()
    else:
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


def print_blocks(blocks: Iterable[words.Block]) -> None:
    after_heading = True
    for block in blocks:
        if not after_heading:
            terminal.out()
        after_heading = isinstance(block, words.Heading)
        if isinstance(block, words.Heading):
            terminal.out(block.text)
        elif isinstance(block, words.Bullets):
            terminal.out("\n".join([f"{block.title}:", *(f"  - {' '.join(item.split())}" for item in block.items)]))
        elif isinstance(block, words.Table):
            terminal.table(block.rows, numeric=range(1, len(block.rows[0])))
        else:
            terminal.out(block)


def print_evaluation(report: Report) -> None:
    campaign, comparison = report.campaign, report.comparison
    blocks: list[words.Block] = [
        f"Campaign {campaign.campaign_id} is {names.STATES[campaign.state]}. {campaign.state_reason}".strip()
        + f'\nTarget "{campaign.evaluate.target}", {names.LINES[campaign.evaluate.line]} line, '
        + f'bank "{comparison.bank or campaign.input_bank.name}", solver {campaign.solver.name}',
        *words.metrics_blocks(report.metrics),
    ]
    if report.analysis.generation.status != GENERATION_STATUS_NONE:
        blocks += words.analysis_blocks(report.analysis)
    if comparison.HasField("paired"):
        against = f"Against {comparison.baseline_campaign_id}, on {comparison.baseline_bank}"
        blocks += [words.Heading(against), words.headline(comparison)]
    if comparison.HasField("gate"):
        blocks += words.gate_blocks(comparison.gate)
    print_blocks(blocks)
    terminal.out()
    terminal.table(list(labels.cost_lines(report).items()))


def print_history(periods: Sequence[Period]) -> None:
    header: tuple[str, ...] = (
        "Campaign",
        "Started (UTC)",
        "Pass rate",
        "Availability",
        "p50 ms",
        "Points",
        "95% interval",
        "Trend",
    )
    header += ("Baseline", "Plan", "Solver", "Bank", "Gate")
    rows = [header, *map(_period_row, periods)]
    if any(period.metrics.HasField("estimate") for period in periods):
        estimates = ["Whole bank, estimated", *(words.estimate_cell(period.metrics.estimate) for period in periods)]
        rows = [(*row, cell) for row, cell in zip(rows, estimates, strict=True)]
    terminal.table(rows, numeric=range(2, 7))
    if any(period.pinned for period in periods):
        terminal.out("\n* is pinned as the baseline.")


def _period_row(period: Period) -> tuple[str, ...]:
    campaign, overall, comparison = period.campaign, period.metrics.overall, period.comparison
    accelerated = " (accelerated)" if names.LINES[campaign.evaluate.line] == "accelerated" else ""
    other_bank = f" on {comparison.baseline_bank}" if comparison.baseline_bank not in ("", comparison.bank) else ""
    causes = ", ".join(names.GATE_CAUSES[each.cause].replace("_", " ") for each in comparison.gate.failures)
    return (
        campaign.campaign_id + ("*" if period.pinned else "") + accelerated,
        f"{campaign.create_time.ToDatetime():%Y-%m-%d %H:%M}",
        words.rate(overall, "pass_rate"),
        words.rate(overall, "availability"),
        words.latency(overall, "p50"),
        words.points(comparison.paired.overall),
        words.interval(comparison.paired.overall),
        names.TRENDS.get(comparison.measured_trend, ""),
        comparison.baseline_campaign_id + other_bank + (" (later)" if comparison.baseline_is_later else ""),
        campaign.evaluation.plan_fingerprint[:8],
        campaign.solver.name,
        comparison.bank,
        words.gate_outcome(comparison.gate) + (f": {causes}" if causes else "") if comparison.HasField("gate") else "",
    )


def print_comparison(comparison: Comparison, markdown: Path | None, *, as_json: bool) -> None:
    if markdown == Path("-"):
        terminal.out(comparison_markdown(comparison).rstrip())
        return
    if markdown is not None:
        try:
            markdown.parent.mkdir(parents=True, exist_ok=True)
            markdown.write_text(comparison_markdown(comparison), encoding="utf-8")
        except OSError as error:
            raise InvalidInputError(f"cannot write {markdown}: {error.strerror}") from error
    if as_json:
        terminal.out_json(comparison_document(comparison))
    else:
        print_blocks(comparison_blocks(comparison))


def print_analysis(client: Client, analysis: Analysis, *, as_json: bool) -> None:
    metrics = client.comparisons.metrics(analysis.campaign_id)
    if as_json:
        terminal.out_json(measured_analysis_document(analysis, metrics))
    else:
        print_blocks([*metrics_blocks(metrics), *analysis_blocks(analysis)])


def print_explanation(explanation: Explanation) -> None:
    question, verdict = explanation.entry.question, explanation.entry.verdict
    terminal.print_passage(question.passage)
    terminal.out(f"{question.question_id}: {question.question}")
    terminal.print_options(question.options, question.answer)
    if verdict.HasField("mirror"):
        terminal.out(f"\nIts mirror: {verdict.mirror.question}")
        terminal.print_options(verdict.mirror.options, verdict.mirror.answer)
    if (repair := explanation.entry.repair).number:
        terminal.out(f"\nIt is repair {repair.number} of {question.repaired_from}: {repair.before.question}")
        terminal.print_options(repair.before.options, repair.before.answer)
        terminal.out(f"That was dropped. {repair.reason}")
    for old in {each.edits: each for each in explanation.earlier if each.edits < explanation.entry.edits}.values():
        terminal.out(f"\nVersion {old.edits + 1}, before a reviewer modified it: {old.question.question}")
        terminal.print_options(old.question.options, old.question.answer)
    if explanation.calibration and explanation.calibration["picks"]:
        print_picks(explanation.calibration)
    terminal.out(
        "\nWhat happened:" if explanation.evaluated else f"\nWhat happened in round {explanation.entry.round}:"
    )
    terminal.table(
        [(f"{step}.", each.service, each.summary) for step, each in enumerate(explanation.decisions, 1)],
        numeric=[0],
        indent="  ",
    )
    if not explanation.decisions:
        terminal.out("  Its audit trail has been pruned.")
    fate = "It is in the final bank." if verdict.kept else "It is not in the final bank."
    terminal.out("" if explanation.evaluated else f"\nVerdict: {names.VERDICTS[verdict.kind]}. {verdict.reason} {fate}")
    terminal.out(f"Trace: {explanation.trace_id}")
