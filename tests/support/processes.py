"""The real `hardbank` command, in real processes."""

import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.support.launcher import launcher

COMMAND = str(Path(sys.executable).with_name("hardbank"))
ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Running:
    def __init__(self, process, stdout, stderr):
        self.process, self._stdout, self._stderr = process, stdout, stderr

    @property
    def stderr(self):
        return self._stderr.read_text()

    def wait_for(self, pattern):
        """The first match in its standard error."""
        deadline = time.monotonic() + 90
        while not (found := re.search(pattern, self.stderr)):
            assert time.monotonic() < deadline, self.stderr
            assert self.process.poll() is None or re.search(pattern, self.stderr), self.stderr
            time.sleep(0.01)
        return found

    def finish(self, expect=None, seconds=200):
        result = Result(self.process.wait(seconds), self._stdout.read_text(), self.stderr)
        assert "Traceback" not in result.stderr, result.stderr
        assert expect in (None, result.code), result.stderr
        return result

    def kill(self):
        self.process.kill()
        self.process.wait()


class Shell:
    """Runs commands in one folder, and so on one home.

    They are forks of the launcher, unless `cold` is set or the environment is one that imports could depend on.
    """

    def __init__(self, folder):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("HARDBANK_", "OTEL_"))}
        self.env["HARDBANK_OUTAGE_SECONDS"] = "0.6"
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command compiles all that it imports.
        self.cold = False
        self._started = []

    def __call__(self, *arguments, expect=0):
        return self.start(*arguments).finish(expect)

    def start(self, *arguments, command=COMMAND):
        logs = [self.folder / f"command{len(self._started)}.{stream}" for stream in ("out", "err")]
        words = [command, *map(str, arguments)]
        with logs[0].open("wb") as stdout, logs[1].open("wb") as stderr:
            if command == COMMAND and not self.cold and launcher().suits(self.env):
                process = launcher().start(words, self.folder, self.env, *logs)
            else:
                process = subprocess.Popen(words, cwd=self.folder, env=self.env, stdout=stdout, stderr=stderr)
        self._started.append(process)
        return Running(process, *logs)

    def serve(self, *arguments, port=0):
        server = self.start("serve", "--port", port, *arguments)
        server.address = server.wait_for(r"Serving .* at (\S+)\n")[1]
        return server

    def verdicts(self, out="out"):
        lines = (self.folder / out / "verdicts.jsonl").read_text(encoding="utf-8").splitlines()
        return {verdict["question_id"]: verdict for verdict in map(json.loads, lines)}

    def final_bank(self, out="out"):
        return json.loads((self.folder / out / "accepted_questions_final.json").read_text(encoding="utf-8"))

    def close(self):
        for process in self._started:
            process.terminate()
        for process in self._started:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


def free_ports(count=1):
    """The first of a run of free ports, below those that the system hands out by itself."""
    while True:
        first = random.SystemRandom().randrange(15000, 30000)
        try:
            with ExitStack() as held:
                for port in range(first, first + count):
                    held.enter_context(socket.socket()).bind(("127.0.0.1", port))
        except OSError:
            continue
        return first
