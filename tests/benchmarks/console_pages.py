"""How long the console's pages take on campaigns of 100,000 questions, and how many rows they fetch.

python -m tests.benchmarks.console_pages FOLDER [QUESTIONS]. A second run on the folder reuses its campaigns.
"""

import os
import sys
import time
from pathlib import Path

from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.console import Visitor, start_console
from tests.support.counting import counting_relay
from tests.support.processes import Shell

REPEATS = 10
COLUMNS = ("Questions", "Trials", "First CPU ms", "Later CPU ms", "Wall ms")


def campaigns(client, folder, size):
    if len(found := list(client.campaigns())) < 3:
        bank = banks.write(folder / "bank.json", banks.plain(size))
        solver = f"recorded:{banks.write(folder / 'answers.json', {f'q{number}': 'A' for number in range(size)})}"
        client.harden(bank, solver=solver)
        client.evaluate(bank, target="large", solver=solver)
        later = banks.write(folder / "later.json", {f"q{number}": "B" for number in range(size)})
        client.evaluate(bank, target="large", solver=f"recorded:{later}")
        found = list(client.campaigns())
    return found[2], found[0]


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
        "evaluation, lost": f"{other}/questions?only=lost",
        "lost, search the last": f"{other}/questions?only=lost&search=q{size - 4}",
        "evaluation, one question": f"{other}/question?id=q{size - 4}",
        "evaluation, overview": other,
        "diff": f"/banks/{hardened.output_bank.bank_id}/diff",
    }


def cpu_ms(*commands):
    stats = [Path(f"/proc/{each.process.pid}/stat").read_text().rpartition(")")[2].split() for each in commands]
    return 1000 * sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def measure(visitor, path, repeats, *commands):
    """The mean CPU time of the commands, and the mean wall time, in milliseconds."""
    cpu, start = cpu_ms(*commands), time.perf_counter()
    for _ in range(repeats):
        reply = visitor.get(path)
        assert reply.status == 200, reply.text
    return (cpu_ms(*commands) - cpu) / repeats, 1000 * (time.perf_counter() - start) / repeats


def main(folder, size=100_000):
    folder.mkdir(parents=True, exist_ok=True)
    shell = Shell(folder)
    try:
        server = shell.serve()
        with Client(server=server.address, on_warning=lambda _: None) as client:
            pages = paths(*campaigns(client, folder, size), size)
        with counting_relay(server.address) as (relay, counts):
            console = start_console(shell, "--server", server.address)
            direct, counted = Visitor(console.url), Visitor(start_console(shell, "--server", relay).url)
            print(f"{'Page':24}", *(f"{name:>12}" for name in COLUMNS))
            for name, path in pages.items():
                first, _ = measure(direct, path, 1, server, console)
                later = measure(direct, path, REPEATS, server, console)
                counts.clear()
                counted.get(path)
                figures = (counts["Question"], counts["Trial"], first, *later)
                print(f"{name:24}", *(f"{figure:12,.0f}" for figure in figures), flush=True)
    finally:
        shell.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), *map(int, sys.argv[2:]))
