"""Times the whole `hardbank run` command, on a new home, beside a bare aiohttp loop that makes the same calls.

HARDBANK_PEERS, if set, is the bin folder of an environment with lm-eval and Inspect, which are then timed too.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

from tests.benchmarks.workload import CONCURRENCY, HARDBANK, PEERS, conclude, workload

MOST_TIMES = 1.5
MOST_MEGABYTES = 250
COLUMNS = {"wall": "wall s", "before": "before s", "after": "after s", "cpu": "CPU s", "megabytes": "peak MB"}


def loop(work):
    run = work.asking_all(*PEERS, "loop", "bank.json", work.url, CONCURRENCY)
    if int(run.output) != work.right:
        sys.exit("the loop did not read its replies")
    return run


def other_tools(work, tools):
    """One run each, on hardbank's export of the same bank."""
    work.measure(HARDBANK, "bank", "export", "bank.json", "--out", "export")
    offline = {"HF_HOME": str(work.folder / "hf"), "HF_HUB_OFFLINE": "1", "XDG_DATA_HOME": str(work.folder / "data")}
    lm_eval = [
        *(tools / "lm_eval", "--include_path", "export", "--tasks", "hardbank_bank", "--apply_chat_template"),
        *("--model", "local-chat-completions", "--log_samples", "--output_path", "logs", "--model_args"),
        f"model=m,base_url={work.url}/chat/completions,num_concurrent={CONCURRENCY}",
    ]
    inspect = [
        *(tools / "inspect", "eval", "export/inspect_task.py", "--model", "openai-api/local/m"),
        *("--max-connections", CONCURRENCY, "--display", "none"),
    ]
    return {
        "lm-eval": [work.asking_all(*lm_eval, **offline)],
        "Inspect": [work.asking_all(*inspect, **offline, LOCAL_BASE_URL=work.url, LOCAL_API_KEY="none")],
    }


def median(runs, column):
    return statistics.median(getattr(run, column) for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with workload(args.questions, args.latency, args.latency) as work:
        loops, ours = zip(*[(loop(work), work.hardbank()) for _ in range(args.repeats)], strict=True)
        rows = {"aiohttp loop": loops, "hardbank run": ours}
        if tools := os.environ.get("HARDBANK_PEERS"):
            rows |= other_tools(work, Path(tools).absolute())

    print(f"{args.questions:,} questions, {args.latency:g} s a call, {CONCURRENCY} at a time")
    print(f"{'medians':14}{'runs':>5}{'times':>7}", *(f"{title:>9}" for title in COLUMNS.values()))
    times = {name: median(runs, "wall") / median(loops, "wall") for name, runs in rows.items()}
    for name, runs in rows.items():
        print(f"{name:14}{len(runs):5}{times[name]:7.2f}", *(f"{median(runs, column):9.1f}" for column in COLUMNS))
    ratio, peak = times["hardbank run"], max(run.megabytes for run in ours)
    conclude(
        (f"hardbank takes {ratio:.2f} times the loop's wall time; the limit is {MOST_TIMES}", ratio <= MOST_TIMES),
        (f"its peak is {peak:.0f} MB; the limit is {MOST_MEGABYTES}", peak < MOST_MEGABYTES),
    )


if __name__ == "__main__":
    main()
