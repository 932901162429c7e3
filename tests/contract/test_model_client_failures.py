"""The model client against a scripted server that refuses, throttles and fails."""

import asyncio
import json
import threading
from collections import Counter

import pytest

from hardbank.shared.models import errors, retries
from hardbank.shared.models.types import Image, Tool
from tests.contract import test_model_client_support as support
from tests.contract.test_model_client_support import KEY, Answer, question
from tests.support.agent import Raw
from tests.support.model_server import HANG_UP, ModelServer, error, in_turn, outage, spent_quota

bench = support.bench

EVERYTHING = question(Image(b"frame"), tools=(Tool("answer", "Gives the answer.", Answer),))
NOW = {"Retry-After": 0}


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(retries, "_LONGEST_WAIT", 0.004)


def raw(status, document):
    return Raw(status, json.dumps(document).encode())


def gemini(quota_id, limit=15, delay="0s"):
    message = f"You exceeded your current quota, please check your plan and billing details. limit: {limit}"
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": delay}]
    return raw(429, [{"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}])


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (408, 409, 429, 500, 502, 503, 529)),
        error(429, "Rate limit reached on requests per min (RPM): Limit 3. Add a payment method under billing."),
        error(429, "This request would exceed your rate limit of 50,000 input tokens per minute"),
        gemini("GenerateRequestsPerMinutePerProjectPerModel"),
        raw(503, {"error": "server busy, please try again.  maximum pending requests exceeded"}),
        error(500, "Context size has been exceeded."),
        error(400, headers={"x-should-retry": "true"}),
        Raw(502, b"<html><h1>Bad Gateway</h1></html>"),
        raw(200, {"id": "x"}),
        raw(200, {"choices": []}),
        raw(200, {"error": {"code": 502, "message": "upstream failed"}}),
        Raw(body=b"[" * 100_000),
        Raw(body=b"not gzip", headers={"Content-Encoding": "gzip"}),
        HANG_UP,
    ],
    ids=lambda failure: str(getattr(failure, "status", "hang-up")),
)
async def test_a_passing_failure_is_tried_again(bench, failure):
    bench.server.script = in_turn(failure, "B")
    assert (await bench.ask(EVERYTHING)).text == "B"
    assert (len(bench.server.requests), len(bench.retries)) == (2, 1)


async def test_an_outage_ends_as_an_error_after_its_tries(bench):
    bench.server.script = lambda request: Raw(503, f"<html><h1>Down</h1>{'x' * 280}{KEY}</html>".encode())
    with pytest.raises(errors.ModelError, match="HTTP 503 Down") as failed:
        await bench.ask(max_tries=4)
    assert len(bench.server.requests) == 4
    assert KEY[:6] not in str(failed.value) + "".join(bench.retries)


async def test_a_silent_or_absent_server_is_an_error(bench):
    bench.server.hold_after(0)
    with pytest.raises(errors.ModelError, match=r"no reply within 0\.05 s"):
        await bench.ask(timeout=0.05)
    assert len(bench.retries) == 2
    with ModelServer() as gone:
        pass
    with pytest.raises(errors.ModelError, match="Cannot connect"):
        await bench.ask(base_url=gone.url)


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (spent_quota(), "QUOTA"),
        (gemini("GenerateRequestsPerDayPerProjectPerModel"), "QUOTA"),
        (gemini("GenerateRequestsPerMinutePerProjectPerModel", limit=0, delay="3s"), "QUOTA"),
        (error(400, "You have reached your specified API usage limits."), "QUOTA"),
        (error(400, "Your credit balance is too low to access the API."), "QUOTA"),
        (error(402), "QUOTA"),
        (error(429, "Your organization has reached its monthly usage cap.", type="rate_limit_error"), "QUOTA"),
        (error(429, headers={"Retry-After": 7200}), "QUOTA"),
        (raw(200, {"error": {"code": 402, "message": "Pay first"}}), "QUOTA"),
        (error(401, f"Incorrect API key provided: {KEY}"), "BAD_KEY"),
        (error(403, "Forbidden"), "BAD_KEY"),
        (raw(400, [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}]), "BAD_KEY"),
        (error(403, "No access", code="model_not_found"), "NO_SUCH_MODEL"),
        (error(404, 'model "qwen-vision" not found, try pulling it first'), "NO_SUCH_MODEL"),
        (error(404, "model: claude-vision", type="not_found_error"), "NO_SUCH_MODEL"),
        (raw(404, {"object": "error", "message": "The model `m` does not exist.", "code": 404}), "NO_SUCH_MODEL"),
    ],
    ids=lambda value: str(getattr(value, "status", value)),
)
async def test_what_no_call_can_pass_halts_at_once_and_clears_when_mended(bench, failure, reason):
    bench.server.script = in_turn(failure, "B")
    with pytest.raises(errors.ModelHaltedError) as halted:
        await bench.ask(EVERYTHING)
    assert halted.value.reason == reason and KEY not in str(halted.value)
    assert not isinstance(halted.value, errors.ModelError)
    assert (await bench.ask()).text == "B"


