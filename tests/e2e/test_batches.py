"""Batches through the real command, at each vendor's API, with kills."""

import json
import re
import signal
from collections import Counter

import pytest

from tests.support import banks, videos
from tests.support.batch_servers import EXPIRE, AnthropicBatchServer, GeminiBatchServer, Job, OpenAIBatchServer
from tests.support.model_server import ModelServer, error
from tests.support.vendors.anthropic import AnthropicServer
from tests.support.vendors.gemini import GeminiServer
from tests.support.vendors.responses import ResponsesServer

VENDORS = {
    "openai": (ModelServer, OpenAIBatchServer),
    "openai-responses": (ResponsesServer, OpenAIBatchServer),
    "anthropic": (AnthropicServer, AnthropicBatchServer),
    "gemini": (GeminiServer, GeminiBatchServer),
}
BANK = banks.plain(12)
pytestmark = pytest.mark.slow


@pytest.fixture(params=VENDORS)
def vendor(request, hardbank):
    model_server, batch_server = VENDORS[request.param]
    with model_server() as model, batch_server(model.url) as server:
        model.key, server.model = "sk-scripted", model
        server.profile = {"spec": getattr(model, "spec", "openai:scripted"), "base_url": server.url}
        server.profile |= {"mode": "one_call", "api_key_env": "SCRIPTED_KEY", "input_price": 1, "output_price": 2}
        configure(hardbank, server)
        hardbank.env["SCRIPTED_KEY"] = model.key
        yield server
        assert not getattr(model, "breaches", [])


def configure(hardbank, vendor, **settings):
    config = {"profiles": {"model": vendor.profile | settings}, "lease_seconds": 2}
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": config})


def run(hardbank, *flags, records=BANK, out="out"):
    return ("run", banks.write(hardbank.folder / "bank.json", records), "--solver", "model", "--out", out, *flags)


def box(request):
    return int(re.search(r"box (\d+)", json.dumps(request))[1])


def direct_questions(vendor):
    return [body for body in vendor.direct if b"Which colour is box" in body]


def test_kills_before_during_and_after_a_batch_submit_each_question_once(hardbank, vendor):
    """One campaign is killed at every step in turn, so each run starts from what the last kill left."""
    direct = hardbank(*run(hardbank, "--json", "--home", "direct", out="direct-out")).json
    vendor.direct.clear()
    command, vendor.manual = run(hardbank, "--batch", "--json"), True
    # The vendor never hears of a batch whose sender is killed before it is taken.
    lost = [*([] if isinstance(vendor, AnthropicBatchServer) else ["upload"]), "create"]
    for step in (*lost, "accepted", "waiting", "results", "delete"):
        vendor.fault = lambda at, step=step: error(500) if at == step and step in lost else None
        vendor.manual = step != "results" and vendor.manual
        reached = vendor.hold(step)
        running = hardbank.start(*command)
        if step == "waiting":
            running.wait_for(r"waiting since .* for 1 batch of 12 calls")
        else:
            vendor.wait_for(step, reached + 1)
        running.kill()
        vendor.release()
        assert vendor.sizes == ([] if step in lost else [12]), step
    vendor.fault = lambda step: None
    report = hardbank(*command).json

    assert Counter(map(box, vendor.submitted)) == dict.fromkeys(range(12), 1)
    assert (direct_questions(vendor), vendor.holds_nothing) == ([], True)
    assert hardbank.final_bank() == hardbank.final_bank("direct-out")
    assert (hardbank.verdicts(), report["kept"]) == (hardbank.verdicts("direct-out"), 9)
    paid, full = (each["spend"]["by_role"]["solver"] for each in (report, direct))
    assert (paid["calls"], paid["cost"]) == (12, pytest.approx(full["cost"] / 2, abs=1e-6))


def test_a_line_is_the_direct_request_and_one_that_fails_is_no_miss(hardbank, vendor):
    videos.write_counter(
        banks.write(hardbank.folder / "materials/v1.json", banks.timeline()).parent / "v1.mp4", 24, rate=1
    )
    extra = (
        {"generationConfig": {"seed": 7}} if isinstance(vendor, GeminiBatchServer) else {"metadata": {"user_id": "7"}}
    )
    configure(hardbank, vendor, frames=2, extra_body=extra, reasoning_effort="high")
    records = banks.plain(4, video_id="v1")
    hardbank(*run(hardbank, "--materials", "materials", "--rounds", 1, records=records))
    sent = {box(body): body for body in map(json.loads, direct_questions(vendor))}
    spoiled = {0: iter([EXPIRE]), 1: iter([error(500)]), 2: iter([error(400, "It is not valid.")])}
    vendor.spoil = lambda request: next(spoiled.get(box(request), iter([])), None)

    hardbank(*run(hardbank, "--materials", "materials", "--rounds", 1, "--batch", "--fresh", records=records), expect=3)

    assert vendor.sizes == [4, 2]
    for line in vendor.submitted:
        assert line == {name: value for name, value in sent[box(line)].items() if not name.startswith("stream")}
    verdicts = hardbank.verdicts()
    assert [each["verdict"] for each in verdicts.values()] == ["filtered_too_easy", "passed", "undecided", "passed"]
    assert "It is not valid." in verdicts["q2"]["reason"]


def test_ctrl_c_pauses_at_once_and_a_later_cancel_keeps_what_had_finished(hardbank, vendor):
    vendor.manual = True
    running = hardbank.start(*run(hardbank, "--batch"))
    running.wait_for("waiting since")
    running.process.send_signal(signal.SIGINT)
    assert "goes on at its vendor" in running.finish(expect=3).stderr
    vendor.work(vendor.jobs[0], 5)

    assert "is cancelled" in hardbank("campaign", "cancel", "latest").stdout

    assert (vendor.jobs[0].state, vendor.holds_nothing) == ("cancelled", True)
    assert hardbank("campaign", "show", "latest", "--json").json["verdicts"]["undecided"] == 7


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
def test_a_batch_of_the_same_size_from_someone_else_is_left_alone(hardbank, vendor):
    others = [Job(f"msgbatch_{n}", {f"theirs-{at}": {} for at in range(12)}, "", state="expired") for n in range(3)]
    vendor.fault = lambda step: step == "accepted" and (vendor.jobs.extend(others) or error(502))

    assert hardbank(*run(hardbank, "--batch", "--json")).json["kept"] == 9

    assert [job.deleted for job in vendor.jobs] == [True, False, False, False]
