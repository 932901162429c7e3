"""The compatible client against scripted servers, each with one of the rules that vendors have."""

import json
import socket
import ssl
import time
from dataclasses import replace

import pytest
import trustme
from pydantic import BaseModel, Field

from hardbank.services.mirror_gen.model.replies import CriticReply, MirrorReply, QuestionReply
from hardbank.shared import http
from hardbank.shared.errors import PreconditionError
from hardbank.shared.models import errors
from hardbank.shared.models.agent.actions import LOOK, OVERVIEW, SEARCH
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.openai import provider
from hardbank.shared.models.preflight import preflight
from hardbank.shared.models.schemas import json_schema
from hardbank.shared.models.types import Chat, Completion, Image, Message, Rehearsal
from tests.contract import test_model_client_support as support
from tests.contract.test_model_client_support import Answer, question
from tests.support.agent import Raw
from tests.support.model_server import (
    HANG_UP,
    ModelServer,
    Reply,
    error,
    events,
    in_turn,
    outage,
    tool_call,
    tool_calls,
)
from tests.support.vendor_rules import keeps_reasoning, refuses_tools_with_reasoning

bench = support.bench

AGENT = question(tools=(OVERVIEW, SEARCH, LOOK))


def named(bench, model, **settings):
    return bench.clients.get(f"openai:{model}", EndpointSettings(base_url=bench.server.url, **settings))


async def ask(client, chat):
    return await client.chat(chat, timeout=30, max_tries=1)


def second_turn(reply):
    reply = Completion.model_validate_json(reply.model_dump_json())
    said = Message("assistant", (reply.text,), tuple(reply.tool_calls), vendor_state=reply.vendor_state)
    results = [Message("tool", ("Nothing.",), tool_call_id=call.id) for call in reply.tool_calls]
    return replace(AGENT, messages=(*AGENT.messages, said, *results))


def containing(word, reply):
    return lambda request: reply if word in json.dumps(request.body) else None


class TestReasoning:
    @pytest.mark.parametrize("stream", [False, True])
    @pytest.mark.parametrize(
        "state",
        [
            {"reasoning_content": "First the overview, then the frames."},
            {"reasoning_content": ""},
            {"reasoning": "First the overview."},
            {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2ln", "id": "call_1", "index": 0}]},
            {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]},
            {"extra_content": {"google": {"thought_signature": "c2ln"}}},
        ],
    )
    async def test_it_is_sent_back_unchanged(self, bench, state, stream):
        first = tool_call("overview")
        first.message |= state
        bench.server.script = in_turn(first, "B")
        await bench.ask(second_turn(await bench.ask(AGENT, stream=stream)), stream=stream)
        assert bench.server.requests[1].messages[1].items() >= state.items()

    async def test_a_turn_that_was_stored_without_it_still_goes_on(self, bench):
        bench.server.script = lambda request: tool_call("overview")
        chat = second_turn(await bench.ask(AGENT))
        keeps_reasoning(bench.server, "reasoning_content", checks_value=False)
        assert (await bench.ask(chat, max_tries=1)).tool_calls

    @pytest.mark.parametrize(
        ("field", "words"),
        [
            ("reasoning", "'messages.1' : for 'role:assistant' property 'reasoning' is unsupported"),
            ("reasoning_content", "Please remove the reasoning_content from your message"),
        ],
    )
    async def test_a_server_that_will_not_have_it_back_is_sent_none(self, bench, field, words):
        bench.server.script = lambda request: Reply("B", **{field: "Hm."})
        bench.server.refuse = containing(f'"{field}"', error(400, words))
        assert (await bench.ask(second_turn(await bench.ask(AGENT)), max_tries=1)).text == "B"

    async def test_the_effort_is_never_given_up(self, bench):
        bench.server.refuse = refuses_tools_with_reasoning
        for settings in ({"reasoning_effort": "high"}, {"extra_body": {"reasoning_effort": "high"}}):
            with pytest.raises(errors.ToolsUnsupportedError):
                await bench.ask(AGENT, **settings)
            assert (await bench.ask(**settings)).sent["reasoning_effort"] == "high"
        bench.server.refuse = lambda request: error(400, "'xhigh' is not supported", param="reasoning_effort")
        with pytest.raises(errors.RequestRefusedError, match="Change reasoning_effort in its profile"):
            await bench.ask(reasoning_effort="xhigh")

    @pytest.mark.parametrize(
        ("model", "settings", "temperature"),
        [
            ("gemini-3-pro-preview", {}, None),
            ("google/gemini-3.5-flash", {}, None),
            ("gemini-3-pro-preview", {"temperature": 0}, 0),
            ("gemini-2.5-pro", {}, 0),
            ("m", {"reasoning_effort": "low"}, None),
            ("m", {"reasoning_effort": "none"}, 0),
        ],
    )
    async def test_a_reasoning_model_keeps_its_temperature_unless_one_is_set(self, bench, model, settings, temperature):
        client = named(bench, model, **settings)
        await ask(client, question())
        assert bench.server.requests[0].body.get("temperature") == temperature
        assert client.provider.identity()["temperature"] == temperature


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


