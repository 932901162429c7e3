import gc
import os
import uuid

import grpc
import pytest

from hardbank.clients.sdk import Client
from hardbank.clients.sdk._connection import Stubs
from tests.support import banks, idle_servers
from tests.support.agent import ScriptedAgent
from tests.support.hardened import Hardened
from tests.support.processes import Shell

pytest_plugins = [
    "tests.support.selection",
    "tests.support.postgres",
    "tests.support.modelled",
    "tests.support.console",
]


def pytest_collection_finish():
    """All that is imported stays, so the collector need not go through it again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests often wait for their servers."""
    return os.cpu_count() + 1


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    idle_servers.suspend_all_but(item.fixturenames)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    """A fixture of a wider scope may need its server in order to end."""
    idle_servers.wake_all()


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish():
    """After Ctrl-C, no teardown has woken them."""
    idle_servers.wake_all()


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


@pytest.fixture
def database():
    """The option `--postgresql` overrides this."""
    return "sqlite"


def _served(folder, **settings):
    shell = Shell(folder)
    shell.env.update(settings)
    running = shell.serve()
    if "HARDBANK_DATABASE_URL" not in settings:
        idle_servers.suspend_unless_used("server", running)
    yield running.address
    shell.close()
    running.finish(expect=0)


@pytest.fixture(scope="session")
def _server_on_sqlite(tmp_path_factory):
    yield from _served(tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="session")
def _server_on_postgresql(tmp_path_factory, postgres):
    yield from _served(tmp_path_factory.mktemp("server"), HARDBANK_DATABASE_URL=postgres.new_database())


@pytest.fixture
def server(request, database):
    """The address of one `hardbank serve` that tests share."""
    return request.getfixturevalue(f"_server_on_{database}")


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
