"""The demo's sample bank and timelines. They are model-written, and no real videos stand behind them.

One of its keys is wrong on purpose, for the key check to catch.
"""

from pathlib import Path
from typing import Unpack

from hardbank.clients.sdk import Client, HardenOptions
from hardbank.v1.campaign_pb2 import Campaign

FOLDER = Path(__file__).parent
CONFIG = FOLDER / "hardbank.yaml"


def start_demo(client: Client, **options: Unpack[HardenOptions]) -> Campaign:
    """Starts hardening the sample with the local models. The client must have been opened with `CONFIG`."""
    checker = "local" if options.get("preset") == "strict" else "none"
    options |= HardenOptions(materials=FOLDER / "timelines", solver="local", writer="local", checker=checker)
    return client.start(FOLDER / "sample.json", **options)
