"""The local analyst's reading of one campaign. A title holds no figure, so that it is the same next period."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from hardbank.services.comparison.metrics import by_scenario
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.domain.statistics import wilson
from hardbank.shared.names import counted
from hardbank.v1.analysis_pb2 import Analysis, Problem
from hardbank.v1.metrics_pb2 import Bucket, Metrics
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED

NAME = "local (rules)"
ERRORS, NO_ANSWERS = "Attempts end in errors", "Replies hold no answer"
WEAK, MOSTLY_WRONG = "Weak in", "Most answers are wrong"

_LOST_SHARE = 0.02
_ENOUGH_QUESTIONS = 20
_SLOW_FACTOR, _SLOW_MS = 2, 100
_FAVOURED_SHARE = 0.15
_UNSTEADY_SHARE = 0.1


class _Finding(NamedTuple):
    title: str
    detail: str
    scenarios: Sequence[str]
    advice: str


def analyse(metrics: Metrics, trials: Sequence[Trial]) -> Analysis:
    answers = [trial for trial in trials if trial.outcome == OUTCOME_ANSWERED]
    found = [*_lost_attempts(metrics), *_mostly_wrong(metrics)]
    for name, group in sorted(by_scenario(answers).items()):
        found += [*_weak(metrics, name, group), *_slow(metrics, name)]
    found += [*_favoured_letter(answers), *_unsteady(answers)]
    analysis = Analysis(conclusion=_conclusion(metrics.overall, len(found)))
    for each in found:
        analysis.problems.append(Problem(title=each.title, detail=each.detail, scenario_ids=each.scenarios))
        analysis.suggestions.add(text=each.advice, problem=each.title)
    return analysis


def _conclusion(overall: Bucket, problems: int) -> str:
    if not overall.answered:
        return f"The solver answered none of {counted(overall.attempts, 'attempt')}, so its pass rate is unknown."
    return (
        f"The solver answered {overall.answered:,} of {counted(overall.attempts, 'attempt')}, and "
        f"{overall.pass_rate:.1%} of its answers were right. "
        f"The rules found {counted(problems, 'problem') if problems else 'no problem'}."
    )


def _lost_attempts(metrics: Metrics) -> Iterator[_Finding]:
    kinds: list[tuple[str, Callable[[Bucket], int], str]] = [
        (ERRORS, lambda bucket: bucket.errors, "Check the agent's uptime, its time-outs and its materials."),
        (
            NO_ANSWERS,
            lambda bucket: bucket.attempts - bucket.answered - bucket.errors,
            "Have the agent always end by naming one option, and raise its limits if it runs out of steps or tokens.",
        ),
    ]
    for title, lost, advice in kinds:
        hit = sorted(name for name, each in metrics.scenarios.items() if lost(each) > _LOST_SHARE * each.attempts)
        if hit:
            yield _Finding(title, f"{lost(metrics.overall):,} of {metrics.overall.attempts:,} attempts.", hit, advice)


def _mostly_wrong(metrics: Metrics) -> Iterator[_Finding]:
    overall = metrics.overall
    if 2 * overall.right < overall.answered:
        yield _Finding(
            MOSTLY_WRONG,
            f"{overall.right:,} of {overall.answered:,} are right.",
            sorted(name for name, each in metrics.scenarios.items() if 2 * each.right < each.answered),
            "Read some misses with `hardbank explain`, to tell wrong keys from wrong reasoning.",
        )


def _weak(metrics: Metrics, name: str, answers: Sequence[Trial]) -> Iterator[_Finding]:
    """Repeats of one question are not independent, so the interval counts questions."""
    bucket, questions = metrics.scenarios[name], len({trial.question_id for trial in answers})
    if questions < _ENOUGH_QUESTIONS:
        return
    low, high = wilson(bucket.pass_rate, questions)
    chance = fmean(1 / trial.option_count for trial in answers)
    others = metrics.overall.answered - bucket.answered
    elsewhere = (metrics.overall.right - bucket.right) / others if others >= _ENOUGH_QUESTIONS else 0
    if low <= chance:
        against = f"which is not clearly better than guessing ({chance:.1%})"
    elif high < elsewhere:
        against = f"against {elsewhere:.1%} elsewhere"
    else:
        return
    yield _Finding(
        f"{WEAK} {name}",
        f"{bucket.pass_rate:.1%} right on {counted(questions, 'question')}, {against}.",
        [name],
        f"Study the misses in {name}, and check that the agent gets the evidence that they need.",
    )


def _slow(metrics: Metrics, name: str) -> Iterator[_Finding]:
    own = metrics.scenarios[name].latency_ms.p50
    others = [
        each.latency_ms.p50
        for other, each in metrics.scenarios.items()
        if other != name and each.HasField("latency_ms")
    ]
    if others and own > max(_SLOW_FACTOR * fmean(others), fmean(others) + _SLOW_MS):
        yield _Finding(
            f"Slow in {name}",
            f"Its median answer takes {own:,.0f} ms, against {fmean(others):,.0f} ms in other scenarios.",
            [name],
            f"Find where the time goes in {name}: steps, tool calls or long inputs.",
        )


def _favoured_letter(answers: Sequence[Trial]) -> Iterator[_Finding]:
    if len({trial.question_id for trial in answers}) < 2 * _ENOUGH_QUESTIONS:
        return
    picks, keys = Counter(trial.choice for trial in answers), Counter(trial.key for trial in answers)
    index = max(sorted(picks), key=lambda each: picks[each] - keys[each])
    if picks[index] - keys[index] > _FAVOURED_SHARE * len(answers):
        yield _Finding(
            f"Favours option {LETTERS[index]}",
            f"It is {picks[index] / len(answers):.0%} of the picks and {keys[index] / len(answers):.0%} of the keys.",
            sorted({trial.scenario for trial in answers if trial.choice == index != trial.key}),
            f"Check whether the agent falls back on {LETTERS[index]} when it is unsure.",
        )


def _unsteady(answers: Sequence[Trial]) -> Iterator[_Finding]:
    picks: dict[str, list[int]] = defaultdict(list)
    for trial in answers:
        picks[trial.question_id].append(trial.choice)
    repeated = sum(len(each) > 1 for each in picks.values())
    changing = {question_id for question_id, each in picks.items() if len(set(each)) > 1}
    if len(changing) > _UNSTEADY_SHARE * repeated:
        yield _Finding(
            "Answers change between repeats",
            f"On {len(changing):,} of {counted(repeated, 'repeated question')}.",
            sorted({trial.scenario for trial in answers if trial.question_id in changing}),
            "Lower the sampling temperature, or let several samples vote.",
        )
