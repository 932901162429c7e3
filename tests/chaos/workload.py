"""Seeded campaigns of each kind, one after another, and a steady stream of writes."""

import random
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hardbank.clients.sdk import Client
from hardbank.shared.errors import DiskFullError, UnavailableError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.question_pb2 import Question
from tests.chaos import models
from tests.support import banks, repairing
from tests.support.hardened import Hardened

CONCURRENCY = 8
_PATIENCE_SECONDS = 180


def harden(client, folder, seed, model, size):
    """With mirrors and a refill."""
    chance = random.Random(seed)
    records = banks.plain(size)
    for number in range(4):
        video, events = f"s{seed}v{number}", banks.EVENTS[: chance.randrange(8, 13)]
        banks.write(folder / f"materials/{video}.json", banks.timeline(events))
        records += [banks.temporal(f"{video}_{n}", n, video_id=video) for n in chance.sample(range(1, 7), 3)]
    options = {"solver": model.server.url, "materials": folder / "materials", "rounds": 2}
    return client.start(_bank(folder, seed, records), concurrency=CONCURRENCY, **options)


def calibrate(client, folder, seed, model, size):
    """Three live models."""
    solvers = [f"{model.server.url}{name}" for name in "abc"]
    bank = _bank(folder, seed, banks.plain(size // 3))
    return client.calibrations.start(bank, solver=solvers, concurrency=CONCURRENCY)


def repair(client, folder, seed, model, size):
    bank = _bank(folder, seed, repairing.bank(size // 25, seed=seed)[0])
    return client.start(bank, solver="solver", writer="writer", repair=True, rounds=2, concurrency=CONCURRENCY)


def batch(client, folder, seed, model, size):
    records = [each | {"question": f"{each['question']} It is in room {seed}."} for each in banks.plain(size // 10)]
    return client.start(_bank(folder, seed, records), solver="batched", batch=True, rounds=1, concurrency=CONCURRENCY)


class Kind(NamedTuple):
    start: Callable
    model: type[models.Model]
    in_flight: int  # The calls that a fault may cause to be made again.
    past_the_limit: int = 0  # The calls that may begin while every slot is in use.


KINDS = {
    "harden": Kind(harden, models.Agent, CONCURRENCY),
    "calibrate": Kind(calibrate, models.Agent, CONCURRENCY),
    # A repair makes several calls in one slot, and goes on if its replica loses the lease.
    "repair": Kind(repair, models.Repairer, CONCURRENCY, past_the_limit=CONCURRENCY),
    "batch": Kind(batch, models.Vendor, 0),
}


def finish(client, start, on_resume=lambda: None):
    """Starts a campaign and gives its outcome. It resumes only what a full disk has paused, as a user would have to."""
    campaign_id = through_outages(start).campaign_id
    while (
        campaign := through_outages(lambda: client.follow(campaign_id)).campaign
    ).state != pb.CAMPAIGN_STATE_COMPLETED:
        if campaign.pause_cause == pb.PAUSE_CAUSE_DISK_FULL:
            through_outages(lambda: client.resume(campaign_id))
            on_resume()
        else:
            goes_on = campaign.state == pb.CAMPAIGN_STATE_RUNNING or campaign.pause_cause == pb.PAUSE_CAUSE_UNAVAILABLE
            assert goes_on, f"{campaign_id}: {campaign.state_reason}"
        time.sleep(0.5)
    return through_outages(lambda: _outcome(client, campaign))


def _outcome(client, campaign):
    """The final bank, every question's verdict and reason, and what a calibration found."""
    run = Hardened(client, client.report(campaign.campaign_id))
    verdicts = {name: (entry.verdict.kind, entry.verdict.reason) for name, entry in run.entries.items()}
    items = list(client.calibrations.items(run.id)) if campaign.HasField("calibrate") else []
    return {"bank": run.final, "verdicts": verdicts, "items": items}


def _bank(folder, seed, records):
    return banks.write(folder / "bank.json", [r | {"question_id": f"{seed}_{r['question_id']}"} for r in records])


class Writer:
    """Makes review requests all the while, through any replica."""

    def __init__(self, client: Client):
        self.acknowledged = set()
        self.done = threading.Event()
        self._client = client

    def run(self):
        while not self.done.wait(0.2):
            record = banks.plain(1)[0] | {"question": f"Which colour is box {uuid.uuid4().hex}?"}
            with suppress(UnavailableError, DiskFullError):
                self.acknowledged.add(self._client.reviews.request(Question(**record), "It may be wrong.").review_id)

    def lost(self):
        return self.acknowledged - through_outages(lambda: {each.review_id for each in self._client.reviews.list()})


def through_outages(call):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return call()
        except (UnavailableError, DiskFullError):
            assert time.monotonic() < deadline
            time.sleep(0.5)
