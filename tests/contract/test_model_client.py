"""The model client against a scripted server: requests, replies, preflight and spans."""

import json
from dataclasses import replace

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.http import open_session
from hardbank.shared.models import errors
from hardbank.shared.models.client import ModelClients
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.preflight import preflight
from hardbank.shared.models.tokens import estimate_tokens
from hardbank.shared.models.typed import parse, parse_arguments
from hardbank.shared.models.types import Completion, Image, Message, Tool, ToolCall
from hardbank.shared.telemetry import export
from hardbank.shared.telemetry.context import Subject, about
from tests.contract import test_model_client_support as support
from tests.contract.test_model_client_support import KEY, Answer, Bench, question
from tests.support.agent import Raw
from tests.support.model_server import ModelServer, Reply, error, in_turn, outage, tool_call, tool_calls

bench = support.bench

ANSWER = Tool("answer", "Gives the answer.", Answer)
FRAMES = (Image(b"first"), Image(b"second"), Image(b"third"))


async def test_a_plain_request_holds_as_few_fields_as_possible(bench):
    reply = await bench.ask()
    (request,) = bench.server.requests
    messages = [{"role": "user", "content": "Which?"}]
    assert request.body == {"model": "m", "messages": messages, "max_tokens": 4096, "temperature": 0}
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert (reply.text, reply.ending, reply.sent) == ("A", "finished", {"max_tokens": 4096, "temperature": 0})


async def test_settings_reach_the_request(bench, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other")
    settings = {"temperature": None, "token_field": "max_completion_tokens", "extra_body": {"seed": 7}}
    chat = question(FRAMES[0], max_output_tokens=9)
    reply = await bench.ask(chat, api_key_env="OTHER_KEY", image_detail="low", **settings)
    (request,) = bench.server.requests
    assert reply.sent == {"max_completion_tokens": 9, "seed": 7}
    assert request.body.keys() - {"model", "messages"} == reply.sent.keys()
    assert request.headers["authorization"] == "Bearer other"
    image = {"url": "data:image/jpeg;base64,Zmlyc3Q=", "detail": "low"}
    assert request.messages[0]["content"][0] == {"type": "image_url", "image_url": image}


async def test_the_environment_gives_the_address_and_a_key_is_optional(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{bench.server.url}/chat/completions?api-version=1")
    monkeypatch.delenv("OPENAI_API_KEY")
    await bench.ask(base_url="")
    assert bench.server.requests[0].path.endswith("/v1/chat/completions?api-version=1")
    assert "authorization" not in bench.server.requests[0].headers


async def test_clients_are_shared_by_equal_settings_only(bench):
    class Profile(EndpointSettings):
        spec: str

    assert bench.clients.get("openai:m", Profile(spec="openai:m", base_url=bench.server.url)) is bench.client()
    assert bench.client(temperature=1) is not bench.client()
    with pytest.raises(InvalidInputError, match="no name"):
        bench.clients.get("openai: ", bench.client().settings)


async def test_a_program_that_changes_the_base_url_in_its_environment_reaches_the_new_server(bench, monkeypatch):
    await bench.ask(base_url="")
    with ModelServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        await bench.ask(base_url="")
    assert (len(bench.server.requests), len(other.requests)) == (1, 1)


@pytest.mark.parametrize("mode", ["json_schema", "json_object", "none"])
async def test_the_schema_is_in_the_prompt_since_a_server_may_ignore_the_format(bench, mode):
    bench.server.script = lambda request: 'Here it is:\n```json\n{"letter": "B"}\n```'
    reply = await bench.ask(question(schema=Answer), response_format=mode)
    (request,) = bench.server.requests
    assert parse(reply, Answer).letter == "B"
    assert '"letter"' in request.text and "JSON" in request.text and request.text.endswith("Which?")
    assert request.body.get("response_format", {"type": "none"})["type"] == mode
    assert request.schema == ("Answer" if mode == "json_schema" else None)


async def test_tool_calls_go_round_with_their_images_and_signatures(bench):
    calls = tool_calls(("answer", {"letter": "B"}), ("answer", "{letter: 'C'"))
    calls.message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "abc"}}
    bench.server.script = in_turn(calls, "done")
    chat = question(tools=(ANSWER,), schema=Answer)
    first, second = Completion.model_validate_json((await bench.ask(chat)).model_dump_json()).tool_calls
    assert [parse_arguments(call, Answer).letter for call in (first, second)] == ["B", "C"]

    history = (
        Message("assistant", (), (first, second)),
        Message("tool", ("At 3 s:", FRAMES[0]), tool_call_id=first.id),
        Message("tool", ("At 9 s:", FRAMES[1]), tool_call_id=second.id),
        Message("user", ("Go on.",)),
    )
    await bench.ask(replace(chat, messages=chat.messages + history))
    request = bench.server.requests[1]
    assert [message["role"] for message in request.messages] == ["user", "assistant", "tool", "tool", "user"]
    assert request.parts()[-5:] == ["At 3 s:", b"first", "At 9 s:", b"second", "Go on."]
    echoed = request.messages[1]["tool_calls"]
    assert echoed[0]["extra_content"] == {"google": {"thought_signature": "abc"}}
    assert json.loads(echoed[1]["function"]["arguments"]) == {"unparsed": "{letter: 'C'"}
    assert request.tools == ["answer"] and "response_format" not in request.body


