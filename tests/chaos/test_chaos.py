"""The short version of `make chaos`."""

from hardbank.shared.names import SERVICES
from tests.chaos import trial

PLAN = [
    ("kill", "agent-gate"),
    ("flaky_model",),
    ("kill_all", "orchestrator"),
    ("crash_database",),
    ("kill", "verdict-store"),
    ("terminate", "agent-gate"),
]


def test_faults_change_no_verdict_lose_no_write_and_repeat_only_calls_in_flight(tmp_path):
    replicas = dict.fromkeys(SERVICES, 1) | {"orchestrator": 2, "agent-gate": 2, "verdict-store": 2}

    found = trial.run(tmp_path, PLAN, seed=1, replicas=replicas, size=220)

    assert found.breaches == []
    assert found.calls_failed and found.writes_acknowledged
