"""Times `hardbank run` on a bank and on one ten times as large. The endpoint answers at once, and so hides nothing."""

import argparse

from tests.benchmarks.workload import conclude, workload

MOST_TIMES = 11
MOST_MEGABYTES = 600


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=10_000, help="in the smaller bank")
    args = parser.parse_args()
    runs = []
    print(f"{'questions':>9}{'wall s':>9}{'before s':>9}{'after s':>9}{'CPU s':>9}{'peak MB':>9}")
    for questions in (args.questions, 10 * args.questions):
        with workload(questions, 0, 0) as work:
            runs.append(run := work.hardbank())
        print(f"{questions:9,}{run.wall:9.1f}{run.before:9.1f}{run.after:9.1f}{run.cpu:9.1f}{run.megabytes:9.0f}")
    small, large = runs
    ratio = large.wall / small.wall
    conclude(
        (f"ten times the questions take {ratio:.1f} times as long; the limit is {MOST_TIMES}", ratio <= MOST_TIMES),
        (f"the peak is {large.megabytes:.0f} MB; the limit is {MOST_MEGABYTES}", large.megabytes < MOST_MEGABYTES),
    )


if __name__ == "__main__":
    main()
