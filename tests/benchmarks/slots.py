"""How busy `hardbank run` keeps the solver's slots when latencies vary tenfold, as the endpoint sees it."""

import argparse

from tests.benchmarks.workload import CONCURRENCY, conclude, workload

LEAST_BUSY = 0.9


def busy_share(calls):
    """From the first call to the start of the last, after which there is nothing left to fill a slot with."""
    first, last = min(calls)[0], max(calls)[0]
    return sum(min(ended, last) - began for began, ended in calls) / (CONCURRENCY * (last - first))


def most_at_once(calls):
    at_once = most = 0
    for _, change in sorted([*((began, 1) for began, _ in calls), *((ended, -1) for _, ended in calls)]):
        most = max(most, at_once := at_once + change)
    return most


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--latency", type=float, default=0.1, help="the shortest, in seconds")
    args = parser.parse_args()
    with workload(args.questions, args.latency, 10 * args.latency) as work:
        calls = work.hardbank().calls
    busy, most = busy_share(calls), most_at_once(calls)
    print(f"{args.questions:,} questions, {args.latency:g} to {10 * args.latency:g} s a call")
    conclude(
        (
            f"the slots are {busy:.1%} busy until the last question is sent; the least is {LEAST_BUSY:.0%}",
            busy >= LEAST_BUSY,
        ),
        (f"at most {most} calls are in flight; the limit is {CONCURRENCY}", most <= CONCURRENCY),
    )


if __name__ == "__main__":
    main()
