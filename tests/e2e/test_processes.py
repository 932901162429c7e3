"""The services in processes of their own."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from hardbank.shared.names import SERVICES
from tests.support import banks
from tests.support.metrics import Scrape
from tests.support.processes import ROOT, free_ports


@pytest.mark.skipif(not (shutil.which("grpcurl") and shutil.which("bash")), reason="grpcurl is not installed")
@pytest.mark.slow
def test_the_docs_grpcurl_session_runs_and_one_trace_spans_every_service(hardbank):
    port = free_ports(2 * len(SERVICES))
    supervisor = hardbank.start("serve", "--separately", "--port", port, "--metrics-port", port + len(SERVICES))
    for service in SERVICES:
        supervisor.wait_for(f"Serving {service} at")
    manual = (ROOT / "docs/grpc.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    script = "\n".join(blocks).replace(":7870", f":{port}")

    output = hardbank.start("-euo", "pipefail", "-c", script, command="bash").finish(expect=0).stdout

    assert "CAMPAIGN_STATE_COMPLETED" in output
    trail = json.loads(output[output.rindex('{\n  "decisions"') :])["decisions"]
    assert {decision["service"] for decision in trail} >= set(SERVICES) - {"review", "comparison"}
    assert len({decision["trace_id"] for decision in trail}) == 1
    scrapes = {service: Scrape(port + len(SERVICES) + offset) for offset, service in enumerate(SERVICES)}
    assert scrapes["orchestrator"]("hardbank_campaigns", state="completed") == 1
    assert [service for service, scrape in scrapes.items() if scrape("hardbank_attempts_total")] == ["agent-gate"]
    supervisor.process.terminate()
    supervisor.finish(expect=0)


@pytest.mark.slow
def test_a_campaign_outlives_a_killed_agent_gate(hardbank, agent):
    port = free_ports()
    others = [service for service in SERVICES if service != "agent-gate"]
    front = hardbank.serve(*others, f"--peer=agent-gate=127.0.0.1:{port}")
    gate = ("AgentGate", *(f"--peer={service}={front.address}" for service in others))
    first = hardbank.serve(*gate, port=port)
    bank = banks.write(hardbank.folder / "bank.json", banks.plain(12))
    agent.hold_after(4)
    run = hardbank.start("run", bank, "--server", front.address, "--solver", agent.url, "--concurrency", 2, "--json")
    agent.wait_for(6)

    first.kill()
    agent.release()
    hardbank.serve(*gate, port=port)

    assert run.finish(expect=0).json["kept"] == 9
    assert len(agent.requests) == 14


def test_a_taken_port_or_home_is_refused(hardbank):
    address = hardbank.serve().address

    assert "already served" in hardbank("serve", "--port", 0, expect=2).stderr
    assert "in use" in hardbank("serve", "--home", "other", "--port", address.split(":")[1], expect=2).stderr


@pytest.mark.slow
def test_an_absent_server_is_named(hardbank):
    address = f"127.0.0.1:{free_ports()}"

    assert address in hardbank("campaign", "list", "--server", address, expect=1).stderr


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="needs Linux's /proc")
def test_a_server_stops_when_its_signal_reaches_another_thread(hardbank):
    """The system may pick any thread, as it does when a stalled server is continued and then told to stop."""
    server = hardbank.serve()
    others = {int(each.name) for each in Path(f"/proc/{server.process.pid}/task").iterdir()} - {server.process.pid}

    os.kill(min(others), signal.SIGTERM)

    server.finish(expect=0, seconds=40)
