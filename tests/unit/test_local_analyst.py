"""The local analyst's rules, and how it follows a problem from one period to the next."""

from hardbank.services.comparison import metrics, paired
from hardbank.services.comparison.analysts import evolution, rules
from hardbank.shared.names import PROBLEM_STATUSES, SUGGESTION_STATUSES
from hardbank.v1.analysis_pb2 import Comparison
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED


def scenario(name, right, seconds=1):
    """A hundred questions whose keys are spread over the letters. The first `right` are answered rightly."""
    return [
        Trial(
            question_id=f"{name}{at}",
            scenario=name,
            outcome=OUTCOME_ANSWERED,
            option_count=4,
            key=at % 4,
            choice=(at + (at >= right)) % 4,
            latency={"seconds": seconds},
        )
        for at in range(100)
    ]


def analysis(trials):
    written = rules.analyse(metrics.measure(trials), trials)
    written.generation.model = rules.NAME
    return written


def problems(trials):
    return {each.title: list(each.scenario_ids) for each in analysis(trials).problems}


def fate_of_weak_a(before, after):
    figures = Comparison(
        metric_diff=metrics.diff(metrics.measure(before), metrics.measure(after)), paired=paired.pair(before, after)
    )
    told = evolution.narrate(analysis(before), analysis(after), figures)
    (problem,), (advice,) = told.problem_evolution, told.suggestion_tracking
    return PROBLEM_STATUSES[problem.status], SUGGESTION_STATUSES[advice.status]


def test_each_rule_finds_its_problem_and_a_sound_agent_has_none():
    always_a = scenario("a", 100)
    for trial in always_a:
        trial.choice = 0

    assert problems(scenario("a", 88) + scenario("b", 92)) == {}
    assert problems(scenario("a", 60) + scenario("b", 90, seconds=3)) == {"Weak in a": ["a"], "Slow in b": ["b"]}
    assert set(problems(always_a)) == {"Most answers are wrong", "Weak in a", "Favours option A"}
    assert problems(scenario("a", 100) + scenario("a", 80)) == {"Answers change between repeats": ["a"]}


def test_advice_is_addressed_only_when_its_own_scenario_gains():
    before = scenario("a", 55) + scenario("b", 95)

    assert fate_of_weak_a(before, scenario("a", 95) + scenario("b", 95)) == ("resolved", "addressed")
    assert fate_of_weak_a(before, scenario("a", 75) + scenario("b", 95)) == ("persisting", "partial")
    assert fate_of_weak_a(before, before) == ("persisting", "unaddressed")
    assert fate_of_weak_a(before, scenario("a", 55) + scenario("b", 55)) == ("persisting", "unaddressed")
