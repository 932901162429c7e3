"""The paired statistics, against exact arithmetic, printed tables and simulation."""

import math
import random
import statistics

import pytest

from hardbank.services.comparison import metrics
from hardbank.services.comparison.paired import contradicts, holm, mcnemar_p, pair, student_critical
from hardbank.v1.analysis_pb2 import TREND_IMPROVING, TREND_REGRESSING, TREND_STABLE
from hardbank.v1.metrics_pb2 import Change
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_ERROR
from tests.benchmarks.false_alarms import rates


def trial(number, right, **fields):
    outcome = {"outcome": OUTCOME_ERROR} if right is None else {"outcome": OUTCOME_ANSWERED, "choice": int(not right)}
    return Trial(**{"question_id": f"q{number}", "scenario": "s", **outcome, **fields})


def run(rights, **fields):
    return [trial(at, right, **{name: of(at) for name, of in fields.items()}) for at, right in enumerate(rights)]


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (0, 1), (3, 3), (0, 9), (12, 2), (440, 532), (2000, 2300)])
def test_mcnemar_is_the_exact_binomial_test(gained, lost):
    tail = sum(math.comb(gained + lost, k) for k in range(min(gained, lost) + 1))

    assert mcnemar_p(gained, lost) == pytest.approx(min(1, 2 * tail / 2 ** (gained + lost)), rel=1e-9)


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (10, 2.228), (120, 1.980), (1e6, 1.960)])
def test_critical_values_are_those_of_the_t_table(freedom, t):
    assert student_critical(0.05, freedom) == pytest.approx(t, abs=5e-4)


def test_holm_steps_down_and_never_falls():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.9}) == pytest.approx(
        {"a": 0.04, "c": 0.09, "b": 0.09, "d": 0.9}
    )


def test_with_equal_videos_the_interval_is_the_t_interval_of_their_means():
    chance = random.Random(1)
    before, after = ([chance.random() < 0.5 for _ in range(44)] for _ in range(2))
    means = [(sum(after[at : at + 4]) - sum(before[at : at + 4])) / 4 for at in range(0, 44, 4)]
    margin = 2.228 * statistics.stdev(means) / math.sqrt(11)

    change = pair(run(before), run(after, video_id=lambda at: f"v{at // 4}")).overall

    assert change.clusters == 11
    assert (change.ci_low, change.ci_high) == pytest.approx((change.delta - margin, change.delta + margin), abs=1e-4)


def test_a_loss_within_one_video_of_many_is_not_significant_though_mcnemar_says_so():
    change = pair(run([True] * 200), run([at >= 20 for at in range(200)], video_id=lambda at: f"v{at // 20}")).overall

    assert change.p_value < 1e-5
    assert change.ci_high > 0
    assert not change.significant


def test_a_bank_about_a_single_video_can_still_show_a_drop():
    assert pair(run([True] * 30), run([False] * 30, video_id=lambda _: "v")).regression


def test_questions_that_are_alike_even_in_their_order_are_no_rotated_copies():
    alike = {"unordered_hash": lambda _: "same", "content_hash": lambda at: f"order {at % 2}"}

    change = pair(run([True] * 30, **alike), run([False] * 30, **alike)).overall

    assert (change.clusters, change.distinct.lost, change.significant) == (15, 15, True)


def test_a_few_questions_that_all_flip_are_not_significant():
    assert not pair(run([True] * 3), run([False] * 3)).overall.significant
    assert not pair(run([True]), run([False])).overall.HasField("ci_low")


def test_a_changed_bank_and_an_outage_are_counted_apart():
    before = run([True] * 6, material_id=lambda _: "m")
    after = [
        trial(9, False),
        trial(4, False),
        trial(3, None),
        trial(2, False, material_id="other"),
        trial(1, False, content_hash="edited"),
        trial(0, True),
    ]

    paired = pair(before, after)

    assert (paired.added, paired.removed, paired.edited, paired.unanswered) == (1, 1, 2, 1)
    assert (paired.overall.n, paired.overall.delta, paired.lost_ids, paired.gained_ids) == (2, -0.5, ["q4"], [])


def test_repeats_give_a_question_a_score_and_not_more_weight():
    after = [trial(0, True), trial(0, False), trial(0, None), trial(0, False), trial(0, False), trial(1, True)]

    change = pair(run([True, True]), after).overall

    assert (change.n, change.delta, change.lost) == (2, -0.375, 1)


def test_a_scenario_is_corrected_for_the_number_of_scenarios():
    paired = pair(run([True] * 200), run([at >= 7 for at in range(200)], scenario=lambda at: f"s{at // 20}"))
    worst = paired.scenarios["s0"]

    assert worst.p_value < 0.05 < worst.adjusted_p_value == pytest.approx(10 * worst.p_value)
    assert not worst.significant


def test_a_collapse_in_one_scenario_is_a_regression_even_if_another_makes_up_for_it():
    paired = pair(run([True] * 30 + [False] * 30), run([False] * 30 + [True] * 30, scenario=lambda at: f"s{at // 30}"))

    assert (paired.overall.delta, paired.overall.significant, paired.regression) == (0, False, True)


@pytest.mark.slow
def test_an_unchanged_noisy_agent_is_seldom_reported_as_changed_and_a_worse_one_is():
    unchanged, worse = rates(200, videos=30), rates(20, videos=30, drop=0.25)

    assert unchanged["any"] <= 0.06 < 0.15 < unchanged["mcnemar"]
    assert worse["overall"] > 0.7


@pytest.mark.parametrize(
    ("delta", "significant", "contradicted"),
    [
        (-0.1, True, {TREND_IMPROVING, TREND_STABLE}),
        (0.1, True, {TREND_REGRESSING, TREND_STABLE}),
        (0.01, False, {TREND_REGRESSING}),
        (0, False, {TREND_REGRESSING, TREND_IMPROVING}),
    ],
)
def test_which_trends_the_figures_contradict(delta, significant, contradicted):
    change = Change(n=100, delta=delta, significant=significant)

    assert {t for t in (TREND_IMPROVING, TREND_STABLE, TREND_REGRESSING) if contradicts(change, t)} == contradicted


def test_latency_percentiles_and_the_diff_of_empty_buckets():
    timed = metrics.measure(run([True] * 21, latency=lambda at: {"seconds": at}), planned=["later"])
    down = metrics.measure(run([None]))

    latency, change = timed.overall.latency_ms, metrics.diff(timed, down)

    assert (latency.mean, latency.p50, latency.p95) == (10_000, 10_000, 19_000)
    assert timed.scenarios["later"].ListFields() == []
    assert change.overall.availability_delta == -1
    assert not (change.overall.HasField("pass_rate_delta") or change.overall.HasField("latency_ms_delta"))
    assert not change.scenarios["later"].HasField("current")
