"""How long the console's pages take on campaigns of 100,000 questions, and how many rows they fetch.

python -m tests.benchmarks.console_pages FOLDER [QUESTIONS]. A second run on the folder reuses its campaigns.
"""

import statistics
import sys
import time
from pathlib import Path

from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.console import Visitor, start_console
from tests.support.counting import counting_relay
from tests.support.processes import Shell

REPEATS = 5


def campaigns(client, folder, size):
    if len(found := list(client.campaigns())) < 2:
        bank = banks.write(folder / "bank.json", banks.plain(size))
        solver = f"recorded:{banks.write(folder / 'answers.json', {f'q{number}': 'A' for number in range(size)})}"
        client.harden(bank, solver=solver)
        client.evaluate(bank, target="large", solver=solver)
        found = list(client.campaigns())
    return found[1], found[0]


def paths(hardened, evaluated, size):
    one, other = (f"/campaigns/{each.campaign_id}" for each in (hardened, evaluated))
    return {
        "overview": one,
        "questions": f"{one}/questions",
        "questions, by verdict": f"{one}/questions?verdict=filtered_too_easy",
        "search for the last": f"{one}/questions?search=q{size - 1}",
        "one question": f"{one}/question?id=q{size - 1}",
        "bank": f"/banks/{hardened.input_bank.bank_id}",
        "evaluation, questions": f"{other}/questions",
        "evaluation, overview": other,
        "diff": f"/banks/{hardened.output_bank.bank_id}/diff",
    }


def main(folder, size=100_000):
    folder.mkdir(parents=True, exist_ok=True)
    shell = Shell(folder)
    try:
        server = shell.serve().address
        with Client(server=server, on_warning=lambda _: None) as client, counting_relay(server) as (relay, counts):
            pages = paths(*campaigns(client, folder, size), size)
            direct, counted = (Visitor(start_console(shell, "--server", each).url) for each in (server, relay))
            print(f"{'Page':24}{'First ms':>10}{'Median ms':>11}{'Questions':>11}{'Trials':>8}{'kB':>6}")
            for name, path in pages.items():
                times = []
                for _ in range(1 + REPEATS):
                    start = time.perf_counter()
                    reply = direct.get(path)
                    assert reply.status == 200, reply.text
                    times.append(1000 * (time.perf_counter() - start))
                counts.clear()
                counted.get(path)
                figures = f"{times[0]:10,.0f}{statistics.median(times[1:]):11,.0f}{counts['Question']:11,}"
                print(f"{name:24}{figures}{counts['Trial']:8,}{len(reply.body) / 1000:6.0f}", flush=True)
    finally:
        shell.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), *map(int, sys.argv[2:]))
