"""A real PostgreSQL server on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import free_ports


class Postgres:
    def __init__(self, programs, folder):
        self.port = free_ports()
        self._programs, self._folder = programs, folder
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            os.chown(folder, self._user.pw_uid, self._user.pw_gid)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=hardbank", "--encoding=UTF8", "--locale=C", "data")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300"
        options += " -c fsync=off"  # Tests crash the server, but never the machine.
        self._run("pg_ctl", "start", "--wait", "-D", "data", "--log", "log", "--options", options)

    def stop(self, mode="immediate"):
        """An immediate stop is a crash: the next start replays the log."""
        self._run("pg_ctl", "stop", "--wait", "-D", "data", "--mode", mode)

    def new_database(self):
        """Gives its URL. It sorts text as English does, like most servers and unlike SQLite."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://hardbank@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        words = [self._programs / program, *arguments]
        if user := self._user:  # Popen's own `user` forks, which is not safe beside gRPC's threads.
            words = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", *words]
        done = subprocess.run(words, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def postgres_server():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory(prefix="hardbank-postgres-") as folder:
        server = Postgres(Path(found).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            if Path(folder, "data", "postmaster.pid").exists():
                server.stop()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    return postgres.new_database()
