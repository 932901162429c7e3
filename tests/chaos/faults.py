"""What goes wrong. Each fault ends with what it took down running again."""

import signal
import time

from hardbank.shared.names import SERVICES

LEASE_SECONDS = 3
_BUSIEST = ["orchestrator", "agent-gate", "verdict-store"]


class Faults:
    def __init__(self, cluster, postgres, model, chance):
        self._cluster, self._postgres, self._model, self._chance = cluster, postgres, model, chance

    def kill(self, service=None):
        """One replica, with SIGKILL."""
        replica = self._replica(service)
        replica.running.kill()
        self._revive([replica])
        return replica.name

    def kill_all(self, service=None):
        """Every replica of one service."""
        service = service or self._service()
        for replica in self._cluster.of(service):
            replica.running.kill()
        self._revive(self._cluster.of(service))
        return service

    def terminate(self, service=None):
        replica = self._replica(service)
        replica.running.process.terminate()
        replica.running.finish(expect=0)
        self._revive([replica])
        return replica.name

    def stall(self):
        """An Orchestrator stands still until it has been given up for dead, and then goes on."""
        replica = self._replica("orchestrator")
        replica.running.process.send_signal(signal.SIGSTOP)
        time.sleep(2 * LEASE_SECONDS)
        replica.running.process.send_signal(signal.SIGCONT)
        return replica.name

    def crash_database(self):
        self._postgres.stop("immediate")
        time.sleep(self._chance.uniform(0, 2))
        self._postgres.start()
        return "PostgreSQL"

    def flaky_model(self):
        self._model.flaky = True
        time.sleep(1.5)
        self._model.flaky = False
        return "429, 500 and 503"

    def _service(self):
        return self._chance.choice([*SERVICES, *_BUSIEST, *_BUSIEST])

    def _replica(self, service):
        return self._chance.choice(self._cluster.of(service or self._service()))

    def _revive(self, replicas):
        time.sleep(self._chance.uniform(0, 1))
        for replica in [each.start() for each in replicas]:
            replica.wait()
