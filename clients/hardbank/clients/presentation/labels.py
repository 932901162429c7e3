"""How the terminal and the HTML report put a campaign's figures into words."""

from statistics import fmean
from typing import NamedTuple

from hardbank.shared.domain import coverage
from hardbank.shared.domain.campaigns import aims_at_a_size, holdout_results, is_calibrated, models_of
from hardbank.shared.domain.reviews import outcomes
from hardbank.shared.domain.shortcuts import DESCRIPTIONS
from hardbank.shared.gates.registry import VERDICT_LABELS
from hardbank.shared.names import counted
from hardbank.v1.batch_pb2 import BatchWait
from hardbank.v1.campaign_pb2 import Campaign, Progress, Refill
from hardbank.v1.findings_pb2 import Pruning, Rate, WriterYield
from hardbank.v1.model_pb2 import Spend
from hardbank.v1.report_pb2 import Funnel, Report

_HOLDOUTS_SHOWN = 10
# What the verdicts mean under the calibrated preset.
_BY_THE_PANEL = {
    "filtered_too_easy": "too much of the panel got it right",
    "unanswered": "too few of the panel answered it",
    "pending_review": "suspect, so a person must decide",
    "flip_skipped": "kept: hard for the panel, and no mirror could be tried",
    "passed": "kept: hard for the panel, and not by habit as far as tested",
}
SHORTCUTS = DESCRIPTIONS
extent = coverage.extent


class HoldoutMean(NamedTuple):
    models: int
    before: float
    after: float


def funnel_rows(report: Report) -> list[tuple[str, int, str]]:
    counts = report.overall.verdicts
    return [(name, counts[name], verdict_meaning(report.campaign, name)) for name in VERDICT_LABELS if counts[name]]


def verdict_meaning(campaign: Campaign, name: str) -> str:
    return (_BY_THE_PANEL if is_calibrated(campaign) else {}).get(name, VERDICT_LABELS[name].meaning)


def target_size(campaign: Campaign) -> int:
    """It is 0 for a campaign that aims at no size."""
    return campaign.target_size if aims_at_a_size(campaign) else 0


def accuracy(funnel: Funnel) -> str:
    return f"{funnel.accuracy:.1%}" if funnel.HasField("accuracy") else "n/a"


def percent(share: float) -> str:
    return f"{share:.1%}"


def with_interval(rate: Rate) -> str:
    return f"{rate.value:.2%} ({rate.low:.1%} to {rate.high:.1%})" if rate.count else "n/a"


def holdout_mean(campaign: Campaign) -> HoldoutMean | None:
    """Of the held-out solvers that answered a kept question, if there are several."""
    measured = [held for _, held in holdout_results(campaign) if held.after.count]
    if len(measured) < 2:
        return None
    before, after = fmean(held.before.value for held in measured), fmean(held.after.value for held in measured)
    return HoldoutMean(len(measured), before, after)


def hardness_lines(campaign: Campaign) -> dict[str, str]:
    cut, settings, lines = campaign.cut, campaign.harden.settings, {}
    if cut.description:
        lines["Cut"] = cut.description
    if cut.predicted.HasField("value"):
        target = f". The target was {settings.target_accuracy:.1%}" if settings.HasField("target_accuracy") else ""
        lines["Predicted"] = f"{with_interval(cut.predicted)} for a model that took no part{target}"
    results = holdout_results(campaign)
    for model, held in results[:_HOLDOUTS_SHOWN]:
        title = f"Held out, {model.name}" if len(results) > 1 else "Held out"
        lines[title] = f"{with_interval(held.before)} before, {with_interval(held.after)} after"
    if mean := holdout_mean(campaign):
        lines[f"Held out, mean of {mean.models:,}"] = f"{mean.before:.2%} before, {mean.after:.2%} after"
    return lines


def finding_lines(report: Report, *, with_hardness: bool = True) -> dict[str, str]:
    audit, lines = report.audit, hardness_lines(report.campaign) if with_hardness else {}
    if audit.asked:
        faulty = f", {with_interval(audit.error_rate)} faulty" if audit.error_rate.count else ""
        lines["Audit"] = f"{audit.error_rate.count:,} of {audit.asked:,} decided{faulty}"
    if report.campaign.findings.HasField("pruning"):
        lines["Pruning"] = pruning_line(report.campaign.findings.pruning)
    return lines


