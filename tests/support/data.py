"""The public data, which is never committed. HARDBANK_DATA names its folder."""

import os
from pathlib import Path

import pytest


def public(relative):
    """A path under HARDBANK_DATA, such as "nextqa/val.csv" or "../cases/replies.jsonl". Skips when it is absent."""
    root = os.environ.get("HARDBANK_DATA")
    if not root or not (Path(root) / relative).exists():
        pytest.skip(f"HARDBANK_DATA does not hold {relative}")
    return Path(root) / relative
