"""A hardening campaign's figures, checks and caveats, as a pure function of its tally."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from hardbank.shared import names
from hardbank.shared.calls.spending import total
from hardbank.shared.domain.campaigns import holdout_results, is_calibrated
from hardbank.shared.domain.coverage import sentence
from hardbank.shared.domain.shortcuts import LEAST_QUESTIONS
from hardbank.shared.domain.verdicts import FILLS_THE_BANK
from hardbank.shared.gates.registry import GATES
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.findings_pb2 import AuditResult
from hardbank.v1.report_pb2 import Coverage, Funnel, Report
from hardbank.v1.verdict_pb2 import GRADE_RIGHT
from hardbank.v1.verdict_store_pb2 import GetTallyResponse, TallyCell


def build_report(
    campaign: Campaign,
    tally: GetTallyResponse,
    tested: Mapping[str, int],
    audit: AuditResult | None = None,
    through_round: int = 0,
) -> Report:
    """`tested` has how many questions each gate tested, and is empty while that is not counted."""
    cells = [cell for cell in tally.cells if not through_round or cell.round <= through_round]
    by_round: dict[int, list[TallyCell]] = defaultdict(list)
    by_type: dict[str, list[TallyCell]] = defaultdict(list)
    for cell in cells:
        by_round[cell.round].append(cell)
        if cell.round == 1:
            by_type[cell.task_type].append(cell)
    report = Report(
        campaign=campaign,
        overall=funnel(cells),
        rounds=[funnel(by_round[number]) for number in sorted(by_round)],
        task_types={task_type: funnel(group) for task_type, group in by_type.items()},
        calls=tally.calls,
        spend=total(tally.spend.values()),
        spend_by_role=tally.spend,
        audit=audit,
    )
    for gate in GATES:
        for description in gate.checks(report):
            report.coverage.add(name=gate.name, description=description, questions=tested.get(gate.name))
        report.caveats.extend(gate.caveats(report))
    report.coverage.extend(_other_checks(report))
    report.checks.extend(sentence(check) for check in report.coverage if check.questions)
    report.caveats.extend(_other_caveats(report))
    return report


def _other_checks(report: Report) -> Iterator[Coverage]:
    campaign, findings = report.campaign, report.campaign.findings
    if campaign.HasField("holdout_result"):
        results = holdout_results(campaign)
        measured = [model for model, held in results if held.after.count] or [model for model, _ in results]
        solvers = f"{len(measured):,} solvers" if len(measured) > 1 else measured[0].name
        answered = max(held.after.count for _, held in results)
        yield Coverage(name="holdout", description=f"Hardness, by {solvers}, which took no part.", questions=answered)
    if report.audit.asked:
        description = "A random sample of the kept questions, by people."
        yield Coverage(name="audit", description=description, questions=report.audit.error_rate.count)
    if campaign.HasField("findings"):
        scored = max((each.accuracy.count for each in findings.shortcuts_after.shortcuts), default=0)
        description = f"Shortcuts that need no understanding, in a final bank of at least {LEAST_QUESTIONS} questions."
        if scored >= LEAST_QUESTIONS:
            description = "Shortcuts that need no understanding, before and after."
        yield Coverage(name="shortcuts", description=description, questions=scored if scored >= LEAST_QUESTIONS else 0)
    if findings.HasField("pruning"):
        pruned = findings.pruning.rules and not findings.pruning.unmended_rule
        description = "Pruning, until no shortcut beats chance on fresh folds."
        yield Coverage(name="pruning", description=description, questions=findings.pruning.questions if pruned else 0)


def _other_caveats(report: Report) -> Iterator[str]:
    campaign, audit = report.campaign, report.audit
    if not any(each.name == "holdout" and each.questions for each in report.coverage):
        who = "panel" if is_calibrated(campaign) and campaign.panel else "solver"
        yield (
            f"The {who} that filtered this bank scores low on it by construction. Only a solver that took no part can "
            "show that the bank is hard, and none answered a kept question."
        )
    if campaign.harden.settings.keep_ungated and (copied := report.overall.verdicts["not_gated"]):
        yield f"{copied:,} questions of other task types were copied in unchecked."
    if unconfirmed := campaign.findings.repairs.unconfirmed + campaign.findings.new_questions.unconfirmed:
        yield (
            f"{unconfirmed:,} of the kept questions were written or repaired here, and neither a person nor a checker "
            "other than their writer confirmed their keys."
        )
    if not audit.asked:
        yield "No person has looked at a sample of the kept questions."
    if waiting := audit.asked - audit.error_rate.count:
        yield f"{waiting:,} of the audit sample's {audit.asked:,} questions still wait for a person."


def funnel(cells: Iterable[TallyCell]) -> Funnel:
    whole = Funnel(verdicts=dict.fromkeys(names.VERDICTS.values(), 0))
    for cell in cells:
        whole.questions += cell.count
        whole.verdicts[names.VERDICTS[cell.verdict]] += cell.count
        whole.kept += cell.count * cell.kept
        whole.answered += cell.count * bool(cell.grade)
        whole.right += cell.count * (cell.grade == GRADE_RIGHT)
    if whole.answered:
        whole.accuracy = whole.right / whole.answered
    return whole


def deficit(campaign: Campaign, tally: GetTallyResponse) -> int:
    """Ungated questions that are copied in do not count towards the target."""
    return campaign.target_size - sum(cell.count for cell in tally.cells if cell.verdict in FILLS_THE_BANK)
