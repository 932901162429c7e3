"""The CPU time of `hardbank history` over 100 periods, beside that over 2."""

import argparse
import json
import random
import sqlite3
import statistics
import sys
from contextlib import closing

from hardbank.v1.analysis_pb2 import Analysis, Comparison
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.trial_pb2 import Trial
from tests.benchmarks.workload import HARDBANK, conclude, workload

MOST_TIMES = 2
# What a period is made of, but for its stored figures. So the copies are like periods that 0.1.0 stored.
_TABLES = [
    ("orchestrator", "campaigns", Campaign),
    ("verdict_store", "trials", Trial),
    ("comparison", "analyses", Analysis),
    ("comparison", "comparisons", Comparison),
]


def evaluate(work, seed):
    chance = random.Random(seed)
    picks = {f"q{at}": "ABCD"[(at + (chance.random() < 0.1)) % 4] for at in range(work.questions)}
    (work.folder / "picks.json").write_text(json.dumps(picks))
    run = work.measure(HARDBANK, "evaluate", "bank.json", "--target", "t", "--solver", "recorded:picks.json", "--json")
    return json.loads(run.output)["campaign_id"]


def copy_period(home, campaign_id, count):
    """Stores a period again under new ids, each compared with the one before. Evaluating them would take an hour."""
    ids = [campaign_id, *(f"c-{number:012}" for number in range(count))]
    for store, table, kind in _TABLES:
        with closing(sqlite3.connect(home / f"{store}.db")) as db, db:
            db.row_factory = sqlite3.Row
            rows = [dict(row) for row in db.execute(f"SELECT * FROM {table} WHERE campaign_id = ?", [campaign_id])]
            columns = [name for name in rows[0] if name != "seq"]
            insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"
            for at, new_id in enumerate(ids[1:]):
                db.executemany(insert, (_renamed(row, kind, new_id, ids[at]) for row in rows))


def _renamed(row, kind, campaign_id, baseline_id):
    body = kind.FromString(row["body"])
    body.campaign_id = campaign_id
    if kind is Comparison:
        body.baseline_campaign_id = baseline_id
    if kind is Campaign:
        body.create_time.GetCurrentTime()
    return row | {"campaign_id": campaign_id, "body": body.SerializeToString()}


def history_cpu(work, periods, runs):
    measured = [work.measure(HARDBANK, "history", "t", "--json") for _ in range(runs)]
    listed = json.loads(measured[-1].output)["periods"]
    if len(listed) != periods or any(each["paired"]["n"] != work.questions for each in listed[1:]):
        sys.exit("history did not give every period with its paired change")
    return statistics.median(run.cpu for run in measured)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=5000)
    parser.add_argument("--periods", type=int, default=100)
    args = parser.parse_args()
    with workload(args.questions, 0, 0) as work:
        _, second = evaluate(work, 1), evaluate(work, 2)
        few = history_cpu(work, 2, runs=3)
        copy_period(work.folder / ".hardbank", second, args.periods - 2)
        once, many = history_cpu(work, args.periods, runs=1), history_cpu(work, args.periods, runs=3)
    print(f"CPU s: {few:.2f} for 2 periods, {many:.2f} for {args.periods}, and {once:.1f} to store their figures once")
    ratio = many / few
    conclude((f"{args.periods} periods take {ratio:.2f} times as long; the limit is {MOST_TIMES}", ratio <= MOST_TIMES))


if __name__ == "__main__":
    main()
