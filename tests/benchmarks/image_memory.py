"""Peak memory of the whole command, services included, on a bank of 5,000 images. Linux only.

python -m tests.benchmarks.image_memory
"""

import argparse
import base64
import io
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.support.agent import ScriptedAgent
from tests.support.processes import COMMAND

_LIMIT_MB = 600
_ROW = {"question": "What is it?", "A": "a cup", "B": "a pan", "answer": "B"}


def photographs(count):
    """JPEGs of 640 by 480 and about 110 kB. A comment makes each another file."""
    from PIL import Image

    noise = Image.frombytes("RGB", (400, 300), random.Random(0).randbytes(400 * 300 * 3)).resize((640, 480))
    noise.save(file := io.BytesIO(), "jpeg", quality=55)
    start, rest = file.getvalue()[:2], file.getvalue()[2:]
    return (start + b"\xff\xfe\x00\x0a" + b"%08d" % number + rest for number in range(count))


def write_tsv(path, count):
    with path.open("w") as file:
        print("index", *_ROW, "image", sep="\t", file=file)
        for number, data in enumerate(photographs(count)):
            print(number, *_ROW.values(), base64.b64encode(data).decode(), sep="\t", file=file)


def write_parquet(path, count, rows_a_group=100):
    """`datasets` writes 100 images to a row group."""
    import pyarrow.parquet

    rows = [{"id": at, **_ROW, "image": {"bytes": data, "path": None}} for at, data in enumerate(photographs(count))]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=rows_a_group)


def write_one_group(path, count):
    """As pandas writes it."""
    write_parquet(path, count, count)


def write_paths(path, count):
    (path.parent / "images").mkdir()
    for number, data in enumerate(photographs(count)):
        (path.parent / f"images/{number}.jpg").write_bytes(data)
    path.write_text(json.dumps([{"id": at, **_ROW, "image": f"images/{at}.jpg"} for at in range(count)]))


def measure(folder, *arguments):
    """Megabytes and seconds."""
    started = time.monotonic()
    process = subprocess.Popen([COMMAND, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, said.decode()
    return usage.ru_maxrss / 1024, time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--only", default="", help="the start of a bank's name")
    given = parser.parse_args()
    agent, seen, peaks = ScriptedAgent(), [], []
    agent.script = lambda request: seen.append(len(request.pop("images"))) or "A"
    banks = {
        "base64.tsv": write_tsv,
        "groups.parquet": write_parquet,
        "one-group.parquet": write_one_group,
        "paths.json": write_paths,
    }
    print(f"{given.images:,} images, {given.images * len(next(photographs(1))) / 2**20:,.0f} MB")
    for name in (name for name in banks if name.startswith(given.only)):
        with tempfile.TemporaryDirectory() as folder:
            # In another process, since a child's peak starts from its parent's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
                writer.submit(banks[name], Path(folder, name), given.images).result()
            run = ("run", name, "--solver", agent.url, "--rounds", "1")
            figures = {"load": measure(folder, *run, "--dry-run")}  # It reads, checks and stores them all.
            if name.endswith(".tsv"):
                figures["run"] = measure(folder, *run)
                assert sum(seen) == given.images
                figures["export"] = measure(folder, "bank", "export", "latest", "--out", "kept.parquet")
        print(
            f"{name:18}",
            *(f"{step} {mb:4.0f} MB {seconds:4.0f} s " for step, (mb, seconds) in figures.items()),
            flush=True,
        )
        peaks += [mb for mb, _ in figures.values()]
    agent.close()
    sys.exit(f"over the limit of {_LIMIT_MB} MB" if max(peaks) >= _LIMIT_MB else 0)


if __name__ == "__main__":
    main()
