"""Time and peak memory of `hardbank bank show` on 10,000 and 100,000 questions, in each format.

python -m tests.benchmarks.bank_loading [FORMAT]...
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.bank_files import save
from tests.support.processes import COMMAND

FORMATS = ("json", "jsonl", "csv", "parquet", "xlsx")
SIZES = (10, 10_000, 100_000)  # The first measures the start-up, which the ratio leaves out.
MOST_MB = 500
MOST_RATIO = 15


def records(count):
    """Random words, at the lengths of a video benchmark's questions."""
    chance = random.Random(1)
    words = ["".join(chance.choices("aeioubcdfglmnprst", k=chance.randint(2, 8))) for _ in range(5000)]
    for at in range(count):
        yield {
            "question_id": f"q{at}",
            "video": f"v{at // 10}",
            "type": f"T{at % 8}",
            "width": 640,
            "question": " ".join(chance.choices(words, k=14)) + "?",
            **{f"a{index}": " ".join(chance.choices(words, k=4)) for index in range(5)},
            "answer": at % 5,
        }


def write(path, count):
    bank = list(records(count))
    if path.suffix in (".csv", ".xlsx"):
        rows = [list(bank[0]), *(list(record.values()) for record in bank)]
        bank = rows if path.suffix == ".xlsx" else "\n".join(",".join(map(str, row)) for row in rows)
    save(path, bank)


def measure(path, count):
    """CPU seconds and peak MB. Another process writes the file, since a child's peak starts at its parent's size."""
    code = f"from tests.benchmarks.bank_loading import *; write(Path({str(path)!r}), {count})"
    subprocess.run([sys.executable, "-c", code], check=True)
    process = subprocess.Popen([COMMAND, "bank", "show", path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    shown = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and shown.startswith(f"{count:,} questions"), shown
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main():
    print("format    10,000 s  100,000 s  ratio  less start-up  peak MB")
    is_within = True
    with tempfile.TemporaryDirectory() as folder:
        for format in sys.argv[1:] or FORMATS:
            (idle, _), (small, _), (large, peak) = (measure(Path(folder, f"bank.{format}"), size) for size in SIZES)
            ratio = (large - idle) / (small - idle)
            print(f"{format:<8}{small:>10.2f}{large:>11.2f}{large / small:>7.1f}{ratio:>15.1f}{peak:>9.0f}", flush=True)
            is_within &= peak < MOST_MB and ratio < MOST_RATIO
    sys.exit(not is_within)


if __name__ == "__main__":
    main()
