import os
import uuid

import grpc
import pytest

from hardbank.clients.sdk import Client
from hardbank.clients.sdk._connection import Stubs
from tests.support import banks
from tests.support.agent import ScriptedAgent
from tests.support.hardened import Hardened
from tests.support.processes import Shell

pytest_plugins = ["tests.support.postgres", "tests.support.modelled"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything that a test needs is installed, so a skip hides a fault."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def agent():
    scripted = ScriptedAgent()
    yield scripted
    scripted.close()


@pytest.fixture
def hardbank(tmp_path):
    """The command, on a new home."""
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of one `hardbank serve` that tests share."""
    shell = Shell(tmp_path_factory.mktemp("server"))
    running = shell.serve()
    yield running.address
    shell.close()
    running.finish(expect=0)


@pytest.fixture
def stubs(server):
    with grpc.insecure_channel(server) as channel:
        yield Stubs(channel)


@pytest.fixture
def client(server):
    with Client(server=server, on_warning=lambda _: None) as connected:
        yield connected


@pytest.fixture
def harden(server, tmp_path, agent):
    """Hardens records on the shared server, by default against `agent`. `timelines` maps video ids to cues."""
    # Ports come round again, so each test's agent has an address of its own.
    address = f"{agent.url}{uuid.uuid4().hex}"

    def run(records, *, timelines=None, config=None, **options):
        for video_id, cues in (timelines or {}).items():
            options["materials"] = banks.write(tmp_path / "materials" / f"{video_id}.json", cues).parent
        settings = banks.write(tmp_path / "config.yaml", config or {})
        with Client(server=server, config=settings, on_warning=lambda _: None) as client:
            report = client.harden(banks.write(tmp_path / "bank.json", records), **{"solver": address, **options})
            return Hardened(client, report)

    return run
