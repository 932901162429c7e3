"""How the terminal and the HTML report put a campaign's figures into words."""

from hardbank.shared.names import counted
from hardbank.v1.report_pb2 import Funnel, Report

# In the order that a question meets them.
VERDICT_MEANINGS = {
    "not_gated": "its task type is not gated",
    "invalid": "it cannot be graded",
    "unanswered": "the solver gave no answer",
    "undecided": "still open",
    "filtered_too_easy": "the solver got it right",
    "filtered_no_flip": "the same answer to its mirror",
    "flip_skipped": "kept: missed, and no mirror could be tried",
    "passed": "kept: missed, and not by habit as far as tested",
}


def funnel_rows(funnel: Funnel) -> list[tuple[str, int, str]]:
    return [
        (name, funnel.verdicts[name], meaning) for name, meaning in VERDICT_MEANINGS.items() if funnel.verdicts[name]
    ]


def accuracy(funnel: Funnel) -> str:
    return f"{funnel.accuracy:.1%}" if funnel.HasField("accuracy") else "n/a"


def cost_lines(report: Report) -> dict[str, str]:
    calls, refills, tokens = report.calls, report.campaign.refills, report.tokens
    failed = f", {calls.attempts_failed:,} failed" if calls.attempts_failed else ""
    lines = {"Solver": f"{counted(calls.attempts_made, 'attempt')} made, {calls.attempts_reused:,} reused{failed}"}
    if calls.writer_calls_made or calls.writer_calls_reused:
        lines["Writer"] = f"{counted(calls.writer_calls_made, 'call')} made, {calls.writer_calls_reused:,} reused"
        lines["Mirrors"] = f"{calls.mirrors_written:,} written, {calls.mirrors_declined:,} declined"
    if refills:
        lines["New questions"] = "; ".join(
            f"{refill.written:,} written and {refill.wanted - refill.written:,} declined for round {refill.round}"
            for refill in refills
        )
    if tokens.input_tokens or tokens.output_tokens:
        lines["Tokens"] = f"{tokens.input_tokens:,} in, {tokens.output_tokens:,} out"
    return lines
