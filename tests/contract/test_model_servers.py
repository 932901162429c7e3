"""Whole campaigns against scripted servers that have vendors' rules, and what the user is told of their failures."""

import json
import re

import pytest

from hardbank.clients.sdk import HardbankError
from hardbank.services.orchestrator.campaign.causes import most_common
from tests.support import banks
from tests.support.model_server import Reply, error, in_turn
from tests.support.scripts import act
from tests.support.vendor_rules import keeps_reasoning, refuses_tools_with_reasoning

ABOUT_V1 = banks.plain(1, video_id="v1")


def exploring(steps, tool="search_video"):
    """Answers rightly, but only if it can still read the question."""

    def script(request):
        step = int(re.findall(r"Step (\d+) of", request.last_text)[-1])
        if step < steps:
            return act(request, tool, query=f"thing {step}")
        return act(request, "answer", option="A" if "Question:" in request.text_of("user") else "B")

    return script


@pytest.mark.parametrize(("solver", "field"), [("agent", "reasoning_content"), ("json", "reasoning_details")])
def test_the_agent_gives_its_reasoning_back(modelled, solver, field):
    modelled.timeline()
    keeps_reasoning(modelled.model, field)
    modelled.model.script = exploring(3)

    assert modelled.harden(ABOUT_V1, solver=solver).counts == {"filtered_too_easy": 1}
    assert [request.step for request in modelled.model.requests] == [0, 1, 2]


def test_the_writer_gives_its_reasoning_back(modelled):
    modelled.timeline()
    keeps_reasoning(modelled.model, "reasoning_details")
    modelled.model.script = lambda request: "{}" if request.schema == "QuestionReply" else "A"

    modelled.harden(ABOUT_V1, solver="once", writer="agent", rounds=2)

    drafts = [request for request in modelled.model.requests if request.schema == "QuestionReply"]
    assert [request.step for request in drafts[:3]] == [0, 1, 1]


def test_no_tool_is_named_search_and_a_reply_that_says_so_is_understood(modelled):
    modelled.timeline()
    modelled.model.refuse = lambda request: "search" in request.tools and error(400, 'Tool name cannot be "search"')
    modelled.model.script = exploring(2, "search")

    assert modelled.harden(ABOUT_V1).counts == {"filtered_too_easy": 1}
    assert any(event in modelled.model.requests[1].text_of("tool") for event in banks.EVENTS)


@pytest.mark.slow
def test_an_agent_whose_server_drops_the_question_goes_on_with_a_shorter_history(modelled):
    modelled.timeline([cue | {"text": cue["text"] + " and so on" * 30} for cue in banks.timeline()])
    modelled.model.context, modelled.model.script = 3000, exploring(14)

    run = modelled.harden(ABOUT_V1, solver="small-server", max_steps=20)

    assert run.counts == {"filtered_too_easy": 1}
    assert any(request.tokens > 3000 for request in modelled.model.requests)
    assert any("silently cut a prompt" in warning for warning in run.campaign.warnings)
    spent = run.report.spend_by_role
    assert spent["solver"].calls + spent["preflight"].calls == len(modelled.model.requests + modelled.model.preflights)


def test_a_reply_cut_off_with_an_error_is_asked_again_with_more_room(modelled):
    modelled.model.script = in_turn(error(400, "max_tokens or model output limit was reached"), Reply("A"))

    assert modelled.harden(banks.plain(1)).counts == {"filtered_too_easy": 1}
    assert [request.body["max_tokens"] for request in modelled.model.requests] == [4096, 4 * 4096]


def test_a_model_that_cannot_reason_beside_tools_reasons_without_them(modelled):
    modelled.timeline()
    modelled.model.refuse, modelled.model.script = refuses_tools_with_reasoning, exploring(2)

    run = modelled.harden(ABOUT_V1, solver="thinks")

    assert run.counts == {"filtered_too_easy": 1}
    assert {request.body["reasoning_effort"] for request in modelled.model.requests} == {"high"}
    assert json.loads(run.campaign.solver.sent_json)["reasoning_effort"] == "high"


def test_a_setting_that_is_refused_after_the_preflight_is_not_reported_as_sent(modelled):
    modelled.model.script = lambda request: error(400, "No", param="seed") if "seed" in request.body else "A"

    campaign = modelled.harden(banks.plain(2), solver="seeded").campaign

    assert json.loads(campaign.solver.sent_json).keys() == {"max_tokens", "temperature", "response_format"}
    assert any("refused seed after the preflight" in warning for warning in campaign.warnings)


def test_a_preflight_that_fails_counts_against_the_daily_cap(modelled):
    modelled.timeline()
    modelled.model.refuse = lambda request: error(401, "Unknown key")
    for words in ("Unknown key", "daily"):
        with pytest.raises(HardbankError, match=words):
            modelled.harden(ABOUT_V1, solver="one-a-day")


def failing(request):
    number = int(re.search(r"box (\d+)", request.text)[1])
    words = "The moon is in the way" if number == 0 else f"Shard {number} is read-only (request r-{number}f3)"
    return error(400, words) if number < 4 else "A"


def test_a_pause_gives_the_most_common_cause(modelled):
    modelled.model.script = failing

    reason = modelled.harden(banks.plain(6)).campaign.state_reason

    assert reason.startswith("Calls failed, which leaves 4 questions undecided. The most common cause (3 of 4): ")
    assert "is read-only" in reason and "moon" not in reason


def test_an_evaluation_gives_it_too(modelled):
    modelled.model.script = failing

    started = modelled.client.evaluations.start(modelled.bank(banks.plain(6)), target="failing", solver="agent")

    warnings = " ".join(modelled.client.follow(started.campaign_id).campaign.warnings)
    assert re.search(r"Calls failed in \d+ attempts\. The most common cause .*is read-only", warnings)


@pytest.mark.parametrize(
    ("causes", "said"),
    [
        ([], ""),
        (["", ""], ""),
        (["HTTP 500 (id a1).", "HTTP 500 (id b2)."], " The cause: HTTP 500 (id b2)."),
        (["HTTP 502", "HTTP 503", "HTTP 503"], " The most common cause (2 of 3): HTTP 503."),
    ],
)
def test_causes_differ_by_their_words_and_status_but_not_by_their_ids(causes, said):
    assert most_common(causes) == said
