"""Homes on networks and at odd paths, Windows, and control characters in users' text."""

import json
import re
import sqlite3
import subprocess
import sys
import warnings
from types import SimpleNamespace

import psutil
import pytest

from hardbank.clients.cli import main
from hardbank.clients.hosting import services
from hardbank.clients.hosting.home import Home
from hardbank.clients.sdk import Client, NotFoundError, PreconditionError
from hardbank.services.ops.doctor.database import of_stores
from hardbank.services.orchestrator.store import STORE
from hardbank.shared import disks
from hardbank.shared.config.settings import HardbankSection
from hardbank.v1.ops_pb2 import CHECK_STATUS_FAILED, CHECK_STATUS_OK, CHECK_STATUS_WARNING
from tests.support import banks


@pytest.fixture
def mount(monkeypatch, tmp_path):
    def at_tmp_path(kind, options="rw"):
        table = [
            ("/", "ext4", "rw"),
            (tmp_path, "autofs", "rw"),
            (tmp_path, kind, options),
            (f"{tmp_path}2", "afs", ""),
        ]
        mounts = [SimpleNamespace(mountpoint=str(at), fstype=kind, opts=options) for at, kind, options in table]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)

    return at_tmp_path


@pytest.mark.parametrize(
    ("kind", "options", "shared"),
    [
        ("xfs", "rw", False),
        ("nfs4", "rw,hard,local_lock=none", True),
        ("lustre", "rw,flock", True),
        ("9p", "rw,aname=drvfs;path=C:", True),
        ("nfs", "rw,nolock,local_lock=all", None),
        ("lustre", "rw,localflock", None),
        ("fuse.sshfs", "rw", None),
    ],
)
def test_a_mount_is_local_or_shared_or_refused(mount, tmp_path, kind, options, shared):
    mount(kind, options)

    if shared is None:
        with pytest.raises(PreconditionError, match=f"{kind}.*HARDBANK_HOME"):
            disks.is_on_a_network(tmp_path / "home")
    else:
        assert disks.is_on_a_network(tmp_path / "home") is shared
    assert not disks.is_on_a_network(tmp_path.parent)


@pytest.mark.slow
def test_an_odd_home_on_a_network_maps_no_memory_and_passes_on_no_escape(mount, tmp_path, agent, monkeypatch):
    mount("nfs4")
    home, long = tmp_path / "my%20home ?#é", tmp_path / ("t" * 120)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    odd = "\x1b]0;title\x07\x9b2J"
    records = [each | {"question": odd + each["question"], "task_type": odd} for each in banks.plain(3)]
    records[0] |= {"options": ["red", odd, odd], "answer": "B"}
    agent.script = lambda request: {"reply": odd} if request["question_id"] == "q1" else "D"
    bank, said = banks.write(tmp_path / "bank.json", records), []

    with Client(home=home, on_warning=said.append, on_note=said.append) as client:
        report = client.harden(bank, solver=agent.url, out=tmp_path / "out")
        with pytest.raises(NotFoundError) as refusal:
            client.explain(report.campaign.campaign_id, odd)
        client.ops.back_up(tmp_path / "backup.zip")
        assert (home / "workflows.db-wal").exists()
        assert not list(home.glob("*-shm"))
        read = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('PRAGMA schema_version')"
        other = subprocess.run([sys.executable, "-c", read, home / "verdict_store.db"], capture_output=True, text=True)
        assert "locked" in other.stderr

    assert sqlite3.connect(home / "orchestrator.db").execute("SELECT count(*) FROM campaigns").fetchone() == (1,)
    assert {path.name for path in tmp_path.iterdir()} == {home.name, long.name, "bank.json", "backup.zip", "out"}
    written = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert r"\x1b]0;title" in written["report.html"]
    assert not re.search("[\x07\x1b\x9b]", "".join([*written.values(), *said, str(refusal.value)]))
    assert [each["task_type"] for each in json.loads(written["accepted_questions_final.json"])] == [odd]


def test_the_doctor_maps_no_memory_on_a_network_and_fails_a_mount_that_is_refused(mount, tmp_path):
    path = tmp_path / f"{STORE.name}.db"
    hold = (
        "import sqlite3, sys; db = sqlite3.connect(f'file:{sys.argv[1]}?vfs=unix-excl', uri=True);"
        "db.executescript('PRAGMA journal_mode=WAL; CREATE TABLE t(x)'); print(flush=True); input(); db.close()"
    )

    def last_check():
        return list(of_stores([STORE], HardbankSection(home=tmp_path)))[-1]

    mount("nfs4")
    with subprocess.Popen([sys.executable, "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        held = last_check()
        holder.communicate(b"\n")
    assert (held.status, "another process holds it" in held.detail) == (CHECK_STATUS_WARNING, True)
    assert last_check().status == CHECK_STATUS_OK
    assert list(tmp_path.iterdir()) == [path]
    mount("fuse.sshfs")
    assert (last_check().status, "fuse.sshfs" in last_check().detail) == (CHECK_STATUS_FAILED, True)


def test_a_reader_says_that_it_waits_for_a_command_on_another_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(services, "_PATIENCE_SECONDS", 0)
    home = Home(tmp_path)
    assert home.try_to_own()

    with (
        home.announcing("", f"unix:{tmp_path}/elsewhere", long_lived=False),
        pytest.raises(UserWarning, match="cannot be reached"),
        warnings.catch_warnings(action="error", category=UserWarning),
    ):
        services.services_of(HardbankSection(home=tmp_path), warnings.warn, for_work=False).__enter__()


def test_on_windows_the_command_says_to_use_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")

    with pytest.raises(PreconditionError, match="WSL"):
        main._run()
