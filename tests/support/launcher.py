"""Starts `hardbank` as a fork of a process that has already imported it, since importing is most of a short command.

From `main` on, a fork does all that the installed command does, and has its own folder, environment and signals.
"""

import atexit
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from importlib import import_module
from pathlib import Path

# Nothing reads these while it is imported, so a fork may have values of its own.
_READ_LATE = ("HARDBANK_", "OPENAI_", "OTEL_", "PGPASSWORD", "POSTGRES_", "PYTEST_", "SCRIPTED_")
_READ_LATE += ("http_proxy", "no_proxy", "HTTP_PROXY", "NO_PROXY")
_MODULES = (
    "hardbank.clients.cli.main",
    "hardbank.clients.cli.campaigns.following",
    "hardbank.clients.console.server",
    "hardbank.clients.hosting.services",
    "hardbank.services.process",
    "hardbank.services.agent_gate.solvers.http_agent",
    "hardbank.services.agent_gate.solvers.model.solver",
    "hardbank.services.orchestrator.runtime.workflows",
    "hardbank.shared.models.client",
    "hardbank.shared.models.openai.provider",
    "hardbank.shared.models.preflight",
    "hardbank.clients.sdk._recordings",
    "hardbank.services.ops.servicer",
    "hardbank.services.webhooks.servicer",
    "sqlalchemy.dialects.sqlite",
    "dbos.cli.migration",
    "alembic.command",
    "numpy",
    "scipy.special",
)


class Launcher:
    def __init__(self):
        self.env = dict(os.environ)
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command compiles all that it imports.
        self._turn = threading.Lock()
        env = {"GRPC_VERBOSITY": "NONE"} | _read_early(self.env)  # The command sets it before it imports gRPC.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, "-P", __file__], env=env, text=True, **pipes)
        atexit.register(self._process.communicate)

    def suits(self, env):
        return _read_early(env) == _read_early(self.env)

    def start(self, words, folder, env, stdout, stderr):
        return Fork(self, words, self.ask("start", words, str(folder), env, str(stdout), str(stderr)))

    def ask(self, *request):
        with self._turn:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())


launcher = cache(Launcher)


class Fork:
    """As much of Popen as tests use."""

    def __init__(self, parent, args, pid):
        self._parent, self.args, self.pid, self.returncode = parent, args, pid, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._parent.ask("poll", self.pid)
        return self.returncode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.02)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:  # Until it has been polled, its id cannot pass to another process.
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _read_early(env):
    return {name: value for name, value in env.items() if not name.startswith(_READ_LATE)}


def _become(words, folder, env, stdout, stderr):
    for number, (path, mode) in enumerate([(os.devnull, "rb"), (stdout, "ab"), (stderr, "ab")]):
        with Path(path).open(mode) as file:
            os.dup2(file.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = words


def _serve():
    """Returns only in a fork."""
    codes = {}
    for line in sys.stdin:
        match json.loads(line):
            case ["start", *command]:
                if not (reply := os.fork()):
                    return _become(*command)
                codes[reply] = None
            case ["poll", pid]:
                if codes[pid] is None and (found := os.waitpid(pid, os.WNOHANG))[0]:
                    codes[pid] = os.waitstatus_to_exitcode(found[1])
                reply = codes[pid]
        print(json.dumps(reply), flush=True)
    sys.exit()


if __name__ == "__main__":
    gc.disable()
    for module in _MODULES:
        import_module(module)
    for service in import_module("hardbank.shared.names").SERVICES:
        import_module(f"hardbank.services.{service.replace('-', '_')}.servicer")
    hardening = import_module("hardbank.v1.campaign_pb2").Campaign(harden={})
    import_module("hardbank.clients.presentation.files").prepare_report(hardening)
    gc.freeze()
    gc.enable()
    _serve()
    import_module("hardbank.clients.cli.main").main()
