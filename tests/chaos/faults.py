"""What goes wrong. Each fault ends with what it took down running again."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing

from hardbank.shared.names import SERVICES
from tests.support.cluster import eventually
from tests.support.relay import Relay

GENTLE = ("terminate", "flaky_model")  # These may repeat no call at all.

_BUSIEST = ["orchestrator", "agent-gate", "verdict-store"]
_ANY = [*SERVICES, "mirror-gen", *_BUSIEST, *_BUSIEST]
_WITH_TABLES = [*["orchestrator", "verdict-store"] * 3, "materials", "review", "comparison"]
# How many of each kind there are in 200, and what one may strike.
_MIX = {
    "kill": (78, _ANY),
    "kill_all": (16, _ANY),
    "terminate": (16, _ANY),
    "stall": (10, ["orchestrator"]),
    "split_by_reset": (18, _WITH_TABLES),
    "split_by_silence": (18, _WITH_TABLES),
    "crash_database": (14, ["database"]),
    "fill_database": (14, ["database"]),
    "flaky_model": (14, ["models"]),
}
_LASTING = [[("lasting_split", "verdict-store")], [("lasting_split", "orchestrator")]]
_LASTING_SECONDS = 30  # A replica waits this long for its database.
_AT_ONCE = 5


def plan(count, seed):
    """Waves of faults that strike together, each at something else. A fault is a kind and what it strikes."""
    chance, waves = random.Random(seed), _LASTING[: count // 100]
    spread = sorted((n / share, kind) for kind, (share, _) in _MIX.items() for n in range(count))
    kinds = Counter(kind for _, kind in spread[: count - len(waves)])
    mixed = [{} for _ in range(-(-kinds.total() // _AT_ONCE))]
    for kind in sorted(kinds.elements(), key=lambda kind: len(_MIX[kind][1])):  # Those with least choice go first.
        free = [(wave, target) for wave in mixed for target in _MIX[kind][1] if target not in wave]
        if not (free := [(wave, target) for wave, target in free if len(wave) < _AT_ONCE]):
            mixed.append({})
        wave, target = chance.choice(free or [(mixed[-1], target) for target in _MIX[kind][1]])
        wave[target] = kind
    waves += [[(kind, target) for target, kind in wave.items()] for wave in mixed]
    return chance.sample(waves, len(waves))


class Faults(ExitStack):
    """Create this before the cluster starts."""

    def __init__(self, cluster, postgres, models, chance, lease_seconds):
        super().__init__()
        self._lease_seconds = lease_seconds
        self._cluster, self._postgres, self._models, self._chance = cluster, postgres, models, chance
        self._relays = {}
        self.overlapping = False
        self.cut_off = None  # The service that has a replica in a lasting split.

    def prepare(self, waves, url):
        """One replica of each service that is to be split reaches the database through a relay."""
        for service in {target for wave in waves for kind, target in wave if "split" in kind}:
            self._relays[service] = self.enter_context(closing(Relay(url)))
            self._cluster.of(service)[-1].env["HARDBANK_DATABASE_URL"] = self._relays[service].url

    def kill(self, service):
        """One replica, with SIGKILL."""
        replica = self._chance.choice(self._cluster.of(service))
        replica.running.kill()
        self._revive([replica])

    def kill_all(self, service):
        for replica in self._cluster.of(service):
            replica.running.kill()
        self._revive(self._cluster.of(service))

    def terminate(self, service):
        replica = self._chance.choice(self._cluster.of(service))
        replica.running.process.terminate()
        ended = replica.running.finish()
        assert ended.code == 0 or (self.overlapping and "so it is cut off" in ended.stderr), ended.stderr
        self._revive([replica])

    def stall(self, service):
        """A replica stands still until it has been given up for dead, and then goes on."""
        replica = self._chance.choice(self._cluster.of(service))
        replica.running.process.send_signal(signal.SIGSTOP)
        time.sleep(2 * self._lease_seconds)
        replica.running.process.send_signal(signal.SIGCONT)

    def split_by_reset(self, service):
        with self._relays[service].reset():
            time.sleep(2 * self._lease_seconds)

    def split_by_silence(self, service):
        with self._relays[service].silence():
            time.sleep(2 * self._lease_seconds)

    def lasting_split(self, service):
        """It heals only when the other replicas have gone on without this one."""
        with self._relays[service].silence():
            time.sleep(_LASTING_SECONDS)
            self.cut_off = service
            before = {model: len(model.answered) for model in self._models}
            eventually(lambda: sum(len(model.answered) > then + 30 for model, then in before.items()) >= 2, 90)
        self.cut_off = None

    def crash_database(self, _):
        self._postgres.stop("immediate")
        time.sleep(self._chance.uniform(0, 2))
        self._postgres.start()

    def fill_database(self, _):
        with self._postgres.full():
            time.sleep(self._chance.uniform(2, 4))

    def flaky_model(self, _):
        for flaky, seconds in ((True, 1.5), (False, 0)):
            for model in self._models:
                model.flaky = flaky
            time.sleep(seconds)

    def _revive(self, replicas):
        """As a supervisor would. A replica exits if it starts while its database is down or full."""
        time.sleep(self._chance.uniform(0, 1))
        for replica in replicas:
            replica.start()

        def is_serving(replica):
            if replica.running.process.poll() is not None:
                assert "the database" in replica.running.finish().stderr, replica.running.stderr
                time.sleep(1)
                replica.start()
            return "Serving " in replica.running.stderr

        eventually(lambda: sum(map(is_serving, replicas)) == len(replicas))
