"""Compares what pilots of 30 project with what the campaign of 1,000 questions then costs.

It is a simulation: the model's replies are from 300 to 3,000 tokens long, evenly on a log scale. Each pilot draws its
own questions, so by chance about one in 30 is off by more than the limit.
"""

import argparse
import random
import re
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.release import hardbank
from tests.benchmarks.workload import conclude
from tests.support import banks
from tests.support.model_server import ModelServer, Reply

QUESTIONS, PILOT, MOST_ERROR, LEAST_WITHIN = 1000, 30, 0.25, 0.85


def _reply(request):
    written = round(300 * 10 ** random.Random(re.search(r"box (\d+)", request.text)[1]).random())
    return Reply("A", usage={"prompt_tokens": request.tokens, "completion_tokens": written})


def costs(folder, pilots):
    """The dry run's, each pilot's with its range, and the campaign's, which goes on from the last pilot."""
    with ModelServer() as server:
        server.script = _reply
        profile = {"spec": "openai:m", "base_url": server.url, "input_price": 2, "output_price": 10}
        banks.write(folder / "hardbank.yaml", {"hardbank": {"profiles": {"it": profile}}})
        command = ["run", banks.write(folder / "bank.json", banks.plain(QUESTIONS)), "--solver", "it", "--home"]
        guess = hardbank(folder, *command, 0, "--dry-run")["cost"]
        totals = [hardbank(folder, *command, home, "--pilot", PILOT)["pilot"]["total"] for home in range(pilots)]
        spent = hardbank(folder, *command, pilots - 1)["spend"]["by_role"]["solver"]["cost"]
        assert len(server.requests) == QUESTIONS + (pilots - 1) * PILOT
    return guess, [[total[bound]["cost"] for bound in ("likely", "low", "high")] for total in totals], spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pilots", type=int, default=20)
    with tempfile.TemporaryDirectory() as folder:
        guess, pilots, spent = costs(Path(folder), parser.parse_args().pilots)
    print(f"{'pilot':>8}{'from':>8}{'to':>8}{'error':>7}")
    for likely, low, high in sorted(pilots):
        print(f"{likely:8.2f}{low:8.2f}{high:8.2f}{likely / spent - 1:+7.0%}")
    errors = [abs(likely / spent - 1) for likely, _, _ in pilots]
    within, held = sum(error <= MOST_ERROR for error in errors), sum(low <= spent <= high for _, low, high in pilots)
    print(f"The campaign cost {spent:.2f}, and the dry run gave {guess:.2f}.")
    print(f"The median error is {statistics.median(errors):.0%}, and {held} of the ranges hold the cost.")
    claim = f"{within} of {len(pilots)} pilots are within {MOST_ERROR:.0%}; at least {LEAST_WITHIN:.0%} must be"
    conclude((claim, within >= LEAST_WITHIN * len(pilots)))


if __name__ == "__main__":
    main()
