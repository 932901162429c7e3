"""Measures `--prune-shortcuts` on NExT-QA, through the real command, with classifiers that took no part in it.

HARDBANK_DATA=FOLDER python -m tests.benchmarks.shortcuts [hga|strict]... [--home FOLDER]

The strict part takes several minutes, most of them in the local solver. A home that is kept reuses its answers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hardbank.clients.formats.banks.reader import read_bank
from tests.benchmarks.workload import HARDBANK

PARTS = ("hga", "strict")
MOST_POINTS = 2
FOLD_SEEDS = range(3)


def harden(data, part, home, out, *flags):
    """The report and the final bank."""
    options = {
        "hga": ("--solver", f"recorded:{data / 'hga-val.json'}"),
        "strict": ("--materials", data / "captions.zip", "--preset", "strict", "--checker", "none", "--rounds", "1"),
    }[part]
    command = [HARDBANK, "run", data / "val.csv", *options, *flags, "--home", home, "--out", out, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), read_bank(out / "accepted_questions_final.json")


def leads(report, questions):
    """Points above chance, by the report's audit and by the outside classifiers, as a mean over draws of folds."""
    from tests.benchmarks.outside_classifiers import points_above_chance

    audit = report["shortcuts"]["after"]
    draws = [points_above_chance(questions, seed) for seed in FOLD_SEEDS]
    return {
        **{f"report: {name}": 100 * (rule["accuracy"] - audit["chance"]) for name, rule in audit["rules"].items()},
        **{f"outside: {name}": sum(draw[name] for draw in draws) / len(draws) for name in draws[0]},
    }


def measure(data, part, home, scratch):
    """Prints the table, and gives the names of the rules that are still too far above chance."""
    before = leads(*harden(data, part, home, scratch / f"{part}-whole"))
    report, questions = harden(data, part, home, scratch / f"{part}-pruned", "--prune-shortcuts")
    pruning, after = report["pruning"], leads(report, questions)
    own = "pruning's own rules: the best"
    before[own], after[own] = (
        100 * max(rule[when] for rule in pruning["rules"].values()) for when in ("lead_before", "lead_after")
    )
    title = {"hga": "what HGA misses", "strict": "what strict keeps against the local solver"}[part]
    cost = f"{pruning['dropped']:,} of {pruning['questions']:,} ({pruning['dropped'] / pruning['questions']:.1%})"
    print(f"\nNExT-QA, {title}: pruning dropped {cost}, and left {len(questions):,}")
    print(f"  {'points above chance':<64}{'before':>8}{'after':>8}")
    for name, lead in after.items():
        print(f"  {name:<64}{before[name]:>+8.1f}{lead:>+8.1f}{'  MISSED' if lead > MOST_POINTS else ''}")
    return [f"{part}, {name}" for name, lead in after.items() if lead > MOST_POINTS]


def main(parts=PARTS, home=None):
    """Gives 1 when a shortcut is left over two points above chance, and 0 when none is or the data is absent."""
    data = Path(os.environ.get("HARDBANK_DATA", "")).absolute() / "nextqa"
    if absent := [name for name in ("val.csv", "hga-val.json", "captions.zip") if not (data / name).exists()]:
        print(f"Pruning was not measured: HARDBANK_DATA does not hold nextqa/{absent[0]}.")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        missed = [name for part in parts for name in measure(data, part, home or scratch / "home", scratch)]
    print(f"\nMISSED: {'; '.join(missed)}" if missed else f"\nNo shortcut is over {MOST_POINTS} points above chance.")
    return int(bool(missed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. Default: both.")
    parser.add_argument("--home", type=Path, help="A home to use and keep. Default: a temporary one.")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    sys.exit(main(given.parts or PARTS, given.home))
