"""`hardbank calibrate` and the calibrated preset, in real processes."""

import json

import pytest

from tests.support import banks, panels


@pytest.fixture
def files(hardbank):
    banks.write(hardbank.folder / "bank.json", panels.bank())
    return ["bank.json", "--solver", panels.leaderboard(hardbank.folder / "board.csv", range(1, 6))]


@pytest.mark.slow
def test_it_prints_the_ranking_and_leads_to_the_suspects(hardbank, files):
    told = hardbank("calibrate", *files, "--review", 2, "--out", "out").stdout

    report = hardbank("campaign", "show", "latest", "--json").json
    assert report == json.loads((hardbank.folder / "out" / "report.json").read_text())
    assert all(each["ci_low"] < each["accuracy"] < each["ci_high"] for each in report["models"])
    places = [told.index(each["name"]) for each in report["models"]]
    assert (len(places), places) == (5, sorted(places))
    suspect = hardbank("review", "list", "--json").json[0]["question_id"]
    assert suspect in told.partition("most suspect")[2]
    assert "model-1" in hardbank("explain", "latest", suspect).stdout
    listed = hardbank("review", "list").stdout
    assert (suspect in listed, "pick" in listed, "key" in listed) == (True, False, False)


@pytest.mark.slow
def test_files_that_another_kind_of_campaign_left_are_kept_and_named(hardbank, files):
    first = hardbank("run", *files, "--preset", "calibrated", "--review-share", 0, "--out", "out")
    second = hardbank("calibrate", *files, "--out", "out")

    assert "earlier campaign" not in first.stderr
    assert "(target" not in first.stdout
    assert "not described by this report: accepted_questions_final.json, verdicts.jsonl." in second.stderr
    assert (hardbank.folder / "out" / "accepted_questions_final.json").exists()


def test_ill_fitting_predictions_are_refused_before_there_is_a_home(hardbank, files):
    banks.write(hardbank.folder / "other.json", {f"x{number}": "A" for number in range(100)})

    refusal = hardbank("calibrate", *files, "--solver", "recorded:other.json", expect=2).stderr

    assert "other: its predictions answer none of the bank's questions" in refusal
    assert not (hardbank.folder / ".hardbank").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("command", "code"), [(["calibrate"], 0), (["run", "--preset", "calibrated"], 3)])
def test_a_kill_repeats_only_the_calls_in_flight_and_changes_no_result(hardbank, files, agent, command, code):
    agent.script = panels.as_agent(0)
    arguments = [*command, *files, "--solver", agent.url, "--concurrency", 4]
    hardbank(*arguments, "--out", "unbroken", "--home", "other", expect=code)
    calls = len(agent.requests)
    agent.requests.clear()
    agent.hold_after(40)

    running = hardbank.start(*arguments)
    agent.wait_for(44)
    running.kill()
    agent.release()
    hardbank(*arguments, "--out", "out", expect=code)

    assert len(agent.requests) <= calls + 4
    for name in ("items.jsonl", "verdicts.jsonl") if code else ("items.jsonl",):
        assert (hardbank.folder / "out" / name).read_text() == (hardbank.folder / "unbroken" / name).read_text()
