"""The short version of `make chaos`."""

from hardbank.shared.names import SERVICES
from tests.chaos.trial import Trial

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
    assert found.work["harden"].calls_failed and found.writes_acknowledged
