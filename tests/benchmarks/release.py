"""Runs the `hardbank` command of this checkout, or that of release 0.1.0 from the git history, to compare the two."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

VERSION, COMMIT = "0.1.0", "228f290"
_FOLDERS = ("services", "shared", "clients", "protos")
_ROOT = Path(__file__).resolve().parents[2]


def unpack(folder):
    """Gives the variables under which the command is the release's. It runs on today's dependencies."""
    archive = subprocess.run(["git", "archive", COMMIT, *_FOLDERS], cwd=_ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": os.pathsep.join(str(Path(folder, name)) for name in _FOLDERS)}


def hardbank(folder, *arguments, codes=(0,), **variables):
    """Its JSON document. The command must end with one of the `codes`."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HARDBANK_", "OTEL_"))}
    command = [Path(sys.executable).with_name("hardbank"), *map(str, arguments), "--json"]
    ended = subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True, check=False)
    if ended.returncode not in codes:
        sys.exit(f"{command} ended with {ended.returncode}:\n{ended.stderr[-2000:]}")
    return json.loads(ended.stdout)
