"""Seeded campaigns with mirrors and refills, a model that can turn flaky, and a steady stream of writes."""

import random
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress

from hardbank.clients.sdk import Client
from hardbank.shared.errors import UnavailableError
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.question_pb2 import Question
from tests.support import banks
from tests.support.agent import Raw
from tests.support.hardened import Hardened

CONCURRENCY = 8
_LATENCY_SECONDS = 0.08


class Model:
    """Its answer follows from the question alone. While flaky, it fails up to two tries of each attempt."""

    def __init__(self):
        self.latency = _LATENCY_SECONDS
        self.flaky = False
        self.answered = []  # The attempts' ids.
        self.failed = Counter()

    def __call__(self, request):
        attempt_id = request["attempt_id"]
        time.sleep(self.latency)
        if self.flaky and self.failed[attempt_id] < 2:
            self.failed[attempt_id] += 1
            return Raw(random.Random(attempt_id).choice([429, 500, 503]))
        self.answered.append(attempt_id)
        return random.Random(request["question"] + request["question_id"]).choice("ABCD")


def harden(client, folder, seed, solver, size):
    """Starts the campaign and waits. It resumes nothing: once a campaign exists, the services are on their own."""
    chance = random.Random(seed)
    records = banks.plain(size)
    for number in range(4):
        video, events = f"s{seed}v{number}", banks.EVENTS[: chance.randrange(8, 13)]
        banks.write(folder / f"materials{seed}/{video}.json", banks.timeline(events))
        records += [banks.temporal(f"{video}_{n}", n, video_id=video) for n in chance.sample(range(1, 7), 3)]
    records = [record | {"question_id": f"{seed}_{record['question_id']}"} for record in records]
    bank = banks.write(folder / f"bank{seed}.json", records)
    options = {"materials": folder / f"materials{seed}", "concurrency": CONCURRENCY}
    campaign_id = _through_outages(lambda: client.start(bank, solver=solver, rounds=2, **options)).campaign_id
    while True:
        campaign = _through_outages(lambda: client.follow(campaign_id)).campaign
        if campaign.state == pb.CAMPAIGN_STATE_COMPLETED:
            return outcome(_through_outages(lambda: Hardened(client, client.report(campaign_id))))
        assert campaign.state == pb.CAMPAIGN_STATE_RUNNING or campaign.pause_cause == pb.PAUSE_CAUSE_UNAVAILABLE, (
            campaign.state_reason
        )
        time.sleep(0.5)


def outcome(run):
    """The final bank, and every question's verdict and reason."""
    verdicts = {name: (entry.verdict.kind, entry.verdict.reason) for name, entry in run.entries.items()}
    return {"bank": run.final, "verdicts": verdicts}


class Writer(threading.Thread):
    """Makes review requests all the while, through any replica."""

    def __init__(self, client: Client):
        super().__init__(daemon=True)
        self.acknowledged = set()
        self.done = threading.Event()
        self._client = client

    def run(self):
        while not self.done.wait(0.2):
            record = banks.plain(1)[0] | {"question": f"Which colour is box {uuid.uuid4().hex}?"}
            with suppress(UnavailableError):
                self.acknowledged.add(self._client.reviews.request(Question(**record), "It may be wrong.").review_id)

    def lost(self):
        return self.acknowledged - {review.review_id for review in self._client.reviews.list()}


def _through_outages(call):
    deadline = time.monotonic() + 180
    while True:
        try:
            return call()
        except UnavailableError:
            assert time.monotonic() < deadline
            time.sleep(0.5)
