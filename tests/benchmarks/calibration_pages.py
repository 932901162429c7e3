"""How long a large calibration's pages take, and how large they are. The answers are simulated.

python -m tests.benchmarks.calibration_pages FOLDER [QUESTIONS [MODELS]]. A second run reuses the campaign.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from hardbank.clients.sdk import Client
from tests.benchmarks.console_pages import measure
from tests.support import banks
from tests.support.console import Visitor, start_console
from tests.support.processes import Shell

REPEATS = 3


def leaderboard(path, questions, models):
    """From an item response model with guessing. One key in fifty is wrong."""
    draw = np.random.default_rng(1)
    lead = draw.normal(1, 1, models) - draw.normal(0, 1.5, (questions, 1))
    knows = draw.random(lead.shape) < 1 / (1 + np.exp(-draw.lognormal(0, 0.5, (questions, 1)) * lead))
    truth = (np.arange(questions) + (draw.random(questions) < 0.02)) % 4
    picks = np.where(knows, truth[:, None], draw.integers(4, size=lead.shape))
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["question_id", *(f"simulated-model-{number}" for number in range(models))])
        rows.writerows([f"q{number}", *row] for number, row in enumerate(np.array(list("ABCD"))[picks].tolist()))
    return f"leaderboard:{path}"


def main(folder, questions=100_000, models=10):
    folder.mkdir(parents=True, exist_ok=True)
    shell = Shell(folder)
    try:
        server = shell.serve()
        with Client(server=server.address, on_warning=lambda _: None) as client:
            if (campaign := next(client.campaigns(), None)) is None:
                bank = banks.write(folder / "bank.json", banks.plain(questions))
                campaign = client.calibrate(bank, solver=leaderboard(folder / "board.csv", questions, models)).campaign
        console = start_console(shell, "--server", server.address)
        visitor = Visitor(console.url)
        print(f"{'Page':20}", *(f"{name:>12}" for name in ("First CPU ms", "Later CPU ms", "kB")))
        for part in ("", "/suspects", "/point?number=1", "/question?id=q1", "/files/report.html"):
            path = f"/campaigns/{campaign.campaign_id}{part}"
            times = [measure(visitor, path, repeats, server, console)[0] for repeats in (1, REPEATS)]
            figures = (*times, len(visitor.get(path).body) / 1000)
            print(f"{part or 'overview':20}", *(f"{figure:12,.0f}" for figure in figures), flush=True)
    finally:
        shell.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), *map(int, sys.argv[2:]))