class TestStreams:
    async def test_a_streamed_reply_is_the_same_as_a_whole_one(self, bench):
        reply = tool_calls(("look", {"start": 1, "end": 2}), ("search_video", {"query": "猫 and\u2028dog"}))
        reply.message |= {"content": "Let me look.", "reasoning_content": "It may be at the start."}
        bench.server.script = lambda request: reply
        whole, streamed = [await bench.ask(AGENT, stream=stream) for stream in (False, True)]
        assert streamed.model_dump(exclude={"response_id"}) == whole.model_dump(exclude={"response_id"})
        assert [request.body.get("stream") for request in bench.server.requests] == [None, True]

    async def test_pieces_of_reasoning_are_joined_and_calls_without_an_index_are_not(self, bench):
        pieces = [{"text": "Hm, "}, {"text": "so."}, {"text": "", "signature": "c2ln"}, {"text": "And."}]
        calls = [{"id": name, "function": {"name": "overview", "arguments": "{}"}} for name in "ab"]
        bench.server.script = lambda request: events(
            *(delta(reasoning_details=[{"type": "reasoning.text", "index": 0} | piece]) for piece in pieces),
            *(delta(tool_calls=[call]) for call in calls),
            delta("tool_calls"),
        )
        reply = await bench.ask(AGENT, stream=True)
        blocks = json.loads(reply.vendor_state)["reasoning_details"]
        assert [(block["text"], block.get("signature")) for block in blocks] == [("Hm, so.", "c2ln"), ("And.", None)]
        assert [(call.id, call.arguments) for call in reply.tool_calls] == [("a", "{}"), ("b", "{}")]

    @pytest.mark.parametrize(
        ("rest", "words"),
        [
            ((), "broke off"),
            (("[DONE]",), "broke off"),
            (('{"choices": [{"del', delta("stop")), "broke off"),
            (({"error": {"code": 502, "message": "the upstream died"}},), "the upstream died"),
            (({"choices": [{"finish_reason": "error", "error": {"message": "it fell over"}}]},), "it fell over"),
        ],
    )
    async def test_a_stream_that_breaks_off_is_no_reply(self, bench, rest, words):
        bench.server.script = lambda request: events(delta(content="A"), *rest)
        with pytest.raises(errors.ModelError, match=words):
            await bench.ask(stream=True, max_tries=1)

    @pytest.mark.parametrize(
        "words",
        [
            "This model only support stream mode, please enable the stream parameter to access the model.",
            "parameter.enable_thinking must be set to false for non-streaming calls",
        ],
    )
    async def test_a_model_that_only_streams_is_streamed_and_keeps_its_thinking(self, bench, words):
        bench.server.refuse = lambda request: None if request.body.get("stream") else error(400, words)
        reply = await bench.ask(max_tries=1, extra_body={"enable_thinking": True})
        assert (reply.text, reply.sent["enable_thinking"], reply.usage_estimated) == ("A", True, False)

    @pytest.mark.parametrize(
        ("field", "words"),
        [("stream", "Your organization must be verified to stream this model"), ("stream_options", "stream_options?")],
    )
    async def test_a_reasoning_model_is_streamed_only_where_that_works_with_counts(self, bench, field, words):
        bench.server.refuse = containing(f'"{field}"', error(400, words))
        replies = [await bench.ask(max_tries=1, reasoning_effort="high") for _ in range(2)]
        assert bench.server.requests[0].body["stream"] and not replies[-1].usage_estimated

    @pytest.mark.parametrize("silence_ends", [Raw(524), error(401), HANG_UP], ids=["524", "401", "closed"])
    async def test_a_long_silence_that_a_gateway_ends_is_streamed_next(self, bench, monkeypatch, silence_ends):
        monkeypatch.setattr(provider, "_LONG_SECONDS", 0.01)
        bench.server.script = lambda request: "B" if request.body.get("stream") else time.sleep(0.02) or silence_ends
        assert (await bench.ask(max_tries=2)).text == "B"

    async def test_connections_are_kept_alive(self, bench):
        async with http.open_session() as session, session.get(bench.server.url) as response:
            await response.read()
            ((protocol, _),) = next(iter(session.connector._conns.values()))
            assert protocol.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def behind_a_gateway(words):
    return error(400, "Provider returned error", metadata={"raw": json.dumps({"error": {"message": words}})})


