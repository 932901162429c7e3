"""The short version of `make chaos`."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from hardbank.shared.names import SERVICES
from tests.chaos.models import Agent
from tests.chaos.trial import Trial
from tests.support.cluster import eventually

WAVES = [
    [("kill", "agent-gate")],
    [("flaky_model", "models")],
    [("kill_all", "orchestrator")],
    [("crash_database", "database")],
    [("kill", "verdict-store")],
    [("terminate", "agent-gate")],
]


def test_faults_change_no_verdict_lose_no_write_and_repeat_only_calls_in_flight(tmp_path):
    replicas = dict.fromkeys(SERVICES, 1) | {"orchestrator": 2, "agent-gate": 2, "verdict-store": 2}

    found = Trial(tmp_path, WAVES, kinds=["harden"], size=220, latency=0.08).run(replicas)

    assert found.breaches == []
    assert found.work["harden"].calls_failed and found.writes_acknowledged > found.reviews_acknowledged


def test_a_call_counts_against_the_concurrency_until_its_caller_hangs_up():
    with Agent(latency=30) as agent, ExitStack() as callers:

        def call(number):
            caller = callers.enter_context(closing(HTTPConnection(urlsplit(agent.server.url).netloc)))
            caller.request("POST", "/", json.dumps({"attempt_id": "a", "question_id": "q", "question": "?"}))
            eventually(lambda: agent.at_once.total() == number)
            return caller

        call(1)
        call(2).close()
        call(3)

    assert agent.at_once == {1: 1, 2: 2}
