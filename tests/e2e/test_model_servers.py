"""The real command against scripted servers that have vendors' rules, and what it says when their calls fail."""

import itertools
import time

import pytest

from tests.contract.test_model_servers import exploring
from tests.e2e import test_models
from tests.support import banks
from tests.support.console import MARKUP, Visitor
from tests.support.model_server import error
from tests.support.vendor_rules import keeps_reasoning, refuses_tools_with_reasoning

model = test_models.model
pytestmark = pytest.mark.slow

SOLVER = ("--solver", "openai:scripted")


def exploration(hardbank, **profile):
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"openai:scripted": profile}}})
    return (*test_models.about_v1(hardbank, banks.plain(1, video_id="v1")), *SOLVER, "--rounds", 1, "--json")


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning_details"])
def test_reasoning_is_given_back_after_a_kill(hardbank, model, field):
    keeps_reasoning(model, field)
    model.script, command = exploring(4), exploration(hardbank)
    model.hold_after(2)
    running = hardbank.start(*command)
    model.wait_for(3)
    running.kill()
    model.release()

    assert hardbank(*command).json["verdicts"]["filtered_too_easy"] == 1
    assert [request.step for request in model.requests] == [0, 1, 2, 2, 3]
    assert model.requests[2].body == model.requests[3].body


def test_a_question_that_the_server_drops_is_no_miss(hardbank, model):
    command = exploration(hardbank)
    wordy = [cue | {"text": cue["text"] + " and so on" * 30} for cue in banks.timeline()]
    banks.write(hardbank.folder / "materials/v1.json", wordy)
    model.context, model.script = 3000, exploring(14)

    assert hardbank(*command).json["verdicts"]["filtered_too_easy"] == 1
    assert any(request.tokens > 3000 for request in model.requests)


def test_the_effort_outlasts_the_tools_and_is_reported(hardbank, model):
    model.refuse, model.script = refuses_tools_with_reasoning, exploring(2)

    report = hardbank(*exploration(hardbank, reasoning_effort="high")).json

    assert report["verdicts"]["filtered_too_easy"] == 1
    assert {request.body["reasoning_effort"] for request in model.requests} == {"high"}
    assert report["provenance"]["solver"]["sent"]["reasoning_effort"] == "high"


@pytest.mark.parametrize(
    "words",
    [
        "run --solver openai:failing --pilot 6",
        "run --solver openai:scripted --checker openai:failing --preset strict",
        "run --solver openai:scripted --writer openai:failing --target-size 12",
        "evaluate --target t --solver openai:failing --pilot 6",
        "calibrate --solver openai:scripted --solver openai:failing",
    ],
)
def test_the_terminal_gives_the_most_common_cause_and_not_the_first(hardbank, model, words):
    numbers = itertools.count()

    def script(request):
        if request.model != "failing":
            return "B"
        if not next(numbers):
            time.sleep(0.5)  # Until the others are in flight.
            return error(400, "The moon is in the way")
        time.sleep(0.7)
        return error(400, "The shard is read-only")

    model.script, records = script, banks.plain(6, task_type="Plain")
    for number, record in enumerate(records):
        record["video_id"] = f"v{number}"
        banks.write(hardbank.folder / f"materials/v{number}.json", banks.timeline(banks.EVENTS[number:]))
    command, *flags = words.split()
    bank = banks.write(hardbank.folder / "bank.json", records)

    said = hardbank(command, bank, "--materials", "materials", *flags, expect=3).stderr

    cause = said.rpartition("\n\n")[2]  # Before it comes the progress, with each latest failure.
    assert "The shard is read-only" in cause and "moon" not in cause


def test_the_consoles_page_gives_the_cause_as_text(console, modelled):
    modelled.model.script = lambda request: error(400, f"The shard is read-only {MARKUP}")
    hardening = modelled.harden(banks.plain(2)).id
    evaluation = modelled.client.evaluations.start(modelled.bank(banks.plain(2)), target="read-only", solver="agent")
    modelled.client.follow(evaluation.campaign_id)

    for campaign_id in (hardening, evaluation.campaign_id):
        page = Visitor(console).get(f"/campaigns/{campaign_id}").html
        assert "HTTP 400 The shard is read-only" in page and MARKUP not in page
