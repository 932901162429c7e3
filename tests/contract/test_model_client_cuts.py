"""A reply to a prompt that the server cut is never used, and a whole prompt is never taken for a cut one."""

import json
import os
import random
from dataclasses import replace

import pytest

from hardbank.shared.models import errors
from hardbank.shared.models.meter import Meter
from hardbank.shared.models.types import Chat, Image, Message
from tests.contract import test_model_client_support as support
from tests.support.model_server import Reply, Request, error, outage

bench = support.bench


def exploration(steps, words=120, word="clip "):
    turns = [(Message("assistant", (f"Step {at}",)), Message("user", (word * words,))) for at in range(steps)]
    return Chat((Message("system", ("Explore.",)), Message("user", ("Which?",)), *(m for turn in turns for m in turn)))


def counting(monkeypatch, count):
    """The server counts tokens this way."""
    monkeypatch.setattr(Request, "tokens", property(count))


async def is_cut(bench, chat):
    try:
        await bench.ask(chat)
    except errors.ContextOverflowError as refusal:
        assert "silently cut the prompt" in str(refusal)
        return True
    return False


@pytest.mark.parametrize("characters_a_token", [2.2, 4, 6])
async def test_the_first_step_that_loses_the_question_is_noticed(bench, monkeypatch, characters_a_token):
    counting(monkeypatch, lambda request: int(len(request.text) / characters_a_token))
    bench.server.context, lost = 2500, []
    bench.server.script = lambda seen: lost.append("Which?" not in seen.text) or "A"
    found = [await is_cut(bench, exploration(steps, 200)) for steps in range(17)]
    first = lost.index(True)
    # One that is within some hundred tokens of the limit may count as cut too.
    assert not any(found[: first - 1]) and all(found[first:])


async def test_losing_only_the_question_is_noticed(bench):
    chat = exploration(20)
    await bench.ask(chat, temperature=1)
    bench.server.context = bench.server.requests[0].tokens - 1
    assert await is_cut(bench, chat)


async def test_a_single_message_that_is_cut_to_half_the_context_is_noticed(bench, monkeypatch):
    counting(monkeypatch, lambda request: size if (size := len(request.text) // 4) <= 4096 else 2050)
    found = [await is_cut(bench, Chat((Message("user", ("the " * words,)),))) for words in (3000, 3900, 4200, 20_000)]
    assert found == [False, False, True, True]


async def test_a_middle_that_is_dropped_is_noticed(bench, monkeypatch):
    def count(request):
        sizes = [len(json.dumps(message)) // 4 for message in request.messages]
        while sum(sizes) > 3000:
            del sizes[2]
        return sum(sizes)

    counting(monkeypatch, count)
    assert [await is_cut(bench, exploration(steps)) for steps in (10, 19, 40)] == [False, True, True]


async def test_a_server_that_is_started_again_with_a_smaller_context_is_noticed(bench):
    assert not await is_cut(bench, exploration(40))
    bench.server.context = 2048
    assert await is_cut(bench, exploration(40))
    assert await is_cut(bench, exploration(15))


async def test_a_server_that_fails_on_the_filler_is_still_used_and_still_checked(bench):
    bench.server.refuse = lambda request: request.tokens > 5000 and outage()
    bench.server.context = 4096
    assert [await is_cut(bench, exploration(steps)) for steps in (20, 21, 30)] == [False, False, True]
    assert sum(request.tokens > 5000 for request in bench.server.preflights) == 3  # One call's tries.


async def test_reasoning_that_pushes_the_question_out_is_noticed(bench, monkeypatch):
    counting(monkeypatch, lambda request: len(json.dumps(request.messages)) // 4)
    system, task, first, *rest = exploration(3).messages
    thought = replace(first, vendor_state=json.dumps({"reasoning": "so, " * 5000}))
    bench.server.context = 4096
    assert await is_cut(bench, Chat((system, task, thought, *rest)))


async def test_a_reply_that_runs_past_the_context_is_noticed(bench):
    bench.server.context, found = 4096, []
    for written in (2000, 4000):
        bench.server.script = lambda request, n=written: Reply(
            "A", usage={"prompt_tokens": 900, "completion_tokens": n}
        )
        found.append(await is_cut(bench, exploration(5)))
    assert found == [False, True]


async def test_a_server_that_cuts_to_leave_room_for_the_reply_is_judged_with_that_room(bench):
    def leave_room(request, as_seen=bench.server._as_seen):
        bench.server.context = 8192 - request.body["max_tokens"]
        return as_seen(request)

    bench.server._as_seen = leave_room
    bench.server.script = lambda seen: Reply("A", usage={"prompt_tokens": seen.tokens, "completion_tokens": 4000})
    assert [await is_cut(bench, exploration(steps)) for steps in (15, 35)] == [False, True]


async def test_a_refused_test_clears_no_prompt_of_a_server_that_cuts(bench):
    bench.server.context = 2500
    assert await is_cut(bench, exploration(30))
    bench.server.refuse = lambda request: "preflight" in request.text and error(400, "The model is being loaded")
    with pytest.raises(errors.ModelError, match="being loaded"):
        await bench.ask(exploration(30))


async def test_a_gateway_whose_servers_count_differently_gives_no_false_alarm(bench, monkeypatch):
    """The copy with the added words goes to the server with the shorter template."""
    counting(monkeypatch, lambda seen: len(seen.text) // 4 + 200 * ("кошка" in seen.text and " cat " not in seen.text))
    assert not await is_cut(bench, exploration(20, word="кошка "))


async def test_an_outage_on_the_filler_does_not_treble_the_calls_that_follow(bench):
    bench.server.refuse = lambda request: request.tokens > 7000 and outage()
    await bench.ask(exploration(40))
    bench.server.preflights.clear()
    await bench.ask(exploration(20))
    assert not bench.server.preflights


def leaving_out_cached_tokens():
    last = [""]

    def count(request):
        cached, last[0] = len(os.path.commonprefix([last[0], request.text])), request.text  # noqa: RUF071
        return (len(request.text) - cached) // 4

    return count


@pytest.mark.parametrize(
    "count",
    [
        pytest.param(lambda request: len(request.text) // 12, id="a thrifty tokenizer"),
        pytest.param(lambda request: len(request.text), id="a wasteful one"),
        pytest.param(leaving_out_cached_tokens(), id="cached tokens left out"),
        pytest.param(lambda request: 10, id="a made-up count"),
        pytest.param(lambda request: 0, id="no count"),
    ],
)
async def test_no_way_of_counting_gives_a_false_alarm(bench, monkeypatch, count):
    counting(monkeypatch, count)
    choices = random.Random(1)
    for steps in range(0, 40, 4):
        chat = exploration(steps, word=choices.choice(["clip ", "кошка ", "[12.5-13 s] "]))
        frames = Message("user", (Image(b"frame"),) * choices.randrange(9) + ("Go on.",))
        assert not await is_cut(bench, Chat((*chat.messages, frames)))


@pytest.mark.parametrize("refuses_past", [8000, 10**6])
async def test_a_sound_server_is_asked_only_a_few_times_more_and_those_are_paid_for(bench, refuses_past):
    bench.server.refuse = lambda request: request.tokens > refuses_past and error(400, "prompt is too long")
    unused, meter = [], Meter()
    meter.unused = unused.append
    for steps in [*range(40)] * 2:
        await bench.client().chat(exploration(steps), timeout=30, max_tries=1, meter=meter)
    assert 0 < len(bench.server.preflights) <= 3
    answered = [request.tokens for request in bench.server.preflights if request.tokens <= refuses_past]
    assert [reply.input_tokens for reply in unused] == answered
