"""Compares what a pilot of 30 projects with what the campaign of 1,000 questions then costs.

It is a simulation: the model's replies are from 300 to 3,000 tokens long, evenly on a log scale.
"""

import argparse
import random
import re
import tempfile
from pathlib import Path

from tests.benchmarks.release import hardbank
from tests.benchmarks.workload import conclude
from tests.support import banks
from tests.support.model_server import ModelServer, Reply

QUESTIONS, PILOT, MOST_ERROR = 1000, 30, 0.25


def trial(folder, seed):
    def script(request):
        number = re.search(r"box (\d+)", request.text)[1]
        written = round(300 * 10 ** random.Random(f"{seed}/{number}").random())
        return Reply("A", usage={"prompt_tokens": request.tokens, "completion_tokens": written})

    with ModelServer() as server:
        server.script = script
        profile = {"spec": "openai:m", "base_url": server.url, "input_price": 2, "output_price": 10}
        banks.write(folder / "hardbank.yaml", {"hardbank": {"profiles": {"it": profile}}})
        command = ["run", banks.write(folder / "bank.json", banks.plain(QUESTIONS)), "--solver", "it"]
        guess = hardbank(folder, *command, "--dry-run")["cost"]
        projected = hardbank(folder, *command, "--pilot", PILOT)["pilot"]["total"]
        spent = hardbank(folder, *command)["spend"]["by_role"]["solver"]["cost"]
        assert len(server.requests) == QUESTIONS
    return guess, *(projected[bound]["cost"] for bound in ("likely", "low", "high")), spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    errors = []
    print(f"{'seed':>4}{'dry run':>9}{'pilot':>8}{'from':>8}{'to':>8}{'spent':>8}{'error':>7}")
    for seed in range(parser.parse_args().seeds):
        with tempfile.TemporaryDirectory() as folder:
            guess, likely, low, high, spent = trial(Path(folder), seed)
        errors.append(likely / spent - 1)
        print(f"{seed:4}{guess:9.2f}{likely:8.2f}{low:8.2f}{high:8.2f}{spent:8.2f}{errors[-1]:+7.0%}")
    worst = max(map(abs, errors))
    conclude((f"the worst error is {worst:.0%}; the limit is {MOST_ERROR:.0%}", worst <= MOST_ERROR))


if __name__ == "__main__":
    main()
