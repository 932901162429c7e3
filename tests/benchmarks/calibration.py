"""Measures `calibrate` and the calibrated preset on MMLU-Redux and MMLU-Pro, through the real command and services.

HARDBANK_DATA=FOLDER python -m tests.benchmarks.calibration [speed|suspects|preset|target]... [--splits N] [--panel N]

MMLU-Redux's labels, by its authors' annotators, are the truth. hardbank sees them only as decisions on the questions
that it has held. A model's accuracy counts a missing answer as not right, unless its row says otherwise.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.published import kendall_tau, read_pro, read_redux, share, write_leaderboard
from tests.benchmarks.workload import HARDBANK

PARTS = ("speed", "suspects", "preset", "target")
TARGET_ACCURACY = 0.2
MOST_IN_BASIC = 9  # Solvers in a panel.
WAITING = 3  # The exit code of a campaign that waits for review.


@dataclass
class Run:
    out: Path
    home: Path
    output: str
    wall: float
    cpu: float
    megabytes: float

    @property
    def report(self):
        return json.loads(self.output)

    def lines(self, file):
        with (self.out / file).open(encoding="utf-8") as lines:
            return list(map(json.loads, lines))

    @property
    def kept(self):
        return [each["question_id"] for each in json.loads((self.out / "accepted_questions_final.json").read_bytes())]

    @property
    def held(self):
        return [each["question_id"] for each in self.lines("verdicts.jsonl") if each["verdict"] == "pending_review"]


class Bench:
    def __init__(self, data, scratch, splits, panel):
        self.redux, self.pro, self.scratch, self.splits = data / "mmlu_redux", data / "mmlu_pro", scratch, splits
        self.panel_size, self.missed = panel, []

    def speed(self):
        """This goes first: a child's peak memory is never less than this process's was when it started the child."""
        bank, board = self.pro / "bank.jsonl.gz", f"leaderboard:{self.pro / 'leaderboard.csv'}"
        pairs = [
            (self._hardbank("bank", "show", bank), self._hardbank("calibrate", bank, "--solver", board, "--out", "out"))
            for _ in range(3)
        ]
        report = pairs[0][1].report
        answers = report["questions"] * len(report["models"])
        self._heading(f"Calibrating {answers:,} recorded answers to MMLU-Pro: the median of 3 runs", "measured")
        for label, at in (("seconds of `bank show`", 0), ("seconds of `calibrate`", 1)):
            self._row(label, [median(pair[at].wall for pair in pairs)], ".1f")
        self._row("times as long", [median(ours.wall / show.wall for show, ours in pairs)], ".1f", most=10)
        self._row("times as much CPU", [median(ours.cpu / show.cpu for show, ours in pairs)], ".1f")
        self._row("peak memory, MB", [max(ours.megabytes for _, ours in pairs)], ".0f", most=600)

    def suspects(self):
        bank, labels, panel, _ = read_redux(self.redux)
        board = f"leaderboard:{self.redux / 'panel'}"
        items = self._hardbank("calibrate", self.redux / "bank.csv", "--solver", board, "--out", "out").lines(
            "items.jsonl"
        )
        suspicion = {item["question_id"]: item["suspicion"] or 0 for item in items}
        orders = (
            sorted(bank.keys, key=lambda name: -suspicion[name]),
            bank.plain_suspects(panel),
            sorted(bank.keys, key=bank.right(panel).get),
        )
        wrong = [name for name in bank.keys if _is_wrong_key(labels[name])]
        title = f"The suspects among MMLU-Redux's {len(bank.keys):,} questions, by {len(panel)} models"
        self._heading(title, "calibrate", "plain rule", "most missed")
        flawed = [share(order[:50], lambda name: _is_flawed(labels[name])) for order in orders]
        self._row("flawed, of the first 50", flawed, least=0.62)
        found = [share(wrong, set(order[: len(order) // 10]).__contains__) for order in orders]
        self._row(f"of {len(wrong)} wrong keys, in the first tenth", found, least=0.8)

    def preset(self):
        bank, labels, panel, held_out = read_redux(self.redux)
        run = ("run", self.redux / "bank.csv", "--out", "out", "--solver")
        board = f"leaderboard:{self.redux / 'panel'}"
        command = (*run, board, "--preset", "calibrated", "--holdout", f"leaderboard:{self.redux / 'held_out'}")
        first = self._hardbank(*command)
        kept, held = first.kept, first.held
        _decide(first.home, labels, held)
        second = self._hardbank(*command, home=first.home, codes=(0,))
        if second.report["campaign_id"] != first.report["campaign_id"]:
            sys.exit("the same command did not go on with the campaign that was waiting")
        plain, plain_held = bank.plain_rule(panel, 0.6 * len(panel))
        best = max(panel, key=lambda model: bank.accuracy(panel[model], bank.keys))
        nine = write_leaderboard(self.scratch / "nine.csv", dict(list(panel.items())[:MOST_IN_BASIC]), bank.keys)
        basic = [
            self._hardbank(*run, solver, "--preset", "basic").kept
            for solver in (f"recorded:{self.redux / 'panel' / best}.json", nine)
        ]

        def rows(banks, **goals):
            self._row("questions", [len(ids) for ids in banks], ",")
            self._row("share of the bank", [len(ids) / len(bank.keys) for ids in banks], least=goals.get("size"))
            for label, goal, holds in (("wrongly keyed", "keys", _is_wrong_key), ("flawed", "flaws", _is_flawed)):
                self._row(label, [share([labels[name] for name in ids], holds) for ids in banks], most=goals.get(goal))
            scores = [mean(bank.accuracy(own, ids) for own in held_out.values()) for ids in banks]
            self._row(f"mean of the {len(held_out)} held-out models", scores, most=goals.get("score"))

        columns = ("calibrated", "plain rule", "basic, 1", f"basic, {MOST_IN_BASIC}", "as given")
        title = f"What is kept of MMLU-Redux. `basic` has the panel's best ({best}), or its first {MOST_IN_BASIC}"
        self._heading(title, *columns)
        self._row("held for review", [len(ids) / len(bank.keys) for ids in (held, plain_held, [], [])], most=0.07)
        rows([kept, plain, *basic, list(bank.keys)], size=0.12, keys=0.02, flaws=0.1, score=0.45)
        self._heading("The same, after the held questions are decided by their labels", *columns)
        approved = [name for name in plain_held if not _is_flawed(labels[name])]
        rows([second.kept, plain + approved, *basic, list(bank.keys)], flaws=0.075)

    def target(self):
        """`basic` asks one answer at a time, which takes minutes a split, so its rule is applied here."""
        bank, picks = read_pro(self.pro)
        splits = [self._split(bank, picks, seed) for seed in range(self.splits)]
        self._heading(
            f"--target-accuracy {TARGET_ACCURACY} on MMLU-Pro: the mean of {self.splits} seeded splits of "
            f"{len(picks)} models into a panel of {self.panel_size} and the rest",
            *("calibrated", "plain rule", "all miss"),
        )

        def means(measure):
            return [mean(measure(others, banks[at]) for others, banks in splits) for at in range(3)]

        def score(others, ids, **how):
            return mean(bank.accuracy(own, ids, **how) for own in others)

        def tau(others, ids):
            return kendall_tau(*([bank.accuracy(own, part) for own in others] for part in (bank.keys, ids)))

        for label, how in (("", {}), (", if answered", {"answered_only": True})):
            scores = means(lambda others, ids, how=how: score(others, ids, **how))
            self._row(f"the rest's accuracy{label}", scores)
            self._row("  its distance from the target", [abs(each - TARGET_ACCURACY) for each in scores], most=0.05)
            # A split also misses by as much as its two halves differ in ability, which no panel can know.
            off = means(lambda others, ids, how=how: abs(score(others, ids, **how) - TARGET_ACCURACY))
            self._row("  one split's distance", off)
        self._row("share of the bank kept", means(lambda _, ids: len(ids) / len(bank.keys)), least=0.25)
        self._row(
            "the least that a split kept",
            [min(len(banks[at]) for _, banks in splits) / len(bank.keys) for at in range(3)],
        )
        self._row("Kendall's tau with the rest's order", means(tau), ".2f", least=0.85)

    def _split(self, bank, picks, seed):
        """The other models' picks, and what is kept by the preset, by the plain rule and by `basic`'s rule."""
        chosen = random.Random(seed).sample(list(picks), self.panel_size)
        panel = {model: picks[model] for model in chosen}
        others = {model: own for model, own in picks.items() if model not in panel}
        run = self._hardbank(
            *("run", self.pro / "bank.jsonl.gz", "--preset", "calibrated", "--target-accuracy", TARGET_ACCURACY),
            *("--solver", write_leaderboard(self.scratch / "panel.csv", panel, bank.keys), "--out", "out"),
            *("--holdout", write_leaderboard(self.scratch / "others.csv", others, bank.keys)),
        )
        kept = run.kept
        reported = {each["solver"]: each["after"]["accuracy"] for each in run.report["holdouts"]}
        for model, own in others.items():
            if abs(reported[model] - (ours := bank.accuracy(own, kept, answered_only=True))) > 0.001:
                sys.exit(f"the report gives {model} {reported[model]:.2%} on the kept questions, and it has {ours:.2%}")
        plain, _ = bank.plain_rule(panel, bank.plain_cut(panel, TARGET_ACCURACY))
        pruned, score = run.report["verdicts"]["filtered_shortcut"], mean(reported.values())
        print(
            f"Split {seed}: {len(kept):,} kept, {pruned:,} pruned. The rest get {score:.1%} of their answers right.",
            flush=True,
        )
        return list(others.values()), (kept, plain, [name for name, right in bank.right(panel).items() if not right])

    def _hardbank(self, *arguments, home=None, codes=(0, WAITING)):
        """On a new home unless one is given, so that nothing is reused."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        home = home or folder / "home"
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HARDBANK_", "OTEL_"))}
        command = [HARDBANK, *map(str, arguments), "--json"]
        with (folder / "stdout").open("w") as output, (folder / "stderr").open("w") as errors:
            started = time.monotonic()
            env |= {"HARDBANK_HOME": str(home)}
            with subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=errors) as process:
                _, status, usage = os.wait4(process.pid, 0)
            wall = time.monotonic() - started
        if os.waitstatus_to_exitcode(status) not in codes:
            sys.exit(f"{' '.join(command)} failed:\n{(folder / 'stderr').read_text()[-2000:]}")
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        cpu = usage.ru_utime + usage.ru_stime
        return Run(folder / "out", home, (folder / "stdout").read_text("utf-8"), wall, cpu, megabytes)

    def _heading(self, title, *columns):
        print(f"\n{title}\n{'':40}{'target':>16}{''.join(f'{column:>13}' for column in columns)}")

    def _row(self, label, figures, style=".1%", *, least=None, most=None):
        """The first figure is hardbank's, and only it is held to the target."""
        goal = f"at least {least:{style}}" if least else f"at most {most:{style}}" if most else ""
        is_met = (not least or figures[0] >= least) and (not most or figures[0] <= most)
        if not is_met:
            self.missed.append(label)
        cells = "".join(f"{figure:>13{style}}" for figure in figures)
        print(f"{label:40}{goal:>16}{cells}{'' if is_met else '  MISSED'}", flush=True)