def points(lead: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{round(100 * lead, 1) + 0:+.1f}"


def pruning_line(pruning: Pruning) -> str:
    cost = f"{pruning.dropped:,} of {counted(pruning.questions, 'question')} dropped."
    if not pruning.rules:
        return f"{cost} They are too few to tell a shortcut from luck."
    before, after = max(each.lead_before for each in pruning.rules), max(each.lead_after for each in pruning.rules)
    if pruning.dropped:
        return f"{cost} The best shortcut went from {points(before)} to {points(after)} points against chance."
    why = "no pruning can mend" if pruning.unmended_rule else "is too little to act on in a bank of this size"
    return f"{cost} The best shortcut is at {points(before)} points against chance, which {why}."


def cost_lines(report: Report) -> dict[str, str]:
    calls, refills = report.calls, report.campaign.refills
    given_up = report.metrics.overall.given_up if report.campaign.HasField("evaluate") else 0
    failed = f", {calls.attempts_failed - given_up:,} failed" if calls.attempts_failed > given_up else ""
    failed += f", {given_up:,} given up" if given_up else ""
    failed += f", {calls.attempts_truncated:,} cut off" if calls.attempts_truncated else ""
    lines = {"Attempts": f"{calls.attempts_made:,} made, {calls.attempts_reused:,} reused{failed}"}
    if calls.writer_calls_made or calls.writer_calls_reused:
        lines["Writer"] = f"{counted(calls.writer_calls_made, 'call')} made, {calls.writer_calls_reused:,} reused"
        lines["Mirrors"] = f"{calls.mirrors_written:,} written, {calls.mirrors_declined:,} declined"
    if refills:
        lines["Refills"] = "; ".join(map(_refill_line, refills))
    for purpose, counts in outcomes(report.reviews).items():
        if told := ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count):
            lines[f"Reviews, {purpose}"] = told
    for role, spend in sorted(report.spend_by_role.items()):
        if spend.input_tokens or spend.output_tokens:
            cost = f", costing {money(spend.cost)}" if spend.cost else ""
            used = f"{spend.input_tokens:,} in{cache_use(spend)} and {spend.output_tokens:,} out"
            lines[f"Tokens, {role}"] = f"{used}, over {counted(spend.calls, 'call')}{cost}"
    if report.spend.failed_calls:
        by_role = ((role, spend.failed_calls) for role, spend in sorted(report.spend_by_role.items()))
        roles = ", ".join(f"{role} {count:,}" for role, count in by_role if count)
        counted_calls = counted(report.spend.calls, "call")
        lines["Failed calls"] = f"{report.spend.failed_calls:,} ({roles}). {counted_calls} in all may have been billed"
    for source in sorted({model.price_source for model in models_of(report.campaign)} - {""}):
        lines["Prices"] = source
    return lines


def _refill_line(refill: Refill) -> str:
    repaired = f"{refill.repaired:,} repaired, " if refill.repaired else ""
    declined = refill.wanted - refill.repaired - refill.written
    return f"{repaired}{refill.written:,} written and {declined:,} declined for round {refill.round}"


def yields(campaign: Campaign) -> dict[str, WriterYield]:
    kinds = {"Repairs": campaign.findings.repairs, "New questions": campaign.findings.new_questions}
    return {name: found for name, found in kinds.items() if found.written}


def cost_of_each(found: WriterYield) -> str:
    """What one kept question cost, with its share of those that were not kept."""
    if not found.survived:
        return "n/a"
    tokens = f", {found.tokens / found.survived:,.0f} tokens" if found.tokens else ""
    cost = f", costing {money(found.cost / found.survived)}" if found.cost else ""
    return f"{found.calls / found.survived:,.1f} calls{tokens}{cost}"


def yield_lines(campaign: Campaign) -> dict[str, str]:
    return {
        name: f"{found.written:,} written, {found.passed_critique:,} passed the critique, {found.survived:,} survived "
        f"({found.confirmed:,} confirmed, {found.unconfirmed:,} not)"
        + (f". Each one kept took {cost_of_each(found)}" if found.survived and found.calls else "")
        for name, found in yields(campaign).items()
    }


def failures(progress: Progress) -> str:
    """What has failed in the stage so far. Empty when nothing has."""
    counts = {"question": progress.failed, "call": progress.failed_calls}
    told = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    return f"{told} failed" if told else ""


def cache_use(spend: Spend) -> str:
    """What to add to a count of input tokens."""
    shares = {"read from the cache": spend.cache_read_tokens, "written to the cache": spend.cache_write_tokens}
    told = ", ".join(f"{tokens / spend.input_tokens:.0%} {how}" for how, tokens in shares.items() if tokens)
    return told and f" ({told})"


def money(amount: float) -> str:
    """A cost, with no currency sign, since the profiles' prices name none."""
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


def batch_wait(wait: BatchWait) -> str:
    """What a campaign is waiting for, as part of a sentence."""
    batches = "1 batch" if wait.batches == 1 else f"{wait.batches:,} batches"
    problem = f" (the vendor could not be asked: {wait.problem})" if wait.problem else ""
    since = f"{wait.since.ToDatetime():%Y-%m-%d %H:%M} UTC"
    return f"waiting since {since} for {batches} of {counted(wait.calls, 'call')}{problem}"
