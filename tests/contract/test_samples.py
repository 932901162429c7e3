"""Sampled evaluations: their series, their estimate and their forecast, through gRPC and the console."""

import json
import random

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.documents.campaigns import report_document
from tests.support import banks
from tests.support.agent import Raw
from tests.support.console import Visitor
from tests.support.periods import Periods, typed


@pytest.fixture
def periods(modelled, agent):
    return Periods(modelled, agent)


def asked(periods, report):
    return {each["question_id"] for each in periods.client.evaluations.answers(report.campaign.campaign_id)}


@pytest.mark.slow
def test_a_series_keeps_its_questions_when_the_bank_is_reordered_changed_or_cut(periods, agent):
    agent.script = lambda request: "B" if int(request["question_id"][1:]) % 2 else "A"
    records = typed(200)
    first = periods.report([{"question": "?", "options": ["x", "y"], "answer": "Z"}, *records], sample=20)

    found, sample = report_document(first)["estimate"], asked(periods, first)
    assert (found["pass_rate"], found["asked"], found["questions"]) == (0.5, 20, 200)
    assert found["ci_low"] < 0.45 < 0.55 < found["ci_high"]
    assert agent.asked == dict.fromkeys(sample, 1) and "Invalid questions" in first.campaign.warnings[0]
    for other in ({}, {"sample": 10}):
        assert not periods.report(records[:12], **other).comparison.baseline_campaign_id

    reordered = periods.report(random.Random(0).sample(records, 200), sample=20)
    assert (reordered.comparison.baseline_campaign_id, reordered.comparison.paired.overall.n) == (
        first.campaign.campaign_id,
        20,
    )
    assert not reordered.campaign.warnings

    cut = periods.report(records[:8], sample=20)
    assert (cut.metrics.estimate.ci_low, cut.metrics.estimate.ci_high, cut.metrics.estimate.asked) == (0.5, 0.5, 8)
    assert "takes all 8 questions" in cut.campaign.warnings[-1]

    lost = min(sample)
    changed = [each for each in records if each["question_id"] != lost] + [typed(201)[200] | {"task_type": "new"}]
    later = periods.report(changed, sample=20)
    assert len(asked(periods, later)) == 20 and asked(periods, later) >= sample - {lost}
    assert later.campaign.evaluation.plan_fingerprint == first.campaign.evaluation.plan_fingerprint
    assert "so 19 of the sample's 20 questions were asked then too" in later.campaign.warnings[0]


@pytest.mark.slow
def test_a_calibration_guides_a_new_series_and_leaves_a_running_one_its_questions(periods, agent, tmp_path):
    """Every fifth question is hard for all, and nothing but the calibration says which."""
    client, name = periods.client, periods.target
    agent.script = lambda request: "A" if int(request["question_id"][1:]) % 5 else "B"
    rows = [f"q{at},{'A,A,A' if at % 5 else 'B,C,B'}" for at in range(200)]
    (board := tmp_path / "board.csv").write_text("\n".join(["question_id,one,two,three", *rows]))
    before = periods.report(typed(200), sample=20, bank_name=name)

    client.calibrate(tmp_path / "bank.json", solver=f"leaderboard:{board}", bank_name=name)
    forecast = client.evaluations.estimate(tmp_path / "bank.json", target=name, sample=20, bank_name=name)
    after, guided = (periods.report(typed(200), sample=size, bank_name=name) for size in (20, 30))

    assert (after.comparison.paired.overall.n, after.metrics.estimate) == (20, before.metrics.estimate)
    assert "before the bank was calibrated" in forecast.assumptions[-1]
    assert [each.campaign.evaluation.sample.calibrated for each in (after, guided)] == [False, True]
    assert (guided.metrics.overall.right, guided.metrics.estimate.pass_rate) == (24, pytest.approx(0.8))


def test_a_plan_is_applied_to_the_sample_and_an_error_widens_the_interval(periods, agent):
    agent.script = lambda request: Raw(400) if int(request["question_id"][1:]) < 50 else "A"
    slices = {"rare": {"question_ids": ["q98"]}}
    plan = {"slices": slices, "entries": [{"scenario": "even", "count": 2}, {"scenario": "rare", "offset_seconds": 1}]}

    report = periods.report(typed(100), sample=10, plan=plan, line="accelerated")

    found = report.metrics.estimate
    assert set(agent.asked.values()) == {2} and not any(int(name[1:]) % 2 for name in agent.asked)
    assert (found.asked, found.questions, found.answered, found.failed, found.pass_rate) == (10, 50, 5, 5, 1)
    assert found.ci_low < 0.5
    assert list(report.campaign.warnings) == [
        "The sample holds no question of these scenarios: rare.",
        "Calls failed in 10 attempts. The cause: HTTP 400.",
    ]


@pytest.mark.parametrize("size", [0, -1, 0.5, "ten", True, 100_001, 2**40])
def test_a_size_that_is_no_count_is_refused(periods, agent, size):
    with pytest.raises(InvalidInputError, match="sample"):
        periods.start(sample=size)
    assert not agent.requests


def test_a_forecast_counts_the_samples_calls_and_asks_nothing(periods, tmp_path):
    bank, evaluations = banks.write(tmp_path / "bank.json", typed(400)), periods.client.evaluations

    whole, part = (
        evaluations.estimate(bank, target=periods.target, solver="agent", **more) for more in ({}, {"sample": 40})
    )

    assert (whole.questions, whole.total.likely.calls, part.questions, part.total.likely.calls) == (400, 400, 40, 40)
    margins = {each.size: round(each.margin * 100) for each in part.precision}
    assert margins == {40: 15, 100: 9, 300: 3, 400: 0}
    assert not periods.model.requests and not list(periods.client.comparisons.history(periods.target))


@pytest.mark.slow
def test_the_console_forecasts_starts_and_schedules_a_sample_and_shows_its_estimate(periods, console):
    visitor, files = Visitor(console), [("bank", "bank.json", json.dumps(typed(120)).encode())]
    files.append(("predictions", "p.json", json.dumps({f"q{at}": "AB"[at % 2] for at in range(120)}).encode()))
    fields = {"target": periods.target, "solver": "upload:", "sample": 12, "analyst": "local"}

    assert "12 (this one) 10.0% ±" in visitor.upload("/campaigns/evaluate", files, estimate=1, **fields).text
    campaign_id = visitor.upload("/campaigns/evaluate", files, **fields).path.rpartition("/")[2]
    periods.finish(campaign_id)
    listed = visitor.upload("/campaigns/schedule", files, cron="0 0 1 1 *", time_zone="UTC", **fields)

    [schedule] = [each for each in periods.client.evaluations.schedules() if each.evaluate.target == periods.target]
    periods.client.evaluations.unschedule(schedule.schedule_id)
    assert schedule.evaluate.sample == 12
    assert "Whole bank, estimated 50.0%" in visitor.get(f"/campaigns/{campaign_id}").text
    assert "estimated at 50.0%" in visitor.get(f"/campaigns/{campaign_id}/files/report.html").text
    assert "a sample of 12" in listed.text
    assert "whole bank 50.0%" in visitor.get("/history", target=periods.target).text
