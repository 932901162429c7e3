"""What the speed benchmarks share: a bank, a slow chat endpoint, and a stopwatch for whole commands."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
HARDBANK = str(Path(sys.executable).with_name("hardbank"))
CONCURRENCY = 64


@dataclass
class Run:
    output: str
    wall: float
    cpu: float
    megabytes: float
    calls: list  # When the endpoint began and ended each question, in seconds from the command's start.

    @property
    def before(self):
        return min(began for began, _ in self.calls)

    @property
    def after(self):
        return self.wall - max(ended for _, ended in self.calls)


@dataclass
class Workload:
    folder: Path
    url: str
    questions: int

    @property
    def right(self):
        """The endpoint always picks A, which is every fourth key."""
        return len(range(0, self.questions, 4))

    def measure(self, *command, **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HARDBANK_", "OTEL_"))}
        env |= {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "none", **variables}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.monotonic()
            with subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=env, stdout=output, stderr=errors
            ) as run:
                _, status, usage = os.wait4(run.pid, 0)
            wall = time.monotonic() - started
            output.seek(0)
            errors.seek(0)
            if status:
                sys.exit(f"{command} failed:\n{errors.read()[-2000:]}")
            megabytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
            return Run(output.read(), wall, usage.ru_utime + usage.ru_stime, megabytes, self._take_calls(started))

    def asking_all(self, *command, **variables):
        run = self.measure(*command, **variables)
        if len(run.calls) != self.questions:
            sys.exit(f"{command} made {len(run.calls)} calls for {self.questions} questions")
        return run

    def hardbank(self, **variables):
        """On a new home, so that nothing is reused."""
        home = tempfile.mkdtemp(dir=self.folder)
        flags = ["--solver", "openai:m", "--concurrency", CONCURRENCY, "--home", home, "--out", "out", "--json"]
        run = self.asking_all(HARDBANK, "run", "bank.json", *flags, **variables)
        report = json.loads(run.output)
        if (report["calls"]["attempts_made"], report["verdicts"]["filtered_too_easy"]) != (self.questions, self.right):
            sys.exit("hardbank did not store every attempt and verdict")
        return run

    def _take_calls(self, started):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/calls") as response:
            return [(began - started, ended - started) for began, ended in json.load(response)]


@contextmanager
def workload(questions, least_latency, most_latency):
    command = [*PEERS, "endpoint", str(least_latency), str(most_latency)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as endpoint,
    ):
        Path(folder, "bank.json").write_text(f"[{','.join(json.dumps(_record(at)) for at in range(questions))}]")
        yield Workload(Path(folder), endpoint.stdout.readline().strip(), questions)


def conclude(*findings):
    """Prints each (sentence, whether its limit is met), and fails if one is not."""
    for sentence, met in findings:
        print(f"{'met' if met else 'MISSED'}: {sentence}")
    print()
    sys.exit(not all(met for _, met in findings))


def _record(number):
    return {
        "question_id": f"q{number}",
        "question": f"Which colour is the box numbered {number}?",
        "options": ["red", "green", "blue", "yellow"],
        "answer": "ABCD"[number % 4],
    }
