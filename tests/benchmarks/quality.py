"""Runs both presets on seeded banks with planted kinds of question, against a simulated solver and checker over HTTP.

hardbank is never told the kinds. To "know" an option is to pick it 95% of the time, and to guess otherwise.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hardbank.clients.sdk import Client, running_solver
from hardbank.shared.names import VERDICTS

SHARES = {"easy": 45, "leaky": 10, "hard": 30, "habit": 10, "wrong key": 5}
GOALS = {
    "kept questions that are hard": (0.96, 1),
    "hard questions that are kept": (0.88, 1),
    "kept questions wrongly keyed": (0, 0.005),
    "bank held for review": (0, 0.07),
    "calls a question": (0, 6.5),
    "of them in the full view": (0, 3.2),
}


class World:
    """A bank, and what its solver and checker know of each wording."""

    def __init__(self, seed, size):
        self.seed, self.records, self.kinds, self.calls = seed, [], {}, Counter()
        self._knows, self._tries = {}, Counter()
        dice = random.Random(seed)
        for number, kind in enumerate(dice.choices(list(SHARES), SHARES.values(), k=size)):
            self._plant(number, kind, dice)

    def _plant(self, number, kind, dice):
        options = [f"{verb} item {number}" for verb in ("lifts", "drops", "turns", "hides")]
        true, true_on_mirror, wrong, _ = dice.sample(options, 4)
        wording = f"What does she do before event {number}?"
        mirrored = wording.replace("before", "after")
        informed = kind in ("easy", "wrong key") or (kind == "leaky" and dice.random() < 0.5)
        for text, truth in ((wording, true), (mirrored, true_on_mirror)):
            habit = wrong if kind == "habit" else None
            blind = truth if kind == "leaky" else habit
            self._knows[text] = {"full": truth if informed else habit, "blind": blind, "evidence": truth}
        self.kinds[f"q{number}"] = kind
        self.records.append(
            {
                "question_id": f"q{number}",
                "video_id": f"v{number // 10}",
                "question": wording,
                "options": options,
                "answer": "ABCD"[options.index(wrong if kind == "wrong key" else true)],
                "mirror": {"question": mirrored, "options": options, "answer": "ABCD"[options.index(true_on_mirror)]},
            }
        )

    async def answer(self, request):
        self.calls[request.view] += 1
        self._tries[request.question, request.view] += 1
        dice = random.Random(
            f"{self.seed} {request.question} {request.view} {self._tries[request.question, request.view]}"
        )
        known = self._knows[request.question][request.view]
        return known if known and dice.random() < 0.95 else dice.choice(request.options)


def measure(client, folder, preset, seed, size):
    world = World(seed, size)
    (bank := Path(folder, f"{preset}-{seed}.json")).write_text(json.dumps(world.records))
    with running_solver(world.answer) as address:
        checker = f"{address}/?checker" if preset == "strict" else None
        report = client.harden(bank, preset=preset, solver=address, checker=checker, concurrency=32, fresh=True)
    entries = list(client.entries(report.campaign.campaign_id))
    if any(VERDICTS[entry.verdict.kind] in ("undecided", "unanswered") for entry in entries):
        sys.exit("some questions were not judged")
    kept = Counter(world.kinds[entry.question.question_id] for entry in entries if entry.verdict.kept)
    return (
        kept["hard"] / kept.total(),
        kept["hard"] / Counter(world.kinds.values())["hard"],
        kept["wrong key"] / kept.total(),
        report.overall.verdicts["pending_review"] / size,
        world.calls.total() / size,
        world.calls["full"] / size,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--questions", type=int, default=1000)
    args = parser.parse_args()
    means = {}
    with tempfile.TemporaryDirectory() as folder, Client(home=folder) as client:
        for preset in ("basic", "strict"):
            runs = [measure(client, folder, preset, seed, args.questions) for seed in range(args.seeds)]
            means[preset] = list(map(statistics.mean, zip(*runs, strict=True)))

    print(f"{f'{args.seeds} seeds of {args.questions} questions':32}{'basic':>8}{'strict':>8}   goal for strict")
    missed = False
    for (name, (least, most)), basic, strict in zip(GOALS.items(), means["basic"], means["strict"], strict=True):
        form = ".1%" if most <= 1 else ".2f"
        goal = f"at least {least:{form}}" if least else f"at most {most:{form}}"
        missed |= not least <= strict <= most
        print(f"{name:32}{basic:8{form}}{strict:8{form}}   {goal}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
