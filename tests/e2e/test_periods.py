"""Evaluations and their chain through the real command, and through kill -9."""

import json
import re
import time
from pathlib import Path

import pytest

from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.agent import Raw
from tests.support.data import public
from tests.support.model_server import ModelServer
from tests.support.periods import analyst, status, typed

QUESTIONS = {"CW": 1924, "CH": 683, "TN": 895, "TC": 663, "TP": 54, "DO": 305, "DL": 295, "DC": 177}
HGA_RIGHT = {"CW": 904, "CH": 302, "TN": 439, "TC": 348, "TP": 31, "DO": 169, "DL": 214, "DC": 78}
STVQA_RIGHT = {"CW": 877, "CH": 302, "TN": 410, "TC": 348, "TP": 29, "DO": 163, "DL": 194, "DC": 70}


@pytest.fixture
def model(hardbank):
    """The home's default analyst."""
    with ModelServer() as scripted:
        scripted.script = analyst()
        hardbank.env |= {"OPENAI_BASE_URL": scripted.url, "OPENAI_API_KEY": "sk-scripted"}
        hardbank.env["HARDBANK_ANALYST"] = "openai:scripted"
        yield scripted


@pytest.mark.slow
def test_hga_and_then_stvqa_reproduce_the_published_figures(hardbank, server):
    hardbank.env["HARDBANK_SERVER"] = server
    command = ("evaluate", public("nextqa/val.csv"), "--target", "nextqa", "--json", "--solver")

    hga, stvqa = (hardbank(*command, f"recorded:{public(f'nextqa/{name}-val.json')}").json for name in ("hga", "stvqa"))

    for report, right in ((hga, HGA_RIGHT), (stvqa, STVQA_RIGHT)):
        counts = {name: (each["attempts"], each["right"]) for name, each in report["scenarios"].items()}
        assert counts == {name: (QUESTIONS[name], right[name]) for name in QUESTIONS}
    comparison, paired = stvqa["comparison"], stvqa["comparison"]["paired"]
    assert (comparison["triggered_by"], comparison["baseline_campaign_id"]) == ("auto", hga["campaign_id"])
    assert (paired["n"], paired["clusters"], paired["gained"], paired["lost"]) == (4996, 570, 440, 532)
    figures = [round(paired[name], 4) for name in ("delta", "ci_low", "ci_high", "p_value")]
    assert figures == [-0.0184, -0.0314, -0.0054, 0.0035]


@pytest.mark.slow
def test_a_drop_fails_the_gate_and_shows_in_markdown_and_history(hardbank, server, client, agent, tmp_path):
    hardbank.env["HARDBANK_SERVER"] = server
    bank, target = banks.write(tmp_path / "bank.json", typed(12)), tmp_path.name
    first = client.evaluate(bank, target=target, solver=agent.url).campaign.campaign_id
    agent.script = lambda request: "B"
    report = hardbank("evaluate", bank, "--target", target, "--solver", agent.url, "--json").json
    second = report["campaign_id"]

    gated = hardbank("compare", second, "--fail-on-regression", "--json", "--markdown", "c.md", expect=1).json
    backwards = hardbank("compare", first, "--baseline", second, "--fail-on-regression")
    history = hardbank("history", target, "--json").json["periods"]

    assert (report["overall"]["pass_rate"], report["scenarios"]["odd"]["availability"]) == (0, 1)
    assert set(report["overall"]["latency_ms"]) == {"mean", "p50", "p95"}
    assert (gated["status"], gated["triggered_by"], gated["baseline_campaign_id"]) == ("completed", "auto", first)
    assert (gated["paired"]["delta"], gated["paired"]["lost"], len(gated["paired"]["lost_ids"])) == (-1, 12, 12)
    assert "| odd | 6 | -100.00 |" in (tmp_path / "c.md").read_text()
    assert "A significant gain: +100.00 points" in backwards.stdout
    assert [(each["campaign_id"], each["overall"]["pass_rate"]) for each in history] == [(first, 1), (second, 0)]
    assert history[1]["measured_trend"] == "regressing"


