"""What hardening did to a bank: its shortcuts and its mix, before and after, and what each gate tested."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hardbank.shared.domain.questions import grading_error
from hardbank.shared.domain.shortcuts import DESCRIPTIONS, audit_shortcuts, shortcut_warnings
from hardbank.shared.domain.verdicts import KEPT
from hardbank.shared.gates.registry import GATES
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.findings_pb2 import BankFindings, MixShift
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, VERDICT_KIND_NOT_GATED, Entry

_GROUPS_LISTED = 20
_NOTABLE_SHIFT = 0.2
_LEAST_QUESTIONS = 50


def before_and_after(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The input's questions that were gated and can be graded, and the questions that are kept."""
    gated = [entry for entry in entries if entry.verdict.kind != VERDICT_KIND_NOT_GATED]
    before = [entry for entry in gated if entry.origin == ORIGIN_INPUT and not grading_error(entry.question)]
    return before, [entry for entry in entries if entry.verdict.kind in KEPT]


def bank_findings(before: Sequence[Question], after: Sequence[Question]) -> BankFindings:
    return BankFindings(
        shortcuts_before=audit_shortcuts(before),
        shortcuts_after=audit_shortcuts(after),
        task_types=_shift((each.task_type for each in before), (each.task_type for each in after)),
        videos=_shift((each.video_id for each in before), (each.video_id for each in after)),
    )


def tested(campaign: Campaign, entries: Sequence[Entry]) -> dict[str, int]:
    """How many of the entries each gate tested, by the gate's name."""
    return {gate.name: sum(gate.tested(campaign, entry) for entry in entries) for gate in GATES}


def warnings(findings: BankFindings) -> list[str]:
    found = shortcut_warnings(findings.shortcuts_after, "the final bank")
    if rule := findings.pruning.unmended_rule:
        found.append(
            f"Nothing was pruned, because {DESCRIPTIONS[rule]} gives the key away in nearly the whole bank. "
            "Only changing the options can mend that."
        )
    sizeable = any(each.accuracy.count >= _LEAST_QUESTIONS for each in findings.shortcuts_after.shortcuts)
    if sizeable and findings.task_types.distance > _NOTABLE_SHIFT:
        most = findings.task_types.shares[0]
        found.append(
            f'The mix of task types has shifted: "{most.name}" went from {most.before:.0%} to {most.after:.0%}.'
        )
    return found


def _shift(before: Iterable[str], after: Iterable[str]) -> MixShift:
    was, now = Counter(before), Counter(after)
    shift = MixShift(groups=len(was), groups_lost=len(was.keys() - now.keys()))
    if was and now:
        sizes = was.total(), now.total()
        shares = {name: (was[name] / sizes[0], now[name] / sizes[1]) for name in was | now}
        shift.distance = sum(abs(one - other) for one, other in shares.values()) / 2
        for name in sorted(shares, key=lambda name: (-abs(shares[name][0] - shares[name][1]), name))[:_GROUPS_LISTED]:
            shift.shares.add(name=name, before=shares[name][0], after=shares[name][1])
    return shift