async def test_a_missing_key_is_named(bench):
    bench.server.key = KEY
    with pytest.raises(errors.ModelHaltedError, match="needs a key, and UNSET_KEY is not set"):
        await bench.ask(api_key_env="UNSET_KEY")


OVERFLOW, IMAGES, TOOLS, REFUSED = "CONTEXT_OVERFLOW", "IMAGES_REFUSED", "TOOLS_UNSUPPORTED", "REQUEST_REFUSED"


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (error(400, "Too long", code="context_length_exceeded"), OVERFLOW),
        (raw(400, {"message": "'max_tokens' is too large. This model's maximum context length is 4096"}), OVERFLOW),
        (error(400, "No room", code=400, type="exceed_context_size_error", n_ctx=512), OVERFLOW),
        (raw(400, [{"error": {"message": "The input token count (9) exceeds the maximum allowed (8)."}}]), OVERFLOW),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), OVERFLOW),
        (Raw(413, b"<html>Too big</html>"), OVERFLOW),
        (error(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 50000"), OVERFLOW),
        (error(500, "image input is not supported - hint: you may need to provide the mmproj"), IMAGES),
        (error(400, "At most 1 image(s) may be provided in one request."), IMAGES),
        (error(400, "image dimensions exceed max allowed size for many-image requests: 2000 pixels"), IMAGES),
        (error(400, "m is not a multimodal model"), IMAGES),
        (error(404, "No endpoints found that support image input"), IMAGES),
        (error(400, "gemma3 does not support tools"), TOOLS),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice to be set'), TOOLS),
        (error(500, "tools param requires --jinja flag"), TOOLS),
        (error(400, "max_tokens is too large: 4096. This model supports at most 2048", param="max_tokens"), REFUSED),
        (error(400, "Function call is missing a thought_signature. It is required for tools to work"), REFUSED),
        (error(400, "[{'msg': 'Field required', 'input': 'Which image shows a spending limit?'}]"), REFUSED),
        (error(501, "Not implemented"), REFUSED),
        (error(500, headers={"x-should-retry": "false"}), REFUSED),
        (Raw(body=bytes(5 << 20)), REFUSED),
    ],
    ids=lambda value: str(getattr(value, "status", value)),
)
async def test_a_fault_of_the_request_is_named_and_not_sent_again(bench, failure, reason):
    bench.server.script = lambda request: failure
    with pytest.raises(errors.RequestRefusedError) as failed:
        await bench.ask(EVERYTHING)
    assert (failed.value.reason, len(bench.server.requests)) == (reason, 1)


async def test_a_redirect_is_not_followed(bench):
    with ModelServer() as other:
        bench.server.script = lambda request: Raw(307, headers={"Location": f"{other.url}/chat/completions"})
        with pytest.raises(errors.ModelError, match="redirects"):
            await bench.ask()
        assert not other.requests


async def test_a_proxy_is_used_but_not_for_loopback(bench, monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.rsplit("/", 2)[0])
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        await bench.ask(base_url="http://model.invalid/v1")
        await bench.ask()
        assert [request.path for request in proxy.requests] == ["http://model.invalid/v1/chat/completions"]
        assert len(bench.server.requests) == 1


async def test_calls_that_are_refused_together_adapt_once_to_each_field(bench):
    def like_gpt_5(request):
        refused = [name for name in ("max_tokens", "temperature") if name in request.body]
        return error(400, "Unsupported. Use 'max_completion_tokens' instead.", param=refused[0]) if refused else "B"

    bench.server.script = like_gpt_5
    bench.server.hold_after(0)
    calls = asyncio.gather(*(bench.ask(max_tries=1) for _ in range(64)))
    await asyncio.to_thread(bench.server.wait_for, 64)
    bench.server.release()
    assert [reply.sent for reply in await calls] == [{"max_completion_tokens": 4096}] * 64
    assert len(bench.client().provider.adaptations) == 2
    asked = len(bench.server.requests)
    await bench.ask()
    assert len(bench.server.requests) == asked + 1 <= 3 * 64 + 1