@pytest.mark.slow
def test_the_same_command_goes_on_after_a_kill_in_the_window_and_in_each_link(hardbank, agent, model):
    banks.write(hardbank.folder / "bank.json", typed(4))
    banks.write(hardbank.folder / "plan.yaml", [{"scenario": "even"}, {"scenario": "odd", "offset": 2}])
    command = ("evaluate", "bank.json", "--target", "t", "--solver", agent.url, "--plan", "plan.yaml", "--json")
    first = hardbank(*command).json["campaign_id"]
    agent.hold_after(6)

    running = hardbank.start(*command)
    second = running.wait_for(r"Starting campaign (\S+)\.")[1]
    agent.wait_for(6)
    while "waiting for the plan" not in running.stderr and len(agent.requests) == 6:  # A slow run has no wait left.
        time.sleep(0.01)
    running.kill()
    agent.release()
    for answered in (1, 3):
        model.hold_after(answered)
        running = hardbank.start(*command)
        model.wait_for(answered + 1)
        running.kill()
    model.release()
    left = hardbank("campaign", "show", second, "--json").json
    report = hardbank(*command).json

    assert (left["state"], left["analysis"]["status"], left["comparison"]["status"]) == (
        "paused",
        "completed",
        "failed",
    )
    assert (report["campaign_id"], report["overall"]["attempts"]) == (second, 4)
    assert len({request["attempt_id"] for request in agent.requests}) == 8 >= len(agent.requests) - 2
    comparison = report["comparison"]
    assert (comparison["status"], comparison["triggered_by"]) == ("completed", "auto")
    assert comparison["baseline_campaign_id"] == first
    assert report["analysis"] == left["analysis"]
    assert (len(model.requests), report["spend"]["by_role"]["analyst"]["calls"]) == (5, 2)  # Two were in flight.


@pytest.mark.slow
def test_only_a_server_fires_a_schedule_and_after_a_kill_it_finishes_the_chain(hardbank, agent, model):
    bank = banks.write(hardbank.folder / "bank.json", typed(2))
    hardbank("schedule", "add", bank, "--target", "t", "--solver", agent.url, "--cron", "* * * * * *")
    hardbank("evaluate", bank, "--target", "other", "--solver", agent.url, "--analyst", "none")
    assert len(agent.requests) == 2
    model.hold_after(2)

    killed = hardbank.serve()
    model.wait_for(3)
    killed.kill()
    agent.hold_after(6)
    model.release()

    with Client(server=hardbank.serve().address) as client:
        agent.wait_for(7)
        client.evaluations.unschedule(next(client.evaluations.schedules()).schedule_id)
        second, first = client.comparisons.history("t")
        campaigns = list(client.campaigns())
        agent.release()

    assert (status(second.comparison), second.comparison.baseline_campaign_id) == (
        "completed",
        first.campaign.campaign_id,
    )
    assert len(campaigns) == 4
    assert len({request["attempt_id"] for request in agent.requests}) == len(agent.requests)


@pytest.mark.slow
def test_the_lost_questions_are_listed_and_a_second_solver_is_refused(hardbank, agent):
    bank = banks.write(hardbank.folder / "bank.json", typed(3))
    evaluate = ("evaluate", bank, "--target", "prod", "--solver", agent.url)
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"all": {"spec": "leaderboard:all.csv"}}}})
    for several in ((*evaluate, "--solver", "local"), (*evaluate[:-1], "leaderboard:all.csv"), (*evaluate[:-1], "all")):
        assert "hardbank calibrate" in hardbank(*several, expect=2).stderr and not agent.requests

    hardbank(*evaluate)
    agent.script = lambda request: "B" if request["question_id"] == "q1" else "A"
    assert "--only lost" in hardbank(*evaluate).stderr

    _, row = hardbank("answers", "latest", "--only", "lost").stdout.splitlines()
    assert re.match(r"q1 +A +wrong: B\. .* right: A\. .* lost ", row) and typed(3)[1]["question"] in row
    assert [each["right"] for each in hardbank("answers", "latest", "--json").json] == [True, False, True]

    agent.script = lambda request: "B"
    advice = re.search(r"were lost: hardbank (.*)", hardbank(*evaluate, "--bank-name", "renamed").stderr)[1]
    assert [each["question_id"] for each in hardbank(*advice.split(), "--json").json] == ["q0", "q2"]


