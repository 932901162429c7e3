"""Times `hardbank --help`, and lists the services, database libraries and model libraries that it loads."""

import os
import re
import statistics
import subprocess
import time

from tests.benchmarks.workload import HARDBANK, conclude

HEAVY = (
    *("hardbank.services", "grpc", "dbos", "opentelemetry", "prometheus_client", "fastapi", "uvicorn", "mcp"),
    *("sqlalchemy", "alembic", "sqlite3", "psycopg"),
    *("aiohttp", "numpy", "onnxruntime", "tokenizers", "huggingface_hub", "av", "PIL"),
)


def seconds():
    started = time.monotonic()
    subprocess.run([HARDBANK, "--help"], capture_output=True, check=True)
    return time.monotonic() - started


def main():
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    log = subprocess.run([HARDBANK, "--help"], env=env, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +([\w.]+)$", log, re.MULTILINE))
    heavy = sorted(loaded.intersection(HEAVY))
    print(
        f"hardbank --help takes {statistics.median(seconds() for _ in range(5)):.2f} s, and loads {len(loaded)} modules"
    )
    found = ", ".join(heavy) or "no service, database or model library"
    conclude((f"it loads {found}", "typer" in loaded and not heavy))


if __name__ == "__main__":
    main()
