"""Times the whole `hardbank run` command, on a new home, beside a bare aiohttp loop that makes the same calls."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
HARDBANK = str(Path(sys.executable).with_name("hardbank"))
MOST = 2.0


def measure(command, folder):
    """Its output, and its wall seconds, CPU seconds and peak megabytes."""
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    megabytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    return json.loads(output), (time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes)


def one_pair(address, questions, concurrency):
    bank = [
        {
            "question_id": f"q{number}",
            "question": f"Which colour is the box numbered {number}?",
            "options": ["red", "green", "blue", "yellow"],
            "answer": "ABCD"[number % 4],
        }
        for number in range(questions)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bank.json").write_text(json.dumps(bank))
        right, loop = measure([*PEERS, "loop", "bank.json", address, str(concurrency)], folder)
        flags = ["--solver", address, "--concurrency", str(concurrency), "--home", "home", "--out", "out", "--json"]
        report, ours = measure([HARDBANK, "run", "bank.json", *flags], folder)
    if (report["calls"]["attempts_made"], report["verdicts"]["filtered_too_easy"]) != (questions, right):
        sys.exit("hardbank and the loop did not do the same work")
    return loop, ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    command = [*PEERS, "agent", str(args.latency)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        address = agent.stdout.readline().strip()
        pairs = [one_pair(address, args.questions, args.concurrency) for _ in range(args.repeats)]

    print(f"{args.questions} questions, {args.latency:g} s a call, {args.concurrency} at a time")
    print(f"{f'median of {args.repeats}':14}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for name, runs in zip(("aiohttp loop", "hardbank run"), zip(*pairs, strict=True), strict=True):
        wall, cpu, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:14}{wall:8.1f}{cpu:8.1f}{megabytes:9.0f}")
    ratio = statistics.median(ours[0] / loop[0] for loop, ours in pairs)
    print(f"hardbank takes {ratio:.2f} times the loop's wall time; the limit is {MOST:g}")
    sys.exit(ratio > MOST)


if __name__ == "__main__":
    main()
