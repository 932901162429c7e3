"""What a server tells Prometheus and its log."""

import json
import re
import socket
import time
from itertools import chain

import pytest

from hardbank.clients.sdk import Client
from hardbank.shared.errors import UnauthenticatedError
from hardbank.shared.telemetry import metrics
from tests.support import banks, reviews
from tests.support.metrics import Scrape
from tests.support.model_server import ModelServer, error, in_turn
from tests.support.processes import ROOT, Shell, free_ports
from tests.support.scripts import draft, roles

KEY = "sk-not-for-logs"


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("watched"))
    port = free_ports()
    with ModelServer() as model:
        profile = {"spec": "openai:scripted", "base_url": model.url, "mode": "one_call"}
        banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": {"ours": profile}}, "hardbnak": {}})
        shell.env |= {"OPENAI_API_KEY": KEY, "HARDBANK_LOG_FORMAT": "json", "HARDBANK_LOG_LEVEL": "DEBUG"}
        server = shell.start("serve", "--port", 0, "--metrics-port", port)
        server.address = server.wait_for(r'Serving .*? at ([^"]+)"')[1]
        server.model, server.scrape = model, lambda: Scrape(port)
        with Client(server=server.address) as anyone:
            server.token = anyone.tokens.create("ada", role="admin").secret
        with Client(server=server.address, token=server.token, on_warning=lambda _: None) as server.client:
            yield server
        shell.close()
        server.finish(expect=0)


def growth(before, after):
    return lambda name, **labels: after(name, **labels) - before(name, **labels)


@pytest.mark.slow
def test_a_campaign_is_counted_and_logged_under_its_trace_without_its_text(watched, tmp_path):
    def write(request):
        return draft(request) if "these problems" in request.last_text else draft(request, evidence=[])

    model, before = watched.model, watched.scrape()
    model.script = roles(solver=in_turn(error(500, "busy with Which colour"), "A"), question=write)
    bank = banks.write(tmp_path / "bank.json", reviews.easy(1))
    banks.write(tmp_path / "materials/v1.json", banks.timeline())

    report = watched.client.harden(bank, solver="ours", writer="ours", rounds=2, materials=tmp_path / "materials")

    campaign, after = report.campaign, watched.scrape()
    grew = growth(before, after)
    assert grew("hardbank_critique_retries_total") == grew("hardbank_critique_retries_total", module="grounding") == 1
    assert grew("hardbank_decisions_total", kind="critique", status="retry") == 1
    assert grew("hardbank_checkpoints_saved_total", stage="gates") == 2
    assert grew("hardbank_campaigns", state="completed") == 1
    assert after("hardbank_model_retries_total", gen_ai_request_model="scripted") == 1
    calls = after("gen_ai_client_operation_duration_seconds_count", error_type="")
    assert calls == len(model.requests) + len(model.preflights) - 1
    assert after("gen_ai_client_token_usage_sum", gen_ai_token_type="input") > model.input_tokens > 0
    lines = [json.loads(line) for line in watched.stderr.splitlines()]
    its_own = [line for line in lines if line.get("campaign_id") == campaign.campaign_id]
    assert {line["trace_id"] for line in its_own} == {campaign.trace_id}
    assert {line["service"] for line in its_own} >= {"orchestrator", "agent-gate", "mirror-gen"}
    assert any("is completed" in line["message"] and line["level"] == "info" for line in its_own)
    assert any("hardbnak" in line["message"] and line["level"] == "warning" for line in lines)
    assert not re.search(f"{KEY}|Which colour|fridge", watched.stderr + after.text)
    assert campaign.campaign_id not in after.text


def test_a_failed_call_is_counted_by_its_reason(watched, tmp_path):
    watched.model.script = lambda request: error(400, "bad request")

    watched.client.harden(banks.write(tmp_path / "bank.json", reviews.unique(2)), solver="ours")

    assert watched.scrape()("gen_ai_client_operation_duration_seconds_count", error_type="REQUEST_REFUSED") == 2


def test_waiting_questions_and_a_resume_are_counted(watched, tmp_path, agent):
    client, before = watched.client, watched.scrape()
    agent.hold_after(2)
    bank = banks.write(tmp_path / "bank.json", reviews.unique(7))
    campaign_id = client.start(bank, solver=agent.url, concurrency=1).campaign_id
    deadline = time.monotonic() + 60
    while watched.scrape()("hardbank_questions_queued", stage="gates") != 5:
        assert time.monotonic() < deadline
        time.sleep(0.1)

    client.pause(campaign_id)
    agent.release()
    client.follow(campaign_id)
    client.resume(campaign_id)
    client.follow(campaign_id)

    grew = growth(before, watched.scrape())
    assert grew("hardbank_checkpoints_resumed_total", stage="gates") == 1
    assert grew("hardbank_attempts_total", outcome="answered") == 7
    assert grew("hardbank_questions_queued") == 0


def test_reviews_are_counted_by_urgency_and_action(watched):
    first, _ = (reviews.doubted(watched.client, urgency="high") for _ in range(2))

    watched.client.reviews.complete(first.review_id, "reject", reviewer="ada")

    scrape = watched.scrape()
    assert scrape("hardbank_reviews_requested_total", urgency="high") == 2
    assert scrape("hardbank_reviews_completed_total", urgency="high", action="reject") == 1
    assert scrape("hardbank_review_latency_seconds_sum", urgency="high") > 0
    assert (scrape("hardbank_reviews_open", urgency="high"), scrape("hardbank_reviews_overdue")) == (1, 0)


def test_a_refused_token_is_counted_and_never_logged(watched):
    with Client(server=watched.address, token="hb_wrong") as stranger, pytest.raises(UnauthenticatedError):
        list(stranger.campaigns())

    assert watched.scrape()("hardbank_rpc_failures_total", code="UNAUTHENTICATED") == 1
    assert "ListCampaigns ended with UNAUTHENTICATED" in watched.stderr
    assert not re.search(f"hb_wrong|{watched.token}", watched.stderr)


def test_a_taken_metrics_port_is_named(hardbank):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        hardbank.env["HARDBANK_METRICS_PORT"] = port = str(taken.getsockname()[1])

        assert f"cannot serve metrics on 127.0.0.1:{port}" in hardbank("serve", "review", "--port", 0, expect=2).stderr


def test_only_so_many_models_get_series_of_their_own(monkeypatch):
    monkeypatch.setattr(metrics, "_models", set())

    labels = [metrics.model_label(f"model-{number}") for number in [*range(200), 3]]

    assert (len(set(labels)), labels[-2:]) == (51, ["other", "model-3"])


def test_the_manual_lists_every_metric_and_label_value():
    manual = (ROOT / "docs/operations.md").read_text()
    words = {word for each in metrics.ALL for word in (each.name, *each.labels, *chain(*each.labels.values()))}

    assert not {word for word in words if f"`{word}`" not in manual}