@pytest.mark.slow
def test_the_gate_stays_red_through_an_outage_and_a_drop_until_it_is_mended_or_accepted(hardbank, agent):
    banks.write(hardbank.folder / "bank.json", typed(30))
    command = ("evaluate", "bank.json", "--target", "t", "--solver", agent.url, "--fail-on-regression", "--out", "out")

    def week(right, answered, expect):
        def reply(request):
            number = int(request["question_id"][1:])
            return "AB"[number >= right] if number < answered else Raw(400)

        agent.script = reply
        return hardbank(*command, "--analyst", "none", expect=expect)

    week(28, 30, expect=0)
    assert "It answered 6 of 30 attempts (20.0%), under 90%." in week(28, 6, expect=1).stderr
    assert "baseline accept" not in week(28, 0, expect=1).stderr
    assert "would not show" in hardbank("compare", "latest", "--fail-on-regression", expect=1).stderr
    assert "The pass rate fell by 66.7 points" in week(8, 30, expect=1).stderr
    week(8, 30, expect=1)
    hardbank("compare", "latest", "--fail-on-regression", expect=1)
    assert "would show a drop of" in week(28, 30, expect=0).stdout
    hardbank("compare", "latest", "--fail-on-regression")

    accept = re.search(r"new level: hardbank (.*)", week(8, 30, expect=1).stderr)[1]
    assert json.loads((hardbank.folder / "out/report.json").read_text())["gate"]["failures"][0]["cause"] == "drop"
    hardbank(*accept.split())
    week(8, 30, expect=0)
    assert "accepted: drop" in hardbank("history", "t").stdout
    hardbank(*command, "--max-calls", 3, expect=3)
    hardbank(*command, "--line", "accelerated", expect=2)


@pytest.mark.slow
def test_a_result_that_nobody_collected_is_handed_on_with_its_time_but_not_next_week(hardbank, agent):
    bank = banks.write(hardbank.folder / "bank.json", typed(4))
    command = ("evaluate", bank, "--target", "t", "--solver", agent.url, "--json")

    def left_behind():
        with Client(home=hardbank.folder / ".hardbank") as client:
            started = client.evaluations.start(bank, target="t", solver=agent.url)
            return client.follow(started.campaign_id).campaign

    first = left_behind()
    retry = hardbank(*command)
    assert (retry.json["campaign_id"], len(agent.requests)) == (first.campaign_id, 4)
    assert f"{first.evaluation.measured_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC" in retry.stderr
    assert "Starting" not in retry.stderr

    second = left_behind()
    hardbank.env |= {"PYTHONPATH": str(Path(banks.__file__).with_name("clock")), "HOURS_AHEAD": "168"}
    assert hardbank(*command).json["campaign_id"] != second.campaign_id
    assert len(agent.requests) == 12


@pytest.mark.slow
def test_a_sample_is_forecast_asked_and_shown_in_the_history(hardbank, agent):
    bank = banks.write(hardbank.folder / "bank.json", typed(200))
    evaluate = ("evaluate", bank, "--target", "prod", "--solver", agent.url, "--sample", 20)
    agent.script = lambda request: "AB"[int(request["question_id"][1:]) % 2]

    assert re.search(r"20 \(this one\) +10.0% +±21", hardbank(*evaluate, "--dry-run").stdout) and not agent.requests
    found = hardbank(*evaluate, "--json").json["estimate"]

    assert (found["pass_rate"], found["asked"], len(agent.requests)) == (0.5, 20, 20)
    assert f"50.0% ({found['ci_low']:.1%} to {found['ci_high']:.1%}) from 20" in hardbank("history", "prod").stdout
