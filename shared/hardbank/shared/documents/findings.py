"""The JSON of what was measured about a bank: the held-out solver, the audit, the shortcuts and the mix."""

from typing import Any

from hardbank.shared.domain.campaigns import holdout_results
from hardbank.shared.plain import plain
from hardbank.v1.findings_pb2 import BankFindings, MixShift, Pruning, Rate, ShortcutAudit, WriterYield
from hardbank.v1.report_pb2 import Report


def findings_document(report: Report) -> dict[str, Any]:
    """The report's findings. What was not measured is null."""
    campaign, findings = report.campaign, report.campaign.findings
    holdouts = [
        {
            "solver": model.name,
            "before": _rate(held.before, "accuracy") | {"unanswered": held.unanswered_before},
            "after": _rate(held.after, "accuracy") | {"unanswered": held.unanswered_after},
        }
        for model, held in holdout_results(campaign)
    ]
    shortcuts = {
        "before": shortcuts_document(findings.shortcuts_before),
        "after": shortcuts_document(findings.shortcuts_after),
    }
    mix = {"task_types": _mix(findings.task_types), "videos": _mix(findings.videos)}
    audit = {"asked": report.audit.asked, **_rate(report.audit.error_rate, "error_rate")}
    return {
        "holdout": holdouts[0] if holdouts else None,
        "holdouts": holdouts,
        "audit": audit if report.audit.asked else None,
        "shortcuts": shortcuts if campaign.HasField("findings") else None,
        "pruning": _pruning(findings.pruning) if findings.HasField("pruning") else None,
        "suspects": plain(findings.suspects) if findings.HasField("suspects") else None,
        "mix": mix if campaign.HasField("findings") else None,
    }


def shortcuts_document(audit: ShortcutAudit) -> dict[str, Any]:
    rules = {
        each.name: _rate(each.accuracy, "accuracy") | {"beats_chance": each.beats_chance} for each in audit.shortcuts
    }
    return {"chance": audit.chance if rules else None, "rules": rules}


def yield_document(findings: BankFindings) -> dict[str, Any]:
    return {"repairs": _yield(findings.repairs), "new_questions": _yield(findings.new_questions)}


def _yield(found: WriterYield) -> dict[str, Any] | None:
    used = {"calls": found.calls, "tokens": found.tokens, "cost": found.cost if found.HasField("cost") else None}
    each = {name: None if amount is None else amount / (found.survived or 1) for name, amount in used.items()}
    return plain(found) | used | {"each_kept": each if found.survived else None} if found.written else None


def _rate(rate: Rate, name: str) -> dict[str, Any]:
    figures = {name: rate.value, "ci_low": rate.low, "ci_high": rate.high}
    return {"n": rate.count, **(figures if rate.count else dict.fromkeys(figures))}


def _pruning(pruning: Pruning) -> dict[str, Any]:
    rules = {
        each.name: {"lead_before": each.lead_before, "lead_after": each.lead_after, "dropped": each.dropped}
        for each in pruning.rules
    }
    return plain(pruning) | {"rules": rules, "unmended_rule": pruning.unmended_rule or None}


def _mix(shift: MixShift) -> dict[str, Any]:
    return plain(shift) | {"distance": shift.distance if shift.shares else None}
