"""The local analyst's narrative: problems are matched by title, and the trend is the measured one."""

from collections.abc import Iterator

from hardbank.services.comparison.analysts import rules
from hardbank.shared.names import counted
from hardbank.v1 import analysis_pb2 as pb
from hardbank.v1.analysis_pb2 import Analysis, Comparison, EvolvedProblem, Narrative, Problem, TrackedSuggestion
from hardbank.v1.metrics_pb2 import Change


def narrate(before: Analysis, after: Analysis, figures: Comparison) -> Narrative:
    problems = list(_problems(before, after, figures))
    return Narrative(
        trend=figures.measured_trend,
        summary=_summary(figures),
        problem_evolution=problems,
        suggestion_tracking=_suggestions(before, after, problems, figures),
    )


def _summary(figures: Comparison) -> str:
    paired, overall = figures.paired, figures.paired.overall
    if not overall.n:
        return "No question is unchanged and answered in both periods, so nothing shows a change."
    if not figures.measured_trend:
        return "One of the two periods answered too little to show a trend."
    moved = f"{'rose' if overall.delta > 0 else 'fell'} by {abs(overall.delta) * 100:.2f} points"
    verdict = "which is significant" if overall.significant else "which may be chance"
    sentences = [
        f"On {counted(overall.n, 'paired question')} the pass rate "
        + (f"{moved}, {verdict}." if overall.delta else "did not change.")
    ]
    for word, sign in (("better", 1), ("worse", -1)):
        if hit := sorted(name for name, each in paired.scenarios.items() if each.significant and each.delta * sign > 0):
            sentences.append(f"It is significantly {word} in {', '.join(hit)}.")
    if paired.added or paired.removed or paired.edited or paired.unanswered:
        sentences.append("Questions that were added, removed, edited or unanswered are left out of this.")
    return " ".join(sentences)


def _problems(before: Analysis, after: Analysis, figures: Comparison) -> Iterator[EvolvedProblem]:
    earlier, now = {each.title for each in before.problems}, {each.title for each in after.problems}
    for problem in after.problems:
        status = pb.PROBLEM_STATUS_PERSISTING if problem.title in earlier else pb.PROBLEM_STATUS_NEW
        yield EvolvedProblem(status=status, problem=problem)
    both_by_rules = before.generation.model == after.generation.model == rules.NAME
    for problem in (each for each in before.problems if each.title not in now):
        status, remark = _status_of_absent(problem, figures, both_by_rules=both_by_rules)
        known = [name for name in problem.scenario_ids if name in figures.metric_diff.scenarios]
        told = Problem(title=problem.title, detail=f"{remark} Before: {problem.detail}", scenario_ids=known)
        yield EvolvedProblem(status=status, problem=told)


def _status_of_absent(
    problem: Problem, figures: Comparison, *, both_by_rules: bool
) -> tuple[pb.ProblemStatus.ValueType, str]:
    """For a problem of the baseline that the current analysis lacks."""
    of_pass_rate = problem.title.startswith((rules.WEAK, rules.MOSTLY_WRONG))
    if _measured(problem, figures):
        if _improved(problem, figures) or (both_by_rules and not of_pass_rate):
            return pb.PROBLEM_STATUS_RESOLVED, "It was not found this period."
        # A scenario also stops standing out when the others fall to its level.
        if both_by_rules and any(each.delta > 0 for each in _changes(problem, figures)):
            return pb.PROBLEM_STATUS_RESOLVED, "It was not found this period, though the gain may be chance."
    return pb.PROBLEM_STATUS_PERSISTING, "This period does not show that it is gone."


def _suggestions(
    before: Analysis, after: Analysis, problems: list[EvolvedProblem], figures: Comparison
) -> Iterator[TrackedSuggestion]:
    by_title = {each.problem.title: each for each in problems}
    for suggestion in before.suggestions:
        evolved = by_title.get(suggestion.problem)
        if evolved is None:
            status, note = pb.SUGGESTION_STATUS_UNADDRESSED, "It is tied to no problem that the rules can follow."
        elif evolved.status == pb.PROBLEM_STATUS_RESOLVED:
            status, note = pb.SUGGESTION_STATUS_ADDRESSED, f'"{suggestion.problem}" is resolved.'
        elif _improved(evolved.problem, figures):
            status, note = pb.SUGGESTION_STATUS_PARTIAL, f'"{suggestion.problem}" persists, but its figures improved.'
        else:
            status, note = pb.SUGGESTION_STATUS_UNADDRESSED, f'"{suggestion.problem}" persists.'
        yield TrackedSuggestion(status=status, text=suggestion.text, note=note)
    given = {suggestion.text for suggestion in before.suggestions}
    for suggestion in (each for each in after.suggestions if each.text not in given):
        note = f'For "{suggestion.problem}".' if suggestion.problem else ""
        yield TrackedSuggestion(status=pb.SUGGESTION_STATUS_NEW, text=suggestion.text, note=note)


def _measured(problem: Problem, figures: Comparison) -> bool:
    """A problem that an outage or a smaller plan hides from the rules is not resolved."""
    diff = figures.metric_diff
    buckets = [diff.scenarios.get(name) for name in problem.scenario_ids] or [diff.overall]
    return all(each is not None and 2 * each.current.answered > each.baseline.answered for each in buckets)


def _improved(problem: Problem, figures: Comparison) -> bool:
    if problem.title in (rules.ERRORS, rules.NO_ANSWERS):
        overall = figures.metric_diff.overall
        return 2 * (1 - overall.current.availability) <= 1 - overall.baseline.availability
    return any(each.significant and each.delta > 0 for each in _changes(problem, figures))


def _changes(problem: Problem, figures: Comparison) -> list[Change]:
    paired = figures.paired
    return [paired.scenarios.get(name, Change()) for name in problem.scenario_ids] or [paired.overall]