class TestErrors:
    @pytest.mark.parametrize(
        ("failure", "reason", "words"),
        [
            (error(400, "Access denied, make sure your account is in good standing", code="Arrearage"), "QUOTA", ""),
            (error(429, "Free allocated quota exceeded.", code="insufficient_quota"), "QUOTA", ""),
            (error(400, "The input (9000 tokens) is longer than the model's context length"), "CONTEXT_OVERFLOW", ""),
            (error(400, "Range of input length should be [1, 30720]"), "CONTEXT_OVERFLOW", ""),
            (error(400, "Range of max_tokens should be [1, 2000]"), "REQUEST_REFUSED", "Lower max_output_tokens"),
            (behind_a_gateway("prompt is too long"), "CONTEXT_OVERFLOW", "prompt is too long"),
            (behind_a_gateway("A call is missing a thought_signature"), "REQUEST_REFUSED", "thought_signature"),
        ],
    )
    async def test_a_lasting_failure_is_understood(self, bench, failure, reason, words):
        bench.server.script = lambda request: failure
        with pytest.raises((errors.ModelError, errors.ModelHaltedError)) as raised:
            await bench.ask(AGENT)
        assert (raised.value.reason, len(bench.server.requests)) == (reason, 1)
        assert words in str(raised.value)

    @pytest.mark.parametrize(
        "words",
        ["Allocated quota exceeded.", "You exceeded your current quota. See model-studio/error-code#token-limit"],
    )
    async def test_a_limit_for_the_minute_is_not_spent_credit(self, bench, words):
        bench.server.script = in_turn(error(429, words, code="insufficient_quota", headers={"Retry-After": 0}), "B")
        assert (await bench.ask()).text == "B"

    @pytest.mark.parametrize(
        ("failure", "ending"),
        [
            (error(400, "Input data may contain inappropriate content.", code="data_inspection_failed"), "refused"),
            (error(400, "Could not finish because max_tokens or model output limit was reached."), "truncated"),
        ],
    )
    async def test_some_errors_are_endings(self, bench, failure, ending):
        bench.server.script = lambda request: failure
        assert ((await bench.ask()).ending, len(bench.server.requests)) == (ending, 1)

    @pytest.mark.parametrize(
        ("ending", "words"),
        [
            ({"finish_reason": "insufficient_system_resource"}, "insufficient_system_resource"),
            ({"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}, "MALFORMED_FUNCTION_CALL"),
        ],
    )
    async def test_some_endings_are_outages(self, bench, ending, words):
        whole = Raw(body=json.dumps({"choices": [{"message": {"content": "A"}} | ending]}).encode())
        for reply in (whole, events(delta(content="A"), {"choices": [ending]})):
            bench.server.script = in_turn(reply)
            with pytest.raises(errors.ModelError, match=f"its reply ended with {words}"):
                await bench.ask(max_tries=1)


def objects_in(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    own = [node] if isinstance(node, dict) and node.get("type") == "object" else []
    return own + [found for child in children for found in objects_in(child)]


class TestSchemas:
    @pytest.mark.parametrize("chat", [AGENT, question(schema=QuestionReply), question(schema=CriticReply)])
    async def test_they_are_strict(self, bench, chat):
        await bench.ask(chat)
        body = bench.server.requests[0].body
        for each in [tool["function"] for tool in body.get("tools", [])] or [body["response_format"]["json_schema"]]:
            assert each["strict"] is True and '"default"' not in json.dumps(each) and objects_in(each)
            for schema in objects_in(each):
                assert (schema["required"], schema["additionalProperties"]) == (list(schema["properties"]), False)

    @pytest.mark.parametrize("reply", [MirrorReply, QuestionReply])
    def test_the_writers_require_their_fields_even_where_they_are_not_strict(self, reply):
        assert {"question", "answer", "evidence"} <= set(json_schema(reply)["required"])

    async def test_refused_bounds_go_and_the_schema_stays_strict(self, bench):
        class Scored(BaseModel):
            maximum: float = Field(ge=0, le=1)

        words = "response_format.json_schema.schema: For 'number' type, properties maximum, minimum are not supported"
        bench.server.refuse = lambda request: "minimum" in str(request.body["response_format"]) and error(400, words)
        await bench.ask(question(schema=Scored), max_tries=1)
        sent = bench.server.requests[-1].body["response_format"]["json_schema"]
        assert (sent["strict"], sent["schema"]["properties"]) == (True, {"maximum": {"type": "number"}})

    @pytest.mark.parametrize("chat", [AGENT, question(schema=Answer)])
    @pytest.mark.parametrize("word", ["strict", "additionalProperties"])
    async def test_a_server_that_knows_no_strict_ones_gets_plain_ones(self, bench, chat, word):
        bench.server.refuse = containing(word, error(400, f'Unknown name "{word}" at tools or response_format'))
        await bench.ask(chat, max_tries=1)
        assert bench.server.requests[-1].tools or bench.server.requests[-1].schema == "Answer"


SHARED = Chat(
    (Message("system", ("Answer.",)), Message("user", ("At 1 s:", Image(b"1"), "", "Text.", "Which?"), cached_parts=4)),
    schema=Answer,
    cache_key="material-1",
)


def marked(request, field):
    lists = [message["content"] for message in request.messages if isinstance(message["content"], list)]
    return [part.get("text", "image") for parts in lists for part in parts if field in part]


class TestCaching:
    @pytest.mark.parametrize(
        ("model", "settings", "field", "others"),
        [
            ("anthropic/claude-sonnet-5", {}, "cache_control", set()),
            ("qwen3-vl-plus", {}, "cache_control", set()),
            ("openai/gpt-5.6", {}, "cache_control", {"prompt_cache_key"}),
            ("gpt-5.6-terra", {}, "prompt_cache_breakpoint", {"prompt_cache_key", "prompt_cache_options"}),
            (
                "ours",
                {"cache_points": "breakpoint"},
                "prompt_cache_breakpoint",
                {"prompt_cache_key", "prompt_cache_options"},
            ),
            ("gpt-5.4", {}, None, {"prompt_cache_key"}),
            ("gpt-5.6", {"cache_points": "none"}, None, set()),
            *((name, {}, None, set()) for name in ("gpt-oss-20b", "Qwen/Qwen3-VL-8B", "qwen3:8b", "deepseek-chat")),
        ],
    )
    async def test_points_go_only_to_models_that_need_them(self, bench, model, settings, field, others):
        await ask(named(bench, model, **settings), SHARED)
        (request,) = bench.server.requests
        found = {name: marked(request, name) for name in ("cache_control", "prompt_cache_breakpoint")}
        assert {name: texts for name, texts in found.items() if texts} == ({field: ["Text."]} if field else {})
        assert {name for name in request.body if "cache" in name} == others

    async def test_points_follow_their_parts_and_never_change_what_came_before(self, bench):
        client, messages = named(bench, "claude"), [Message("user", ("Which?", "Step 0."), cached_parts=2)]
        for step in range(1, 7):
            bench.server.script = lambda request: tool_call("overview")
            (call,) = (await ask(client, Chat(tuple(messages), AGENT.tools, Answer))).tool_calls
            parts = (f"Step {step}.", Image(b"1")) if step % 2 else ("Nothing.", f"Step {step}.")
            messages += [Message("assistant", (), (call,)), Message("tool", parts, (), call.id, cached_parts=2)]
        assert marked(bench.server.requests[-1], "cache_control") == ["Step 0.", "Step 3.", "Step 4.", "Step 5."]
        point = ', "cache_control": {"type": "ephemeral"}'
        texts = [json.dumps(request.messages).replace(point, "")[:-1] for request in bench.server.requests]
        assert all(map(str.startswith, texts[1:], texts))

    @pytest.mark.parametrize("words", ["Unknown parameter: 'prompt_cache_breakpoint'", "Bad request"])
    async def test_a_server_that_refuses_them_is_sent_none(self, bench, words):
        bench.server.refuse = containing("prompt_cache", error(400, words))
        assert (await ask(named(bench, "gpt-6"), SHARED)).text == "A"

    async def test_another_refusal_does_not_end_caching(self, bench):
        bench.server.script, client = in_turn("A", error(400, "Bad request"), "A"), named(bench, "claude")
        await ask(client, SHARED)
        with pytest.raises(errors.RequestRefusedError):
            await ask(client, SHARED)
        await ask(client, SHARED)
        assert [marked(request, "cache_control") for request in bench.server.requests] == [["Text."]] * 3

    @pytest.mark.parametrize(
        ("usage", "counts"),
        [
            ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, (100, 60, 30)),
            ({"prompt_tokens_details": {"cached_tokens": 60, "cache_creation_input_tokens": 30}}, (100, 60, 30)),
            ({"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}, (100, 60, 0)),
            ({"cached_tokens": 60}, (100, 60, 0)),
            ({"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}, (100, 60, 30)),
            ({"cache_read_input_tokens": 900}, (1000, 900, 0)),
            ({"prompt_tokens_details": {"cached_tokens": 60}, "total_tokens": 165}, (160, 60, 0)),
        ],
    )
    async def test_reads_and_writes_are_found_in_any_usage(self, bench, usage, counts):
        bench.server.script = lambda request: Reply("B", usage={"prompt_tokens": 100, "completion_tokens": 5} | usage)
        reply = await bench.ask()
        assert (reply.input_tokens, reply.cached_tokens, reply.cache_write_tokens, reply.output_tokens) == (*counts, 5)


class TestGettingThere:
    async def test_headers_come_from_the_environment_and_are_never_shown(self, bench, monkeypatch):
        monkeypatch.delenv("OPENAI_API_KEY")
        monkeypatch.setenv("AZURE_KEY", "hunter2hunter2")
        bench.server.script = lambda request: error(401, f"{request.headers['api-key']} has expired")
        with pytest.raises(errors.ModelHaltedError, match=r"refused the key in AZURE_KEY \(HTTP 401 \[key\] has"):
            await bench.ask(headers_env={"api-key": "AZURE_KEY"})

    @pytest.mark.parametrize(
        ("no_proxy", "host", "port", "direct"),
        [
            ("192.0.2.0/24", "192.0.2.7", 8000, True),
            ("192.0.2.0/24", "198.51.100.7", 8000, False),
            ("gpu.invalid:8000", "gpu.invalid", 8000, True),
            ("gpu.invalid:8000", "gpu.invalid", 9000, False),
            ("other, .invalid", "gpu.invalid", None, True),
            ("*", "gpu.invalid", None, True),
        ],
    )
    def test_no_proxy_takes_ranges_and_ports(self, monkeypatch, no_proxy, host, port, direct):
        monkeypatch.setenv("http_proxy", "127.0.0.1:9")
        monkeypatch.setenv("no_proxy", no_proxy)
        assert http.proxy_for("http", host, port) == (None if direct else "http://127.0.0.1:9")

    async def test_an_unknown_certificate_is_named(self, bench):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
        with ModelServer(tls=context) as server, pytest.raises(PreconditionError, match="SSL_CERT_FILE") as raised:
            await preflight(bench.client(base_url=server.url), images=0, tools=False, timeout=30)
        assert "server is up" not in str(raised.value)


class TestRehearsal:
    AGENT = Rehearsal(AGENT.tools, (Answer,), 8000)

    async def rehearsed(self, bench, rehearsal=AGENT, **settings):
        return await preflight(bench.client(**settings), images=2, tools=True, timeout=30, rehearsal=rehearsal)

    async def test_it_sends_the_real_tools_and_a_second_turn_and_its_bill_is_bounded(self, bench):
        keeps_reasoning(bench.server, "reasoning_details")
        found = await self.rehearsed(bench, replace(self.AGENT, context_tokens=1_000_000))
        (second,) = (request for request in bench.server.preflights if request.tools and request.step)
        assert (second.tools[1:], len(second.jpegs)) == (["overview", "search_video", "look"], 1)
        assert (found.tools, found.warnings) == (True, [])
        assert 30_000 < found.input_tokens < 35_000

    @pytest.mark.parametrize(
        "refuse",
        [
            containing('"name": "look"', error(400, "That name is reserved")),
            containing("tool_call_id", error(400, "Expected last role User")),
            refuses_tools_with_reasoning,
        ],
    )
    async def test_tools_that_would_fail_later_give_way_to_json_actions(self, bench, refuse):
        bench.server.refuse = refuse
        found = await self.rehearsed(bench, reasoning_effort="high")
        assert not found.tools and "native tool calls are off" in found.warnings[0]
        assert found.sent == {"max_tokens": 4096, "reasoning_effort": "high", "response_format": "json_schema"}
        assert [request.step for request in bench.server.preflights if request.schema == "Answer"] == [0, 1]

    @pytest.mark.parametrize(
        "body", [{"thinking": {"type": "enabled"}}, {"chat_template_kwargs": {"enable_thinking": True}}]
    )
    async def test_no_vendors_own_switch_for_reasoning_is_given_up_for_tools(self, bench, body):
        (name,) = body
        bench.server.refuse = lambda seen: (
            seen.tools and name in seen.body and error(400, f"{name} is not allowed here")
        )
        found = await self.rehearsed(bench, extra_body=body)
        assert (found.tools, found.sent[name]) == (False, body[name])
        assert all(name in request.body for request in bench.server.preflights)

    async def test_a_field_that_a_later_check_loses_is_not_given_as_sent(self, bench):
        bench.server.refuse = lambda seen: seen.tools and "seed" in seen.body and error(400, "No", param="seed")
        found = await self.rehearsed(bench, extra_body={"seed": 1})
        assert found.tools and "seed" not in found.sent

    async def test_no_check_has_less_room_than_the_budget_for_thinking(self, bench):
        words = "`max_tokens` must be greater than `thinking.budget_tokens`"
        bench.server.refuse = lambda request: request.body["max_tokens"] <= 2000 and error(400, words)
        found = await self.rehearsed(bench, extra_body={"thinking": {"type": "enabled", "budget_tokens": 2000}})
        assert (found.tools, found.warnings) == (True, [])

    async def test_a_server_that_takes_no_second_turn_stops_the_campaign(self, bench):
        bench.server.refuse = containing('"assistant"', error(400, "Only one turn, please"))
        with pytest.raises(PreconditionError, match="Only one turn"):
            await self.rehearsed(bench)

    async def test_a_small_context_is_named(self, bench):
        bench.server.context = 4096
        assert "silently cut a prompt of 8,000 tokens to 3," in (await self.rehearsed(bench)).warnings[0]
        bench.server.refuse = lambda request: request.tokens > 4096 and error(400, "prompt is too long")
        assert "8,000 tokens failed" in (await self.rehearsed(bench)).warnings[0]
        bench.server.refuse = lambda request: request.tokens > 4096 and outage()
        assert "8,000 tokens failed" in (await self.rehearsed(bench)).warnings[0]
