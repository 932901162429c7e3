"""Evaluation campaigns, their plans and their schedules, through gRPC."""

import time

import pytest

from hardbank.clients.sdk import InvalidInputError, NotFoundError, PreconditionError
from hardbank.shared.names import PAUSE_CAUSES, STAGES, STATES
from tests.support import banks
from tests.support.agent import Raw
from tests.support.periods import Periods, status, typed


@pytest.fixture
def periods(modelled, agent):
    return Periods(modelled, agent)


def test_errors_and_missing_answers_cost_availability_and_are_never_wrong(periods, agent):
    replies = {"q0": "A", "q2": "B", "q4": None, "q6": "A"}
    agent.script = lambda request: replies.get(request["question_id"], Raw(400))

    report = periods.report([*typed(8), {"question_id": "bad", "question": "?", "options": ["x", "y"], "answer": "Z"}])

    overall, even, odd = report.metrics.overall, report.metrics.scenarios["even"], report.metrics.scenarios["odd"]
    assert (overall.attempts, overall.answered, overall.errors, overall.pass_rate) == (8, 3, 4, 2 / 3)
    assert (overall.availability, even.availability, odd.availability) == (3 / 8, 3 / 4, 0)
    assert 0 < even.latency_ms.p50 <= even.latency_ms.p95
    assert not (odd.HasField("pass_rate") or odd.HasField("latency_ms"))
    assert {each.title for each in report.analysis.problems} == {"Attempts end in errors", "Replies hold no answer"}
    assert report.analysis.generation.model == "local (rules)"
    assert "Invalid questions" in report.campaign.warnings[0]


def test_repeats_and_overlapping_slices_are_distinct_attempts_and_none_is_reused(periods, agent):
    plan = {
        "slices": {"first": {"question_ids": ["q0", "q1"], "task_types": "even"}},
        "entries": [{"scenario": "even", "count": 3}, {"scenario": "first"}],
    }

    first, second = (periods.report(plan=plan, solver_revision="1") for _ in range(2))

    assert agent.asked == {"q0": 8, "q2": 6}
    assert len({request["attempt_id"] for request in agent.requests}) == 14
    assert (second.calls.attempts_made, second.calls.attempts_reused) == (7, 0)
    assert {name: each.attempts for name, each in first.metrics.scenarios.items()} == {"even": 6, "first": 1}
    story = periods.client.explain(first.campaign.campaign_id, "q0")
    assert sum(decision.name == "trial" for decision in story.decisions) == 4
    assert {decision.trace_id for decision in story.decisions} == {first.campaign.trace_id}
    assert "comparison" in {decision.service for decision in periods.client.campaign_trail(first.campaign.campaign_id)}


def test_a_model_is_called_for_each_repeat(periods):
    periods.model.script = lambda request: "A"

    report = periods.report(solver="once", plan={"entries": [{"scenario": "all", "count": 2}]})

    assert (len(periods.model.requests), report.metrics.overall.right) == (8, 8)


def test_the_official_line_waits_for_an_offset_and_can_be_paused_meanwhile(periods, agent):
    plan = {"window": 7200, "entries": [{"scenario": "even"}, {"scenario": "odd", "offset": 3600}]}
    client, campaign_id = periods.client, periods.start(plan=plan)
    waiting = next(each for each in client.watch(campaign_id) if STAGES[each.checkpoint.stage] == "wait")

    client.pause(campaign_id)
    paused = client.follow(campaign_id)
    resumed = client.resume(campaign_id)
    with pytest.raises(PreconditionError, match="Cancel it"):
        client.delete(campaign_id)
    client.cancel(campaign_id)

    assert waiting.evaluation.due_time.ToSeconds() - waiting.create_time.ToSeconds() == 3600
    assert (STATES[paused.campaign.state], resumed.evaluation.due_time) == ("paused", waiting.evaluation.due_time)
    assert not paused.metrics.scenarios["odd"].HasField("availability")
    assert STATES[client.follow(campaign_id).campaign.state] == "cancelled"
    assert set(agent.asked) == {"q0", "q2"}


