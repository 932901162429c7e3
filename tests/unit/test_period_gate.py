"""The gate's rule, on scripted series and in seeded simulations, and which evaluations a retry is given."""

from datetime import UTC, datetime, timedelta

import pytest

from hardbank.services.orchestrator.evaluate import retries
from hardbank.shared import names
from hardbank.v1.campaign_pb2 import Campaign
from tests.benchmarks.gate import Weeks, false_alarms, power, slides


def week(wrong=0, silent=0, questions=200):
    """The first questions are wrong, and the last get no answer."""
    return [False] * wrong + [True] * (questions - wrong - silent) + [None] * silent


def outcomes(periods, run=None):
    verdicts = map((run or Weeks()).add, periods)
    return ["+".join(names.GATE_CAUSES[each.cause] for each in verdict.failures) or "pass" for verdict in verdicts]


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        (
            [week(), week(silent=150), week(silent=200), week(120), week(120), week()],
            "pass low_availability low_availability drop drop pass",
        ),
        ([week(silent=200), week(silent=50), week(), week(60)], "low_availability low_availability pass drop"),
        ([week(silent=20), week(silent=21)], "pass low_availability"),
        ([week(), week(silent=16), week(silent=16), week()], "pass availability_fell availability_fell pass"),
        ([week(), week(silent=3)], "pass pass"),
        ([week(questions=5000), week(silent=25, questions=5000)], "pass pass"),
        ([week(), week(4, silent=4)], "pass availability_fell"),  # Neither half would show alone.
        ([week(), week(7), week(5), week(2)], "pass drop not_recovered pass"),
        ([week(), week(120), week(3)], "pass drop pass"),
        ([week(100), week(), week(50)], "pass pass drop"),
        ([week(questions=10), week()], "pass nothing_paired"),
        ([week(), week(questions=10), week()], "pass nothing_paired pass"),  # A file that was cut short.
        ([week(wrong, questions=5) for wrong in (0, 4, 4, 1)], "pass drop drop pass"),
    ],
)
def test_the_verdicts_of_a_series(periods, expected):
    assert outcomes(periods) == expected.split()


@pytest.mark.parametrize("before", [[], [week(80)] * 8 + [week()] * 7], ids=["from the start", "after a gain"])
def test_a_slide_that_no_week_shows_fails_until_it_is_made_up(before):
    found = outcomes([*before, *(week(2 * at) for at in range(10)), *[week(18)] * 8, week()])[len(before) :]

    first = found.index("slide")
    assert 4 <= first <= 7 and "pass" not in found[first:-1] and found[-1] == "pass"


def test_a_large_drop_fails_where_the_videos_are_too_few_to_make_it_significant():
    healthy, fallen = week(questions=30), week(20, questions=30)

    assert outcomes([healthy, fallen, fallen, healthy], run := Weeks(per_video=15)) == ["pass", "drop", "drop", "pass"]
    assert not run.judged[1].gate.change.significant


def test_a_slide_in_availability_fails_above_the_least():
    assert "availability_fell" in outcomes([week(silent=2 * at) for at in range(10)])


def test_accepting_a_period_starts_the_level_again():
    run = Weeks()
    assert outcomes([*[week()] * 8, week(40), week(40)], run)[-2:] == ["drop", "drop"]

    run.judged[-2].gate.accept_time.GetCurrentTime()

    assert outcomes([*[week(40)] * 8, week(60)], run) == ["pass"] * 8 + ["drop"]


def test_a_pin_is_the_level_however_well_later_periods_do():
    run = Weeks()
    run.add(week(80))
    run.pinned_id = "week1"

    assert outcomes([*[week()] * 8, *[week(80)] * 3, week(100)], run) == ["pass"] * 11 + ["drop"]


def test_a_pin_on_an_outage_is_passed_over_with_a_note():
    run = Weeks()
    outcomes([week(), week(silent=150)], run)
    run.pinned_id = "week2"

    verdict = run.add(week())

    assert (verdict.baseline_campaign_id, "week2" in verdict.notes[0]) == ("week1", True)


def test_a_series_whose_good_periods_are_gone_does_not_start_afresh():
    run = Weeks()
    outcomes([week(), week(60)], run)

    del run.judged[0]

    assert outcomes([week(60), week(60)], run) == ["nothing_paired"] * 2


def test_no_answer_fails_whatever_the_least_availability():
    assert not Weeks().add(week(silent=200), least=0).passed


def test_too_few_questions_have_no_detectable_drop():
    assert not Weeks().add(week(questions=4)).HasField("detectable_drop")
    assert Weeks().add(week()).detectable_drop == pytest.approx(7.85 / 200, abs=1e-4)


@pytest.mark.parametrize(("series", "weeks", "best_of"), [(6, 52, 1), (1, 200, 1), (6, 52, 20)])
def test_an_unchanged_noisy_agent_fails_at_most_a_twentieth_of_its_weeks(series, weeks, best_of):
    assert false_alarms(100, series, weeks, best_of=best_of)[0] <= 0.05


def test_an_agent_that_loses_a_point_a_week_is_caught():
    assert max(caught for caught, _ in slides(300, 5)) <= 16


def test_a_drop_of_the_stated_size_fails_about_four_times_in_five_and_a_rerun_seldom_passes():
    _, failed, failed_again = power(100, 60)

    assert 0.65 < failed < 0.95 and failed_again > 0.85


NOW = datetime(2026, 6, 1, tzinfo=UTC)


def evaluation(began_hours_ago=0, measured_hours_ago=None, offset=0, **settings):
    campaign = Campaign(evaluate={"plan": {"entries": [{"offset_seconds": offset}]}, **settings})
    campaign.create_time.FromDatetime(NOW - timedelta(hours=began_hours_ago))
    if measured_hours_ago is not None:
        campaign.evaluation.measured_time.FromDatetime(NOW - timedelta(hours=measured_hours_ago))
    return campaign


@pytest.mark.parametrize(
    ("earlier", "asked", "serves"),
    [
        (evaluation(1, 0.9), {}, True),
        (evaluation(2, 1.1), {}, False),
        (evaluation(1, 0.1), {"min_availability": 0.99}, False),
        (evaluation(168), {}, True),
        (evaluation(11), {"recent_only": True, "min_availability": 0.99}, True),
        (evaluation(13), {"recent_only": True}, False),
        (evaluation(168, 0.1), {"recent_only": True}, False),
        (evaluation(30, offset=24 * 3600), {"recent_only": True}, True),
    ],
)
def test_a_retry_is_given_only_a_recent_evaluation(earlier, asked, serves):
    assert retries.serves(earlier, evaluation(**asked), NOW) == serves


@pytest.mark.parametrize(
    ("measured", "recent_only", "serves"), [(0.1, False, False), (None, True, False), (None, False, True)]
)
def test_after_a_later_evaluation_only_an_unfinished_one_goes_on_and_not_for_the_gate(measured, recent_only, serves):
    asked = evaluation(recent_only=recent_only)

    assert retries.serves(evaluation(0.5, measured), asked, NOW, superseded=True) == serves


@pytest.mark.parametrize(("hours", "warnings"), [(1, 0), (168, 1)])
def test_going_on_with_an_old_evaluation_says_when_it_began(hours, warnings):
    retries.take_up(campaign := evaluation(hours), evaluation(min_availability=0.5), NOW)

    assert sum("began on 2026-05-25" in each for each in campaign.warnings) == warnings
    assert campaign.evaluate.min_availability == 0.5