def _is_flawed(label):
    return label not in ("ok", "expert")


def _is_wrong_key(label):
    return label == "wrong_groundtruth"


def _decide(home, labels, held):
    """Rejects the flawed among the held questions and approves the others, through the Review service."""
    from hardbank.clients.sdk import Client
    from hardbank.shared.config.settings import Config

    with Client(config=Config.load(None, {}, print, home=home)) as client:
        reviews = list(client.reviews.list())
        if sorted(review.entry.question.question_id for review in reviews) != sorted(held):
            sys.exit("the open reviews are not those of the held questions")
        # A decision also closes the review of a question that is the same but for its id.
        for review in {review.entry.question_hash: review for review in reviews}.values():
            action = "reject" if _is_flawed(labels[review.entry.question.question_id]) else "approve"
            client.reviews.complete(review.review_id, action, reviewer="MMLU-Redux's labels")


def main(parts=PARTS, splits=20, panel=7):
    """Gives 1 when a target is missed, and 0 when all are met or the data is absent."""
    data = Path(os.environ.get("HARDBANK_DATA", "")).absolute()
    if absent := [name for name in ("mmlu_redux/labels.csv", "mmlu_pro/leaderboard.csv") if not (data / name).exists()]:
        print(f"Calibration was not measured: HARDBANK_DATA does not hold {' or '.join(absent)}.")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data, Path(scratch), splits, panel)
        for part in PARTS:
            if part in parts:
                getattr(bench, part)()
    print(f"\nMISSED: {'; '.join(bench.missed)}" if bench.missed else "\nEvery target is met.")
    return int(bool(bench.missed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--panel", type=int, default=7, help="How many models of a split are its panel.")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    sys.exit(main(given.parts or PARTS, given.splits, given.panel))
