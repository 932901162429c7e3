"""Metrics, analyses, comparisons and the gate's verdicts as words and tables, for the terminal and for Markdown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hardbank.shared import names
from hardbank.v1.analysis_pb2 import Analysis, Comparison, Generation, PeriodGate, Problem
from hardbank.v1.metrics_pb2 import Bucket, BucketDiff, Change, Metrics, Paired, SampleEstimate
from hardbank.v1.orchestrator_pb2 import EstimateCampaignResponse

MISSING = "n/a"
_IDS_SHOWN = 10
_MARKUP = re.compile(r"[\\`*_\[\]<>|#&~$@]|:(?=//)|(?<=www)\.|^[-+=](?=\D|$)")


class Heading(NamedTuple):
    text: str


class Bullets(NamedTuple):
    title: str
    items: Sequence[str]


class Table(NamedTuple):
    """The first row is the header, and all columns but the first hold figures."""

    rows: Sequence[Sequence[object]]


Block = str | Heading | Bullets | Table


def rate(bucket: Bucket, name: str) -> str:
    return f"{getattr(bucket, name):.2%}" if bucket.HasField(name) else MISSING  # type: ignore[arg-type]


def latency(bucket: Bucket, name: str) -> str:
    return f"{getattr(bucket.latency_ms, name):,.0f}" if bucket.HasField("latency_ms") else MISSING


def points(change: Change) -> str:
    return f"{change.delta * 100:+.2f}" if change.n else MISSING


def interval(change: Change) -> str:
    return f"{change.ci_low * 100:+.2f} to {change.ci_high * 100:+.2f}" if change.HasField("ci_low") else MISSING


def metrics_blocks(metrics: Metrics) -> Iterator[Block]:
    header = ("Scenario", "Attempts", "Answered", "Right", "Pass rate", "Availability", "Mean ms", "p50 ms", "p95 ms")
    rows = [
        (
            name,
            each.attempts,
            each.answered,
            each.right,
            rate(each, "pass_rate"),
            rate(each, "availability"),
            *(latency(each, figure) for figure in ("mean", "p50", "p95")),
        )
        for name, each in [*sorted(metrics.scenarios.items()), ("Overall", metrics.overall)]
    ]
    yield Table([header, *rows])
    if metrics.HasField("estimate"):
        yield estimate_sentence(metrics.estimate)


def estimated_range(estimate: SampleEstimate) -> str:
    return f"{estimate.ci_low:.1%} to {estimate.ci_high:.1%}" if estimate.HasField("pass_rate") else MISSING


def estimate_cell(estimate: SampleEstimate) -> str:
    """Empty for a period that is no sample."""
    if not estimate.HasField("pass_rate"):
        return MISSING if estimate.asked else ""
    return f"{estimate.pass_rate:.1%} ({estimated_range(estimate)}) from {estimate.asked:,}"


def estimate_sentence(estimate: SampleEstimate) -> str:
    sample = f"a sample of {estimate.asked:,} of {names.counted(estimate.questions, 'question')}"
    if not estimate.HasField("pass_rate"):
        return f"There is no estimate of the whole bank's pass rate: nothing was answered in {sample}."
    errors = (
        f" The interval allows for the {estimate.failed:,} with errors to go either way." if estimate.failed else ""
    )
    return (
        f"The whole bank's pass rate is estimated at {estimate.pass_rate:.1%} "
        f"(95% interval {estimated_range(estimate)}), from {sample}.{errors}"
    )


def precision_blocks(estimate: EstimateCampaignResponse) -> Iterator[Block]:
    whole = estimate.precision[-1].size
    yield f"It would ask {estimate.questions:,} of {names.counted(whole, 'question')}. No model was called."
    rows = [
        (
            f"{each.size:,}{' (this one)' if each.size == estimate.questions else ''}",
            f"{each.size / whole:.1%}",
            f"±{each.margin * 100:.1f}" if each.margin else "exact",
        )
        for each in estimate.precision
    ]
    yield Table([("Sample", "Of the calls", "95% margin, in points"), *rows])


def analysis_blocks(analysis: Analysis) -> Iterator[Block]:
    yield from _origin("analysis", analysis.generation)
    yield from _failed_rewrite(analysis)
    if analysis.conclusion:
        yield analysis.conclusion
    if analysis.problems:
        yield Bullets("Problems", [_problem(each) for each in analysis.problems])
    if analysis.suggestions:
        yield Bullets("Suggestions", [each.text for each in analysis.suggestions])


def comparison_blocks(comparison: Comparison, *, with_gate: bool = True) -> Iterator[Block]:
    diff = comparison.metric_diff
    yield Heading(f"Campaign {comparison.campaign_id} against {comparison.baseline_campaign_id}")
    yield f"The bank is {comparison.bank}, and the baseline's is {comparison.baseline_bank}."
    yield from comparison.notes
    if comparison.HasField("paired"):
        yield headline(comparison)
        yield from _paired_blocks(comparison.paired)
    yield Heading("Metrics over all attempts, from the baseline to this campaign")
    rows = [_diff_row(name, each) for name, each in [*sorted(diff.scenarios.items()), ("Overall", diff.overall)]]
    yield Table([("Scenario", "Pass rate", "Points", "Availability", "p50 ms", "p95 ms"), *rows])
    yield from _narrative_blocks(comparison)
    if with_gate and comparison.HasField("gate"):
        yield from gate_blocks(comparison.gate)


def gate_blocks(gate: PeriodGate) -> Iterator[Block]:
    yield Heading(f"The gate: {gate_outcome(gate)}")
    yield gate_basis(gate)
    if gate.failures:
        yield Bullets("Why it failed", [each.message for each in gate.failures])
    yield from gate_remarks(gate)
    if gate.HasField("accept_time"):
        yield f"It was accepted as the new level on {gate.accept_time.ToDatetime():%Y-%m-%d %H:%M} UTC."


def gate_outcome(gate: PeriodGate) -> str:
    return "passed" if gate.passed else "accepted" if gate.HasField("accept_time") else "failed"


def gate_basis(gate: PeriodGate) -> str:
    if not gate.baseline_campaign_id:
        return "There is no earlier period to judge it against."
    which = "the pinned period" if gate.baseline_pinned else "the last period that passed or was accepted"
    return f"It was judged against {gate.baseline_campaign_id} on {gate.baseline_bank}, {which}."


def gate_remarks(gate: PeriodGate) -> Iterator[str]:
    yield from gate.notes
    if gate.HasField("detectable_drop"):
        size = f"{gate.detectable_drop * 100:.1f} points"
        if gate.HasField("change"):
            yield f"These questions would show a drop of {size} four times in five. A smaller one may pass."
        else:
            yield f"These questions can show a drop of {size} at best, and a larger one if the agent's answers vary."
    elif gate.passed:
        yield "These questions or their videos are too few to test a drop. Only one of over 33 points fails."


def headline(comparison: Comparison) -> str:
    change = comparison.paired.overall
    if not change.n:
        return "No change can be measured."
    if not comparison.measured_trend:
        verdict = "Too little was measured for a trend"
    elif change.significant:
        verdict = f"A significant {'gain' if change.delta > 0 else 'drop'}"
    else:
        verdict = "No significant change" + (
            " overall, but a drop in a scenario" if comparison.paired.regression else ""
        )
    counts = f"{change.gained:,} gained and {change.lost:,} lost"
    if change.HasField("distinct"):
        once = change.distinct
        counts += f". Counting rotated copies once, {once.gained:,} gained and {once.lost:,} of {once.n:,} lost"
    return (
        f"{verdict}: {points(change)} points on {names.counted(change.n, 'paired question')} (95% interval "
        f"{interval(change)}), with {counts} (McNemar p = {change.p_value:.2g})."
    )


def _paired_blocks(paired: Paired) -> Iterator[Block]:
    if paired.added or paired.removed or paired.edited or paired.unanswered:
        yield (
            f"Left out: {paired.added:,} added, {paired.removed:,} removed, {paired.edited:,} edited "
            f"and {paired.unanswered:,} unanswered."
        )
    rows = [
        (
            name,
            each.n,
            points(each),
            interval(each),
            each.gained,
            each.lost,
            f"{each.adjusted_p_value:.2g}" if each.n else MISSING,
            "yes" if each.significant else "no",
        )
        for name, each in [*sorted(paired.scenarios.items()), ("Overall", paired.overall)]
    ]
    yield Table(
        [("Scenario", "Paired", "Points", "95% interval", "Gained", "Lost", "Adjusted p", "Significant"), *rows]
    )
    for word, ids in (("Gained", paired.gained_ids), ("Lost", paired.lost_ids)):
        if ids:
            more = (
                f" and {len(ids) - _IDS_SHOWN:,} more, which `hardbank answers --only {word.lower()}` lists"
                if len(ids) > _IDS_SHOWN
                else ""
            )
            yield f"{word}: {', '.join(ids[:_IDS_SHOWN])}{more}."


def _diff_row(name: str, diff: BucketDiff) -> tuple[str, ...]:
    def moved(figure: str) -> str:
        show = latency if figure in ("p50", "p95") else rate
        before, after = show(diff.baseline, figure), show(diff.current, figure)
        return MISSING if before == after == MISSING else f"{before} to {after}"

    change = f"{diff.pass_rate_delta * 100:+.2f}" if diff.HasField("pass_rate_delta") else MISSING
    return name, moved("pass_rate"), change, moved("availability"), moved("p50"), moved("p95")


def _narrative_blocks(comparison: Comparison) -> Iterator[Block]:
    yield from _origin("narrative", comparison.generation)
    yield from _failed_rewrite(comparison)
    if not comparison.HasField("narrative"):
        return
    narrative = comparison.narrative
    yield f"Trend: {names.TRENDS.get(narrative.trend, 'none')}. {narrative.summary}"
    if comparison.trend_contradicted:
        yield f"The figures contradict this trend. {headline(comparison)}"
    if problems := narrative.problem_evolution:
        yield Bullets("Problems", [f"{names.PROBLEM_STATUSES[p.status]}: {_problem(p.problem)}" for p in problems])
    if advice := narrative.suggestion_tracking:
        told = [f"{names.SUGGESTION_STATUSES[each.status]}: {each.text} {each.note}".strip() for each in advice]
        yield Bullets("Suggestions", told)


def _origin(what: str, generation: Generation) -> Iterator[Block]:
    status = names.GENERATION_STATUSES[generation.status]
    if status == "completed":
        yield Heading(f"{what.capitalize()}, by {generation.model}")
    else:
        yield {
            "none": f"There is no {what}.",
            "generating": f"The {what} is being written by {generation.model}.",
            "failed": f"The {what} by {generation.model} failed: {generation.error}",
        }[status]


def _failed_rewrite(written: Analysis | Comparison) -> Iterator[Block]:
    if written.HasField("failed_rewrite"):
        yield f"{written.failed_rewrite.model} failed to write it again: {written.failed_rewrite.error}"


def _problem(problem: Problem) -> str:
    where = f" ({', '.join(problem.scenario_ids)})" if problem.scenario_ids else ""
    return f"{problem.title.rstrip('.')}{where}. {problem.detail}".strip()


def comparison_markdown(comparison: Comparison) -> str:
    """Names and an analyst's words stay text: they can add no link, image, tag or cell."""
    return "\n\n".join(map(_block, comparison_blocks(comparison))).removeprefix("#") + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {_text(block.text)}"
    if isinstance(block, Bullets):
        return f"### {block.title}\n\n" + "\n".join(f"- {_text(item)}" for item in block.items)
    if isinstance(block, Table):
        header, *rows = ([_text(cell) for cell in row] for row in block.rows)
        rule = ["---", *["---:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return _text(block)


def _text(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))
