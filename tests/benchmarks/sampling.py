"""How well `evaluate --sample` estimates a model's score on MMLU-Pro, with that model left out of the calibration.

HARDBANK_DATA=FOLDER python -m tests.benchmarks.sampling [--draws N] [--size N] [--command]

The product draws one sample for a bank, from hashes of its ids. Further draws come from the same rule on renamed ids.
"""

import argparse
import csv
import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from hardbank.services.orchestrator.evaluate import sampling
from hardbank.shared.domain.estimates import estimate, margin
from hardbank.shared.domain.questions import LETTERS, grading_error
from hardbank.v1.evaluation_pb2 import Sample
from hardbank.v1.question_pb2 import Question
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_NO_ANSWER
from tests.support.processes import Shell

MOST_ERROR, LEAST_HELD = 0.87, 0.93
PLAIN_DRAWS = 4000


def read(folder):
    """The questions that can be graded, and each model's picks by question id."""
    with gzip.open(folder / "bank.jsonl.gz", "rt", encoding="utf-8") as lines:
        questions = [
            Question(
                question_id=str(row["question_id"]),
                task_type=row["category"],
                **{name: row[name] for name in ("question", "options", "answer")},
            )
            for row in map(json.loads, lines)
        ]
    with (folder / "leaderboard.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    offered = {each.question_id: LETTERS[: len(each.options)] for each in questions}
    picks = {  # A letter that names no option is no answer.
        model: {row["question_id"]: row[model] if row[model] in offered[row["question_id"]] else "" for row in rows}
        for model in rows[0]
        if model != "question_id"
    }
    return [each for each in questions if not grading_error(each)], picks


def score_and_plain_error(questions, own, size):
    """The model's pass rate on the whole bank, and the mean error of a plain random sample."""
    right = np.array([own[each.question_id] == each.answer for each in questions])
    answered = np.array([bool(own[each.question_id]) for each in questions])
    score, random = right.sum() / answered.sum(), np.random.default_rng(0)
    drawn = np.array([random.choice(len(questions), size, replace=False) for _ in range(PLAIN_DRAWS)])
    return score, np.abs(right[drawn].sum(axis=1) / answered[drawn].sum(axis=1) - score).mean()


def sample_of(candidates, size, draw):
    """The weights by question id. Draw 0 is the product's own."""
    prefix = f"{draw}/" if draw else ""
    renamed = [sampling.Candidate(prefix + each.question_id, *each[1:]) for each in candidates]
    return {name.removeprefix(prefix): weight for name, weight in sampling.draw(renamed, size).items()}


def by_rule(drawn, keys, own):
    trials = []
    for place, name in enumerate(drawn):
        pick, trial = own[name], Trial(sample_place=place, unordered_hash=name, key=LETTERS.index(keys[name]))
        trial.outcome = OUTCOME_ANSWERED if pick else OUTCOME_NO_ANSWER
        if pick:
            trial.choice = LETTERS.index(pick)
        trials.append(trial)
    found = estimate(trials, Sample(weights=drawn.values(), population=len(keys)))
    return found.pass_rate, found.ci_low, found.ci_high


def by_command(bank, picks, model, size):
    with tempfile.TemporaryDirectory() as folder:
        shell, others = Shell(Path(folder)), [name for name in picks if name != model]
        with (shell.folder / "others.csv").open("w", newline="", encoding="utf-8") as file:
            rows = ([each, *(picks[name][each] for name in others)] for each in picks[model])
            csv.writer(file).writerows([["question_id", *others], *rows])
        (shell.folder / "own.json").write_text(json.dumps({name: pick for name, pick in picks[model].items() if pick}))
        try:
            shell("calibrate", bank, "--solver", "leaderboard:others.csv")
            flags = ("--target", "model", "--solver", "recorded:own.json", "--sample", size, "--json")
            found = shell("evaluate", bank, *flags).json["estimate"]
        finally:
            shell.close()
    return found["pass_rate"], found["ci_low"], found["ci_high"]


def report(name, results, scores, plain):
    """`results` is by model and draw. Gives whether they meet the goals."""
    rate, low, high = np.moveaxis(np.array(results), 2, 0)
    errors, held = np.abs(rate - scores[:, None]), (low <= scores[:, None]) & (scores[:, None] <= high)
    ratio, by_draw = errors.mean() / plain, errors.mean(axis=0) / plain
    figures = f"{errors.mean() * 100:11.2f}{ratio:10.3f}{held.mean():8.1%}{(high - low).mean() * 50:8.2f}"
    spread = f"   {np.percentile(by_draw, 10):.2f} to {np.percentile(by_draw, 90):.2f}" if len(by_draw) > 1 else ""
    print(f"{name:34}{errors.size:10,}{figures}{spread}", flush=True)
    return ratio <= MOST_ERROR and held.mean() >= LEAST_HELD


def main(draws=100, size=300, command=False):
    """Gives 1 when the calibrated draws miss a goal, and 0 when they meet both or the data is absent."""
    folder = Path(os.environ.get("HARDBANK_DATA", "")).absolute() / "mmlu_pro"
    if not (folder / "leaderboard.csv").exists():
        print("Sampling was not measured: HARDBANK_DATA does not hold mmlu_pro/leaderboard.csv.")
        return 0
    questions, picks = read(folder)
    scores, plain = np.array([score_and_plain_error(questions, own, size) for own in picks.values()]).T
    bare, uncalibrated, calibrated, forecasts = list(map(sampling.candidate, questions)), [], [], []
    keys = {each.question_id: each.answer for each in questions}
    by_type = [sample_of(bare, size, draw) for draw in range(draws)]
    for model, own in picks.items():
        others = [each for name, each in picks.items() if name != model]
        known = [each._replace(picks="".join(one[each.question_id] or "-" for one in others)) for each in bare]
        uncalibrated.append([by_rule(drawn, keys, own) for drawn in by_type])
        calibrated.append([by_rule(sample_of(known, size, draw), keys, own) for draw in range(draws)])
        forecasts.append(margin(sampling.spread(known), size, len(known)))
    print(f"{size:,} of {len(questions):,} questions, for {len(picks)} models. All figures are in points.")
    print(f"A plain random sample's mean error is {plain.mean() * 100:.2f}.")
    print(f"--dry-run forecasts a margin of {np.mean(forecasts) * 100:.2f} for the calibrated bank.")
    print(f"{'':34} Estimates Mean error  To plain    Held  Margin   To plain, in 80% of draws")
    report("By task type alone", uncalibrated, scores, plain.mean())
    met = report("Calibrated", calibrated, scores, plain.mean())
    report("Calibrated, with the bank's own ids", [each[:1] for each in calibrated], scores, plain.mean())
    if command:
        results = [[by_command(folder / "bank.jsonl.gz", picks, model, size)] for model in picks]
        report("The same, through the commands", results, scores, plain.mean())
    print(f"Goals: at most {MOST_ERROR} of the plain error, and {LEAST_HELD:.0%} held. {'Met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--command", action="store_true", help="also run calibrate and evaluate for each model")
    sys.exit(main(**vars(parser.parse_args())))
