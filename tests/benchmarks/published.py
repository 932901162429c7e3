"""Public banks with published models' picks, and the plain rules that a calibration has to beat.

Nothing here uses hardbank's readers or statistics, so a fault in those cannot hide in the yardstick.
"""

import csv
import gzip
import json
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from statistics import mean


@dataclass
class Bank:
    keys: dict[str, str]
    subjects: dict[str, str]

    def accuracy(self, own, ids, *, answered_only=False):
        ids = [name for name in ids if own.get(name) or not answered_only]
        return share(ids, lambda name: own.get(name) == self.keys[name])

    def right(self, panel):
        """How many of the panel get each question right."""
        return {name: sum(own.get(name) == key for own in panel.values()) for name, key in self.keys.items()}

    def plain_suspects(self, panel):
        """The ids, the most suspect first.

        Suspicion is the lead of the most picked other option over the key, as a share of the panel, plus three times
        the smoothed share of the question's subject in which nine in ten models agree on another option.
        """
        right, other = self.right(panel), {}
        for name, key in self.keys.items():
            picks = Counter(own[name] for own in panel.values() if own.get(name) and own[name] != key)
            other[name] = max(picks.values(), default=0)
        sizes = Counter(self.subjects.values())
        agreed = Counter(subject for name, subject in self.subjects.items() if other[name] >= 0.9 * len(panel))
        overall = agreed.total() / len(self.keys)
        rates = {subject: (agreed[subject] + 10 * overall) / (size + 10) for subject, size in sizes.items()}
        return sorted(
            self.keys, key=lambda name: (right[name] - other[name]) / len(panel) - 3 * rates[self.subjects[name]]
        )

    def plain_rule(self, panel, most_right):
        """What it keeps and what it holds: the questions with so few right, less the most suspect 7% of the bank."""
        right, held = self.right(panel), int(0.07 * len(self.keys))
        hard = [name for name in self.plain_suspects(panel) if right[name] <= most_right]
        return hard[held:], hard[:held]

    def plain_cut(self, panel, target):
        """The most right at which each model, on what the others' answers keep, comes nearest the target on average."""
        right = self.right(panel)

        def left_out(own, most):
            kept = [name for name, key in self.keys.items() if right[name] - (own.get(name) == key) <= most]
            return self.accuracy(own, kept)

        return min(
            range(len(panel)), key=lambda most: abs(mean(left_out(own, most) for own in panel.values()) - target)
        )


def share(ids, holds):
    return sum(map(holds, ids)) / len(ids) if ids else float("nan")


def kendall_tau(one, other):
    """Between two lists of the same models' scores. A tie counts for neither order."""
    signs = [(a - c) * (b - d) for (a, b), (c, d) in combinations(zip(one, other, strict=True), 2)]
    return mean((sign > 0) - (sign < 0) for sign in signs)


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_redux(folder):
    """The bank, each question's label, and the picks of the panel and of the held-out models."""
    questions = rows(folder / "bank.csv")
    bank = Bank({row["id"]: row["answer"] for row in questions}, {row["id"]: row["subject"] for row in questions})
    panel, held_out = (
        {file.stem: json.loads(file.read_bytes()) for file in sorted((folder / part).glob("*.json"))}
        for part in ("panel", "held_out")
    )
    return bank, {row["id"]: row["error_type"] for row in rows(folder / "labels.csv")}, panel, held_out


def read_pro(folder):
    with gzip.open(folder / "bank.jsonl.gz") as lines:
        questions = {str(row["question_id"]): (row["answer"], row["category"]) for row in map(json.loads, lines)}
    bank = Bank({name: key for name, (key, _) in questions.items()}, {name: of for name, (_, of) in questions.items()})
    table = rows(folder / "leaderboard.csv")
    return bank, {model: {row["question_id"]: row[model] for row in table} for model in list(table[0])[1:]}


def write_leaderboard(path, picks, ids):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["question_id", *picks])
        table.writerows([name, *(own.get(name, "") for own in picks.values())] for name in ids)
    return f"leaderboard:{path}"