async def test_tool_calls_without_ids_or_in_older_forms_are_read(bench):
    function = {"name": "answer", "arguments": {"letter": "B"}}
    bench.server.script = in_turn(
        Reply(tool_calls=[{"function": function}] * 2), Reply(None, "function_call", function_call=function)
    )
    calls = (await bench.ask()).tool_calls + (await bench.ask()).tool_calls
    assert len({call.id for call in calls}) == 3
    assert {replace(call, id="") for call in calls} == {ToolCall("", "answer", '{"letter": "B"}')}


async def test_a_tool_call_that_was_cut_off_is_no_call(bench):
    cut, relabelled = (tool_calls(("answer", '{"letter": "B')) for _ in range(2))
    cut.finish_reason, relabelled.usage = "length", {"prompt_tokens": 5, "completion_tokens": 4096}
    bench.server.script = in_turn(cut, relabelled)
    for reply in (await bench.ask(), await bench.ask()):
        assert (reply.ending, reply.tool_calls) == ("truncated", [])


PARTS = [{"type": "thinking", "text": "A?"}, {"type": "text", "text": "Answer: "}, {"type": "text", "text": "B"}]


@pytest.mark.parametrize(
    ("reply", "text", "ending"),
    [
        (Reply("<think>Perhaps the answer is B, unless", "length"), "", "truncated"),
        (Reply("<think>Perhaps the answer is B, unless"), "", "unfinished"),
        (Reply("", "length", reasoning="It is B"), "", "truncated"),
        (Reply(None, "length", reasoning_content="It is B"), "", "truncated"),
        (Reply(None, reasoning="It is B"), "", "finished"),
        (Reply("   "), "", "finished"),
        (Reply("<think>A?</think>\nB", reasoning_content="A?"), "B", "finished"),
        (Reply("Maybe A.</think>B"), "B", "finished"),
        (Reply('{"cue": "[thinking] Hm"}'), '{"cue": "[thinking] Hm"}', "finished"),
        (Reply(PARTS), "Answer: B", "finished"),
        (Reply("B\0 \ud83d", "STOP"), "B ?", "finished"),
        (Reply(None, refusal="I cannot help"), "", "refused"),
        (Reply(None, "content_filter"), "", "refused"),
        (Reply("B", "paused"), "B", "unfinished"),
        (Reply("B", None), "B", "unfinished"),
        (Raw(body=b'{"choices": [{"finish_reason": "SAFETY"}]}'), "", "refused"),
        (error(400, "The prompt was filtered", code="content_filter"), "", "refused"),
    ],
)
async def test_only_what_follows_the_reasoning_of_a_finished_reply_can_answer(bench, reply, text, ending):
    bench.server.script = lambda request: reply
    completion = await bench.ask()
    assert (completion.text, completion.ending) == (text, ending)
    assert len(bench.server.requests) == 1
    assert Completion.model_validate_json(completion.model_dump_json()) == completion


DETAILS = {"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 3}}


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"total_tokens": 15, **DETAILS}, (10, 5, 4, 3)),
        ({"total_tokens": 115, "prompt_tokens_details": None}, (10, 105, 0, 100)),
    ],
)
async def test_reported_usage_is_kept_with_unlisted_thinking(bench, usage, counts):
    bench.server.script = lambda request: Reply("B", usage={"prompt_tokens": 10, "completion_tokens": 5, **usage})
    reply = await bench.ask()
    assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.reasoning_tokens) == counts
    assert not reply.usage_estimated


