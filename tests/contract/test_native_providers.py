"""What the native providers send, and what they make of each reply and error."""

import asyncio
import json
from dataclasses import replace

import pytest

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.http import open_session
from hardbank.shared.models import errors
from hardbank.shared.models.agent import actions
from hardbank.shared.models.client import ModelClients
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.failure import Cause
from hardbank.shared.models.types import Chat, Image, Message
from hardbank.shared.telemetry.export import Exporter
from tests.contract.test_model_client_support import KEY, Answer, Bench, question
from tests.support.agent import Raw
from tests.support.model_server import HANG_UP, Reply, error, in_turn, outage, spent_quota, tool_call
from tests.support.vendors import open_server

ANTHROPIC = pytest.param("anthropic", marks=pytest.mark.slow)  # Its SDK takes seconds to import.
KINDS = [ANTHROPIC, "gemini", "openai-responses"]
every_vendor = pytest.mark.parametrize("bench", KINDS, indirect=True)
SHARED = "She lifts the crate. " * 300


def only(kind):
    return pytest.mark.parametrize("bench", [ANTHROPIC if kind == "anthropic" else kind], indirect=True)


class NativeBench(Bench):
    def client(self, model="", **settings):
        spec = f"{self.server.kind}:{model or self.server.model_name}"
        return self.clients.get(spec, EndpointSettings(**{"base_url": self.server.url, **settings}))

    @property
    def last(self):
        return self.server.requests[-1]


@pytest.fixture
async def bench(request, monkeypatch):
    with open_server(request.param) as server:
        vendor = request.param.partition("-")[0].upper()
        monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
        monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
        server.key = KEY
        async with open_session() as session:
            yield NativeBench(server, ModelClients(Exporter(), "test", session))


@every_vendor
async def test_the_usual_variables_are_enough_and_no_temperature_is_sent(bench):
    reply = await bench.ask(question(schema=Answer), base_url="", reasoning_effort="high")

    assert (reply.text, reply.ending, reply.reasoning_tokens, reply.usage_estimated) == ("A", "finished", 20, False)
    assert {
        "max_tokens": 4096,
        "reasoning_effort": "high",
        "response_format": "json_schema",
    }.items() <= reply.sent.items()
    assert "temperature" not in json.dumps(bench.last.native) + str(reply.sent)
    assert bench.last.native.get("stream") or "streamGenerateContent" in bench.last.path
    assert bench.last.body["response_format"]["json_schema"]["schema"]["required"] == ["letter"]


@every_vendor
async def test_a_temperature_that_the_model_does_not_take_is_reported_as_left_out(bench):
    reply = await bench.ask(temperature=0.5)
    assert "temperature" not in reply.sent
    assert ["temperature" in change for change in bench.client(temperature=0.5).provider.adaptations] == [True]


@pytest.mark.parametrize(
    ("bench", "model"), [("gemini", "gemini-2.5-flash"), ("openai-responses", "gpt-4.1")], indirect=["bench"]
)
async def test_an_older_model_gets_temperature_0(bench, model):
    assert (await bench.ask(model=model)).sent["temperature"] == 0
    assert bench.client(model).provider.identity()["temperature"] == 0


@only("anthropic")
async def test_a_thinking_budget_comes_on_top_of_the_output_limit(bench):
    reply = await bench.ask(question(max_output_tokens=16), model="claude-haiku-4-5", reasoning_effort="low")
    assert reply.sent["max_tokens"] == reply.sent["reasoning_tokens"] + 16
    with pytest.raises(InvalidInputError, match="must be one of"):
        bench.client(reasoning_effort="hihg")


@only("openai-responses")
async def test_azure_takes_a_header_a_query_and_a_deployment_of_any_name(bench, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-openai-itself")
    azure = {"base_url": f"{bench.server.url}/responses?api-version=preview", "headers_env": {"api-key": "AZURE_KEY"}}
    azure |= {"model": "ours", "reasoning_effort": "high", "temperature": 0.2}
    bench.server.script = in_turn(tool_call("overview"), "B")
    chat = question(tools=(actions.OVERVIEW,))

    first = await bench.ask(chat, **azure)
    second = await bench.ask(answered(chat, first), **azure)

    assert bench.last.path.endswith("/v1/responses?api-version=preview")
    assert "authorization" not in bench.last.native_headers
    assert [item.get("type") for item in bench.last.native["input"][1:3]] == ["reasoning", "function_call"]
    assert (second.sent["reasoning_effort"], second.sent["store"], "temperature" in second.sent) == (
        "high",
        False,
        False,
    )
    assert len(bench.server.breaches) == 1  # The temperature, which was then left out.


@every_vendor
async def test_only_the_profiles_key_is_sent(bench, monkeypatch):
    for variable in ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(variable, "another-key")
    for variable in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "X-Gateway: another-key")
    monkeypatch.setenv("TEAM", "video-team")
    monkeypatch.delenv("UNSET", raising=False)
    bench.server.key = None

    await bench.ask(api_key_env="UNSET", headers_env={"X-Team": "TEAM"})

    assert bench.last.native_headers["x-team"] == "video-team"
    assert not {"authorization", "x-api-key", "x-goog-api-key"} & bench.last.native_headers.keys()
    assert "another-key" not in str(bench.last.native_headers)