ECHO = "[{'type': 'extra_forbidden', 'loc': ('body', '%s'), 'input': {'max_tokens': 4096, 'temperature': 0}}]"


@pytest.mark.parametrize(
    ("settings", "failure", "gone"),
    [
        ({"token_field": "max_completion_tokens"}, raw(400, {"message": ECHO % "max_completion_tokens"}), None),
        ({}, error(400, "`temperature` is deprecated for this model."), "temperature"),
        ({"extra_body": {"seed": 1}}, raw(400, [{"error": {"message": 'Unknown name "seed": Cannot find'}}]), "seed"),
        ({"extra_body": {"store": True}}, raw(422, {"detail": ECHO % "store"}), "store"),
    ],
)
async def test_a_field_is_found_in_any_servers_words(bench, settings, failure, gone):
    bench.server.script = in_turn(failure, "B")
    sent = (await bench.ask(max_tries=1, **settings)).sent
    assert sent.keys() == {"max_tokens", "temperature"} - {gone}


async def test_a_refused_format_gives_way_to_plainer_ones(bench):
    bench.server.refuse = lambda request: "response_format" in request.body and error(400, "response_format is unknown")
    assert "response_format" not in (await bench.ask(question(schema=Answer), max_tries=1)).sent
    formats = [request.body.get("response_format", {}).get("type") for request in bench.server.requests]
    assert formats == ["json_schema", "json_object", None]


async def test_a_server_that_takes_no_output_limit_is_never_called_without_one(bench):
    bench.server.script = lambda request: error(400, "max_tokens and max_completion_tokens are unsupported")
    with pytest.raises(errors.ModelError, match="token_field"):
        await bench.ask()
    assert len(bench.server.requests) == 2


@pytest.mark.parametrize(
    "failure",
    [
        error(429, headers={"Retry-After": "200"}),
        error(429, headers={"Retry-After": "0", "retry-after-ms": "200000"}),
        gemini("PerMinute", delay="200s"),
    ],
)
async def test_retry_after_holds_back_every_call_and_waiting_can_be_cancelled(bench, failure):
    bench.server.script = in_turn(failure, "B")
    told = asyncio.Event()
    first = asyncio.create_task(bench.client().chat(question(), timeout=9, max_tries=1, on_retry=lambda _: told.set()))
    await told.wait()
    second = asyncio.create_task(bench.ask(temperature=1))
    with pytest.raises(errors.ModelError, match=r"no call succeeded for 0\.1 s"):
        await bench.ask(max_wait_seconds=0.1)
    for call in (first, second):
        assert call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    assert len(bench.server.requests) == 1


async def test_endless_throttling_ends_later_than_an_outage_but_ends(bench):
    bench.server.script = lambda request: outage() if "down" in request.text else error(429, headers=NOW)
    for text in ("down", "throttled"):
        with pytest.raises(errors.ModelError):
            await bench.ask(question(text), max_tries=2)
    assert Counter(request.parts()[0] for request in bench.server.requests) == {
        "down\nWhich?": 2,
        "throttled\nWhich?": 8,
    }


@pytest.mark.slow
async def test_concurrency_sinks_to_what_the_server_takes_and_rises_again(bench):
    room, pause = threading.Semaphore(4), threading.Event()

    def four_at_once(request):
        if not room.acquire(blocking=False):
            return error(429, headers={"retry-after-ms": 5})
        pause.wait(0.01)
        room.release()
        return "B"

    async def work(calls):
        return [(await bench.ask(max_tries=3)).text for _ in range(calls)]

    bench.server.script = four_at_once
    assert await asyncio.gather(*(work(8) for _ in range(32))) == [["B"] * 8] * 32
    assert len(bench.retries) < 128

    bench.server.script = lambda request: "B"
    await work(32 * 4 + 8 * 32)
    bench.server.hold_after(asked := len(bench.server.requests))
    calls = asyncio.gather(*(work(1) for _ in range(32)))
    await asyncio.to_thread(bench.server.wait_for, asked + 32)
    bench.server.release()
    await calls