@pytest.mark.parametrize(
    "usage", [{}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": -1, "total_tokens": "many"}]
)
async def test_missing_usage_is_estimated_so_that_caps_bind(bench, usage):
    bench.server.script = in_turn(Reply("B", usage=usage, reasoning="hm " * 100), Reply("", "length", usage=usage))
    chat = question(*FRAMES)
    reply = await bench.ask(chat)
    assert reply.usage_estimated and reply.input_tokens == estimate_tokens(chat) > 1000
    assert 50 < reply.output_tokens < 150
    assert (await bench.ask()).output_tokens == 4096


async def test_a_request_past_a_set_limit_is_refused_whole_and_unsent(bench):
    with pytest.raises(errors.ImagesRefusedError, match="3 images, and its max_images is 2"):
        await bench.ask(question(*FRAMES), max_images=2)
    with pytest.raises(errors.ContextOverflowError, match="max_request_mb"):
        await bench.ask(question(Image(bytes(10_000))), max_request_mb=0.01)
    await bench.ask(question(*FRAMES), max_images=3)
    assert [request.jpegs for request in bench.server.requests] == [[b"first", b"second", b"third"]]


async def checked(bench, images=6, tools=True, **settings):
    return await preflight(bench.client(**settings), images=images, tools=tools, timeout=30)


async def test_preflight_passes_a_sound_server_in_few_calls(bench):
    found = await checked(bench)
    assert (found.tools, found.warnings, found.calls) == (True, [], 5)
    assert [len(request.images) for request in bench.server.preflights] == [0, 1, 6, 0, 1]
    assert found.input_tokens == sum(request.tokens for request in bench.server.preflights)
    assert found.output_tokens and not bench.server.requests
    assert (await checked(bench, images=0, tools=False)).calls == 1


def beyond(images, reply):
    return lambda request: reply if len(request.jpegs) > images else None


@pytest.mark.parametrize(
    ("server", "reason", "advice"),
    [
        ({"key": "another"}, "BAD_KEY", "refused the key in OPENAI_API_KEY"),
        ({"models": ["other"]}, "NO_SUCH_MODEL", "Check the model's name"),
        ({"refuse": beyond(-1, outage())}, "MODEL_UNREACHABLE", "server is up"),
        ({"refuse": beyond(-1, error(400, "maximum context length is 4096"))}, "CONTEXT_OVERFLOW", "max_output_tokens"),
        ({"refuse": beyond(0, error(500, "image input is not supported"))}, "IMAGES_REFUSED", "vision model"),
        ({"refuse": beyond(0, error(500, headers={"Retry-After": 0}))}, "MODEL_FAILED", "vision model"),
        ({"refuse": beyond(1, error(400, "At most 1 image(s) may be provided"))}, "IMAGES_REFUSED", "fewer"),
        ({"refuse": beyond(4, error(400, "prompt is too long"))}, "CONTEXT_OVERFLOW", "6 frames do not fit"),
        ({"keeps_images": 0}, "IMAGES_REFUSED", "ignores images"),
        ({"keeps_images": 5}, "FRAMES_DROPPED", "drops the earliest of 6 frames.*OLLAMA_CONTEXT_LENGTH"),
        ({"keeps_images": 2, "reads_images": False}, "FRAMES_DROPPED", "drops the earliest"),
    ],
)
async def test_preflight_says_what_to_change(bench, server, reason, advice):
    vars(bench.server).update(server)
    with pytest.raises(PreconditionError, match=advice) as refused:
        await checked(bench)
    assert refused.value.reason == reason and KEY not in str(refused.value)


async def test_preflight_names_a_wrong_path(bench):
    with pytest.raises(PreconditionError, match="ends in /v1"):
        await checked(bench, base_url=bench.server.url.removesuffix("/v1"))


def refusing(field, reply):
    return lambda request: reply if field in request.body else None


@pytest.mark.parametrize(
    ("server", "tools", "warning"),
    [
        ({"reads_images": False}, True, "though the server counts them all"),
        ({"keeps_images": 2, "counts": False}, True, "may not be getting them all"),
        ({"counts": False}, True, "spending is estimated"),
        ({"drops_tools": True}, False, "silently drops tools"),
        ({"refuse": refusing("tools", error(400, "m does not support tools"))}, False, "does not support tools"),
        ({"refuse": refusing("temperature", error(400, param="temperature"))}, True, "may be noise"),
    ],
)
async def test_preflight_warns_of_what_a_campaign_can_live_with(bench, server, tools, warning):
    vars(bench.server).update(server)
    found = await checked(bench)
    assert found.tools is tools
    assert warning in found.warnings[-1]


@pytest.mark.parametrize("with_content", [False, True])
async def test_each_call_is_one_span_and_content_leaves_only_on_request(bench, monkeypatch, with_content):
    spans = InMemorySpanExporter()
    monkeypatch.setattr(export, "_otlp_processor", lambda: SimpleSpanProcessor(spans))
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setenv("HARDBANK_TRACE_CONTENT", str(with_content))
    busy = error(503, "Which?", headers={"Retry-After": 0})
    bench.server.script = in_turn(busy, tool_call("answer", letter="secret"), error(401, f"Which? {KEY}"))
    exporter = export.Exporter()
    async with open_session() as session:
        clients = ModelClients(exporter, "agent-gate", session)
        with about(Subject("c1", 1, "q1")), exporter.tracer("agent-gate").start_as_current_span("gate") as gate:
            reply = await Bench(bench.server, clients).ask(question(FRAMES[0], schema=Answer))
        with pytest.raises(errors.ModelHaltedError):
            await Bench(bench.server, clients).ask()
    good, _, failed = spans.get_finished_spans()
    assert (good.name, good.kind, good.parent.span_id) == ("chat m", SpanKind.CLIENT, gate.context.span_id)
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.max_tokens": 4096,
        "gen_ai.request.temperature": 0,
        "gen_ai.output.type": "json",
        "gen_ai.response.id": reply.response_id,
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": bench.server.input_tokens,
        "gen_ai.usage.output_tokens": bench.server.output_tokens,
        "server.address": "127.0.0.1",
        "hardbank.question.id": "q1",
    }
    assert {name: good.attributes[name] for name in expected} == expected
    assert [event.name for event in good.events] == ["retry"]
    assert (failed.attributes["error.type"], failed.status.status_code) == ("BAD_KEY", StatusCode.ERROR)
    exported = good.to_json() + failed.to_json()
    assert ("Which?" in exported, "secret" in exported, KEY in exported) == (with_content, with_content, False)
