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
        self._programs, self._folder, self._small = programs, folder, None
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

    def new_database(self, tablespace="pg_default"):
        """Gives its URL. It sorts text as English does, like most servers and unlike SQLite."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'"
            connection.execute(f"CREATE DATABASE {name} {english} TABLESPACE {tablespace}")
        return self._url(name)

    @contextmanager
    def small_database(self, megabytes):
        """Gives the URL of a database on a small disk, which `full` fills. The write-ahead log is on another."""
        mount = f"mkdir small && mount -t tmpfs -o size={megabytes}m small small && echo mounted && read _"
        words = self._as_owner("unshare", "--map-root-user", "--mount", "sh", "-c", mount)
        with subprocess.Popen(words, cwd=self._folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if not holder.stdout.readline():
                pytest.skip("this user cannot mount a small file system")
            self._small = Path(f"/proc/{holder.pid}/cwd/small")  # The mount is the holder's alone, and ends with it.
            with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
                connection.execute(f"CREATE TABLESPACE small LOCATION '{self._small}'")
            yield self.new_database("small")

    @contextmanager
    def full(self):
        filler = self._small / "filler"
        self._run("/bin/sh", "-c", f"! cat /dev/zero > {filler}")
        try:
            yield
        finally:
            self._run("/bin/rm", filler)

    def _url(self, database):
        return f"postgresql://hardbank@127.0.0.1:{self.port}/{database}"

    def _as_owner(self, *words):
        if user := self._user:  # Popen's own `user` forks, which is not safe beside gRPC's threads.
            return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", *words]
        return words

    def _run(self, program, *arguments):
        words = self._as_owner(self._programs / program, *arguments)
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