def test_the_accelerated_line_compresses_the_window_and_skips_the_chain_with_a_span(periods, agent):
    plan = {"window": 604_800, "entries": [{"scenario": "odd", "offset": 60_480}, {"scenario": "even"}]}

    report = periods.report(plan=plan, line="accelerated")

    campaign = report.campaign
    assert {request["question_id"] for request in agent.requests[2:]} == {"q1", "q3"}
    assert campaign.evaluation.measured_time.ToMilliseconds() - campaign.create_time.ToMilliseconds() >= 500
    assert (status(report.analysis), status(report.comparison), campaign.warnings) == ("none", "none", [])
    spans = {each.name: each for each in periods.client.campaign_trail(campaign.campaign_id)}
    assert "ACCELERATED" in spans["compare"].output_json


def test_a_cap_pauses_an_evaluation_and_the_same_request_goes_on_with_it(periods, agent):
    campaign_id = periods.start(typed(6), max_calls=2, concurrency=1)
    paused = periods.client.follow(campaign_id).campaign

    assert (PAUSE_CAUSES[paused.pause_cause], len(agent.requests)) == ("budget", 2)
    assert periods.run(typed(6)) == campaign_id
    assert len(agent.requests) == len(agent.asked) == 6


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"target": " "}, "target needs a name"),
        ({"line": "fast"}, "no line"),
        ({"analyst": "nobody"}, "no analyst named"),
        ({"analyst": "recorded:p"}, "local, none or openai"),
        ({"plan": {"entries": [{"scenario": "evne"}]}}, 'Did you mean "even"'),
        ({"plan": {"entries": []}}, "at least 1 item"),
        ({"plan": {"entries": [{"scenario": "odd", "cuont": 2}]}}, 'entries.1: unknown key "cuont"'),
        ({"plan": {"entries": [{"scenario": "odd", "count": 0}]}}, "count"),
        ({"plan": {"entries": [{"scenario": "odd", "count": 1001}]}}, "from 1 to 1,000"),
        ({"plan": {"entries": [{"scenario": "odd", "offset": -1}]}}, "offset_seconds"),
        ({"plan": {"window": 5, "entries": [{"scenario": "odd", "offset": 6}]}}, "outside the window"),
        ({"plan": {"window": 10**9}}, "window must be"),
        ({"plan": {"slices": {"none": {"video_ids": ["v"]}}}}, "holds no question"),
        ({"plan": {"entries": [{"scenario": "all", "offset": at, "count": 1000} for at in range(251)]}}, "limit is"),
    ],
)
def test_a_bad_evaluation_is_refused_before_any_call(periods, agent, given, said):
    with pytest.raises(InvalidInputError, match=said):
        periods.start(**given)

    assert not agent.requests


@pytest.mark.slow
def test_a_schedule_starts_campaigns_one_at_a_time_until_it_is_removed(periods, agent, tmp_path):
    evaluations, bank = periods.client.evaluations, banks.write(tmp_path / "bank.json", typed(1))
    agent.hold_after(1)

    schedule = evaluations.schedule(bank, target=periods.target, cron="* * * * * *", solver=agent.url)
    agent.wait_for(2)
    held = next(periods.client.campaigns()).campaign_id
    while f"{held} was still at work" not in next(evaluations.schedules()).last_problem:
        time.sleep(0.1)
    evaluations.unschedule(schedule.schedule_id)
    agent.release()

    second = periods.finish(held)
    assert (second.campaign.evaluation.schedule_id, status(second.comparison)) == (schedule.schedule_id, "completed")
    assert (len(agent.requests), list(evaluations.schedules())) == (2, [])
    with pytest.raises(NotFoundError):
        evaluations.unschedule(schedule.schedule_id)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"cron": "weekly"}, "no cron expression"),
        ({"cron": "0 0 30 2 *"}, "no cron expression"),
        ({"cron": "@weekly", "time_zone": "Mars/Olympus"}, "no time zone"),
        ({"cron": "@weekly", "plan": {"entries": [{"scenario": "x"}]}}, "no scenario"),
    ],
)
def test_a_bad_schedule_is_refused_at_once(periods, agent, tmp_path, given, said):
    with pytest.raises(InvalidInputError, match=said):
        periods.client.evaluations.schedule(
            banks.write(tmp_path / "b.json", typed(1)), target="t", solver=agent.url, **given
        )