@every_vendor
async def test_proxy_settings_that_do_not_apply_stop_nothing(bench, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", bench.server.url.replace("http", "socks4"))
    assert (await bench.ask()).text == "A"


@every_vendor
async def test_a_key_that_the_server_repeats_is_not_shown(bench):
    bench.server.script = lambda request: error(400, f"No team has the key {KEY}")
    with pytest.raises(errors.RequestRefusedError, match=r"No team has the key \[key\]"):
        await bench.ask()


@every_vendor
async def test_streams_and_cache_points_can_be_turned_off(bench):
    chat = Chat((Message("user", (SHARED, "Which?"), cached_parts=1),), cache_key="m")
    reply = await bench.ask(chat, stream=False, cache_points="none")
    assert (reply.text, reply.ending, reply.input_tokens) == ("A", "finished", bench.server.bills[0]["input"])
    assert not bench.last.native.get("stream") and "stream" not in bench.last.path
    assert "cache" not in json.dumps(bench.last.native)


@only("openai-responses")
async def test_a_deployment_gets_cache_points_when_told_and_no_stream_once_that_is_refused(bench):
    refusal = error(400, "Your organization must be verified to stream this model.", param="stream")
    bench.server.script = lambda request: refusal if request.native.get("stream") else "A"
    chat = Chat((Message("user", (SHARED, "Which?"), cached_parts=1),))

    replies = [await bench.ask(chat, model="ours", cache_points="breakpoint") for _ in range(2)]

    assert (len(bench.server.requests), replies[1].cached_tokens > 1000) == (3, True)
    assert "prompt_cache_breakpoint" in json.dumps(bench.last.native)


@every_vendor
async def test_extra_fields_cannot_replace_or_shorten_the_prompt(bench):
    with pytest.raises(InvalidInputError, match="may not hold input, truncation"):
        bench.client(extra_body={"truncation": "auto", "input": "", "seed": 1})


@pytest.mark.parametrize("bench", [ANTHROPIC, "openai-responses"], indirect=True)
async def test_a_prompt_that_another_server_of_the_api_cuts_is_noticed(bench, monkeypatch):
    counted = bench.server.use_cache
    monkeypatch.setattr(bench.server, "use_cache", lambda body: (min(counted(body)[0], 2500), 0, 0))
    assert (await bench.ask(question(SHARED))).text == "A"
    with pytest.raises(errors.ContextOverflowError, match="silently cut the prompt"):
        await bench.ask(question(SHARED * 2))


@only("gemini")
async def test_an_ending_that_is_not_the_models_fault_is_a_failure(bench):
    causes = {"MALFORMED_RESPONSE": "OUTAGE", "MISSING_THOUGHT_SIGNATURE": "REFUSED", "PUP_LIMITED_DISABLED": "BAD_KEY"}
    for reason, cause in causes.items():
        bench.server.script = in_turn(Reply("B", reason))
        failure = await bench.client().provider.send(question())
        assert (failure.cause.name, reason in failure.said) == (cause, True)


@only("openai-responses")
async def test_a_response_that_failed_without_a_cause_is_an_outage(bench):
    def failing(events):
        *earlier, last = events
        return [*earlier, last | {"type": "response.failed", "response": last["response"] | {"status": "failed"}}]

    bench.server.edit_events = failing
    assert (await bench.client().provider.send(question())).cause is Cause.OUTAGE


@only("anthropic")
async def test_refused_reasoning_is_not_dropped_by_a_second_request(bench):
    bench.server.script = lambda request: tool_call("overview")
    reply = await bench.ask(question(tools=(actions.OVERVIEW,)))
    with pytest.raises(errors.RequestRefusedError, match="bound to a different conversation"):
        await bench.ask(answered(question("Another.", tools=(actions.OVERVIEW,)), reply))
    assert (len(bench.server.breaches), len(bench.server.requests)) == (1, 1)


@only("gemini")
async def test_gemini_takes_googles_other_variable_and_extra_fields(bench, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    extra = {"extra_body": {"generationConfig": {"seed": 7}}, "base_url": f"{bench.server.url}/v1beta/openai/"}
    reply = await bench.ask(model="models/gemini-3.8-flash", **extra)
    assert (reply.sent["seed"], reply.sent["max_tokens"], bench.last.model) == (7, 4096, "gemini-3.8-flash")


def answered(chat, reply, *parts, cached=0):
    said = Message("assistant", (reply.text,), tuple(reply.tool_calls), vendor_state=reply.vendor_state)
    result = Message("tool", ("Seen.", *parts), tool_call_id=reply.tool_calls[0].id, cached_parts=cached)
    return replace(chat, messages=(*chat.messages, said, result))


@every_vendor
async def test_what_is_marked_is_read_from_the_cache(bench):
    def about(text):
        return Chat((Message("user", (SHARED, Image(b"frame"), text), cached_parts=2),), cache_key="m" * 100)

    first, second = await bench.ask(about("Which?")), await bench.ask(about("Who?"))

    assert (first.cached_tokens, bool(first.cache_write_tokens)) == (0, bench.server.kind != "gemini")
    assert (second.cache_write_tokens, second.input_tokens - second.cached_tokens < 5) == (0, True)
    assert [first.input_tokens, second.input_tokens] == [bill["input"] for bill in bench.server.bills]
    if bench.server.kind != "gemini":  # Where writes cost extra, what will not be asked again is not written.
        assert not (await bench.ask(question("Other. " + SHARED))).cache_write_tokens


@every_vendor
async def test_a_tools_result_may_hold_images_and_a_cache_point(bench):
    bench.server.script = lambda request: tool_call("overview")
    chat = question(tools=(actions.OVERVIEW,))
    chat = answered(chat, await bench.ask(chat), SHARED, Image(b"frame"), cached=3)

    reply = await bench.ask(chat)
    later = await bench.ask(answered(chat, reply, cached=1))

    assert (bench.last.jpegs, bench.server.breaches) == ([b"frame"], [])
    assert later.cached_tokens == reply.input_tokens


@every_vendor
async def test_only_a_finished_reply_has_calls_or_state(bench):
    cut_off = tool_call("overview")
    cut_off.finish_reason = "length"
    bench.server.script = in_turn(cut_off, Reply("No.", "content_filter"), Reply(None))

    replies = [await bench.ask(question(tools=(actions.OVERVIEW,))) for _ in range(3)]

    assert [reply.ending for reply in replies[:2]] == ["truncated", "refused"]
    assert not any(reply.tool_calls or reply.vendor_state for reply in replies)


@only("gemini")
async def test_a_malformed_call_is_one_mistake_and_a_blocked_prompt_a_refusal(bench):
    bench.server.script = in_turn(Reply("B", "MALFORMED_FUNCTION_CALL"), Reply(None, "blocked"), Reply("B", "OTHER"))
    replies = [await bench.ask(question(tools=(actions.OVERVIEW,))) for _ in range(3)]
    assert [(each.ending, each.text) for each in replies] == [("finished", ""), ("refused", ""), ("unfinished", "B")]


@every_vendor
async def test_a_stream_that_breaks_off_is_an_outage_and_no_answer(bench):
    bench.server.edit_events = lambda events: events[: -2 if bench.server.kind == "anthropic" else -1]
    with pytest.raises(errors.ModelError) as caught:
        await bench.ask(max_tries=1)
    assert type(caught.value) is errors.ModelError


_IN_STREAM = {
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Too busy now"}},
    "gemini": {"error": {"code": 503, "message": "Too busy now", "status": "UNAVAILABLE"}},
    "openai-responses": {"type": "error", "code": "rate_limit_exceeded", "message": "Too busy now", "param": None},
}


@every_vendor
async def test_an_error_in_the_middle_of_a_stream_keeps_its_cause_and_its_words(bench):
    bench.server.edit_events = lambda events: [events[0], _IN_STREAM[bench.server.kind]]
    failure = await bench.client().provider.send(question())
    assert (failure.cause, "Too busy now" in failure.said) == (Cause.THROTTLED, True)


_TOO_LONG = {
    "anthropic": error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    "gemini": error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    "openai-responses": error(400, "Your input exceeds the context window", code="context_length_exceeded"),
}


@every_vendor
async def test_each_error_has_its_cause_after_one_request(bench):
    cases = [
        (outage(), Cause.OUTAGE, "Service unavailable"),
        (error(429, "Slow down", headers={"Retry-After": 7}), Cause.THROTTLED, "Slow down"),
        (error(529, "Overloaded"), Cause.THROTTLED, "Overloaded"),
        (spent_quota(), Cause.QUOTA, ""),
        (error(401, "Wrong key", code="invalid_api_key"), Cause.BAD_KEY, "key"),
        (error(404, code="model_not_found"), Cause.NO_SUCH_MODEL, ""),
        (_TOO_LONG[bench.server.kind], Cause.OVERFLOW, ""),
        (error(400, "Could not process image"), Cause.IMAGES, "Could not process image"),
        (error(400, "max_output_tokens is too large"), None, "max_output_tokens is too large"),
        (error(400, "Something else"), Cause.REFUSED, "Something else"),
        (Raw(307, b"", {"Location": f"{bench.server.url}/elsewhere"}), Cause.REDIRECT, ""),
        (Raw(502, b"<html><h1>Bad Gateway</h1></html>"), Cause.OUTAGE, "Bad Gateway"),
        (Raw(200, b"<html>Sign in</html>"), Cause.OUTAGE, ""),
        (HANG_UP, Cause.OUTAGE, "disconnected"),
    ]
    for number, (reply, cause, words) in enumerate(cases, 1):
        bench.server.script = in_turn(reply)
        failure = await bench.client().provider.send(question(Image(b"frame")))
        assert cause in (None, failure.cause) and words in failure.said, (number, failure)
        assert (len(bench.server.requests), failure.retry_after == 7) == (number, words == "Slow down")


@every_vendor
async def test_our_time_out_and_our_limit_on_a_request_hold(bench):
    await bench.ask()
    with pytest.raises(errors.ContextOverflowError, match="and max_request_mb is"):
        await bench.ask(question(SHARED), max_request_mb=0.001)
    bench.server.hold_after(1)
    with pytest.raises(errors.ModelError, match="no reply within"):
        await bench.ask(timeout=0.2, max_tries=1)
    assert not any(SHARED in request.text for request in bench.server.requests)


@every_vendor
async def test_calls_at_once_each_report_their_own_settings(bench):
    replies = await asyncio.gather(*(bench.ask(question(max_output_tokens=100 + at)) for at in range(6)))
    assert [reply.sent["max_tokens"] for reply in replies] == [*range(100, 106)]


@every_vendor
async def test_the_models_are_listed_and_a_bad_key_is_named(bench):
    bench.server.models = ["other", bench.server.model_name + "-20260101" * (bench.server.kind == "anthropic")]
    assert await bench.client().provider.list_models() == ["other", bench.server.model_name]
    bench.server.key = "another"
    assert (await bench.client().provider.list_models()).cause is Cause.BAD_KEY


# Edits to a second turn's JSON, each with the words in which the server refuses it.
_BREACHES = {
    "anthropic": [
        ('"max_tokens"', '"temperature": 0, "max_tokens"', "Extra inputs"),
        ('"max_tokens": 4096', '"max_tokens": "9"', "should be"),
        ("Which?", "Who?", "bound to a different conversation"),
        ('"tool_use_id": "', '"tool_use_id": "x', "without `tool_result`"),
        ('"additionalProperties": false', '"additionalProperties": true', "explicitly set to false"),
    ],
    "gemini": [
        ('"maxOutputTokens"', '"maxTokens"', "Invalid JSON payload"),
        ('"role": "model"', '"role": "assistant"', "valid role"),
        ('"thoughtSignature"', '"text"', "missing a thought_signature"),
        ('"thoughtSignature": "', '"thoughtSignature": "AAAA', "Corrupted"),
    ],
    "openai-responses": [
        ('"max_output_tokens"', '"max_tokens"', "Extra inputs"),
        ('"store"', '"temperature": 0, "store"', "'temperature' is not supported"),
        ('"encrypted_content": "', '"encrypted_content": "x', "could not be verified"),
        ('"id": "fc_', '"id": "fc_x', "lacks its required 'reasoning'"),
        ('"additionalProperties": false', '"additionalProperties": true', "must be false"),
    ],
}


@every_vendor
async def test_the_server_refuses_what_the_vendor_would(bench):
    bench.server.script = lambda request: tool_call("overview")
    chat = question(tools=(actions.OVERVIEW,))
    await bench.ask(answered(chat, await bench.ask(chat)))
    body, headers = json.dumps(bench.last.native), bench.last.native_headers

    for old, new, words in _BREACHES[bench.server.kind]:
        assert old in body
        assert bench.server.answer(json.loads(body.replace(old, new)), headers).status == 400
        assert words in bench.server.breaches.pop()


@only("openai")
async def test_the_compatible_server_refuses_a_field_that_openai_does_not_have(bench):
    settings = EndpointSettings(base_url=bench.server.url, extra_body={"no_such_field": 1})
    reply = await bench.clients.get(bench.server.spec, settings).chat(question(), timeout=30, max_tries=1)
    assert ("no_such_field" in reply.sent, len(bench.server.breaches)) == (False, 1)
