"""`make chaos`: campaigns under faults, against the same campaigns undisturbed."""

import argparse
import itertools
import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.pool import ThreadPool  # Its threads do not hold up the exit after a failure.
from pathlib import Path

import psycopg

from hardbank.clients.sdk import Client
from hardbank.shared.names import SERVICES
from tests.chaos import faults, workload
from tests.chaos.findings import Findings
from tests.chaos.models import KEYS
from tests.chaos.workload import KINDS
from tests.support import banks
from tests.support.cluster import Cluster, eventually
from tests.support.postgres import postgres_server
from tests.support.processes import Shell

_ANSWERS_BETWEEN_WAVES = 2 * workload.CONCURRENCY
_DISK_MEGABYTES = 600
_LEASE_SECONDS = 3
_STORED = """
    SELECT record_id FROM attempts WHERE NOT failed
    UNION ALL SELECT campaign_id || '/' || key FROM model_calls
    UNION ALL SELECT batch_id FROM batches
"""


class Trial:
    def __init__(self, folder, waves, *, kinds, size, latency, lease=_LEASE_SECONDS, seed=1, say=lambda _: None):
        """`waves` is as from `faults.plan`, and `kinds` names the kinds of work, which run side by side."""
        self._folder, self._size, self._lease, self._seed, self._say = folder, size, lease, seed, say
        self._models = {name: KINDS[name].model(latency) for name in kinds}
        self._profiles = {name: each for model in self._models.values() for name, each in model.profiles.items()}
        self._found = Findings(waves)
        self._stored = {}  # For each record, how many calls each model had answered when it was first seen stored.

    def run(self, replicas):
        """`replicas` has a count for each service."""
        with ExitStack() as stack:
            for model in self._models.values():
                stack.enter_context(model)
            disturbed = self._disturbed([[service] for service in SERVICES for _ in range(replicas[service])])
            self._found.tracebacks = sum("Traceback" in log.read_text() for log in self._folder.glob("*.err"))
            made = {name: self._count_calls(name, model) for name, model in self._models.items()}
            calm = self._undisturbed(disturbed)
        for name, model in self._models.items():
            found = self._found.work[name]
            found.campaigns = len(disturbed[name])
            found.differing = sum(outcome != calm[name][seed] for seed, outcome in disturbed[name].items())
            found.calls_needed = model.calls - made[name]
            found.calls_repeated = made[name] - found.calls_needed
        return self._found

    def _disturbed(self, layout):
        found = self._found
        with ExitStack() as stack:
            postgres = stack.enter_context(postgres_server())
            if "fill_database" in found.faults:
                url = stack.enter_context(postgres.small_database(_DISK_MEGABYTES))
            else:
                url = postgres.new_database()
            cluster = Cluster(self._folder, url, layout, lease_seconds=self._lease, profiles=self._profiles)
            cluster.shell.env |= KEYS
            del cluster.shell.env["HARDBANK_OUTAGE_SECONDS"]  # A flaky spell is no outage by default.
            striker = stack.enter_context(
                faults.Faults(cluster, postgres, self._models.values(), random.Random(self._seed), self._lease)
            )
            striker.prepare(found.waves, url)
            stack.enter_context(cluster).start()
            both, never_split = (
                stack.enter_context(cluster.client(to)) for to in (None, cluster.of("orchestrator")[0])
            )
            client = _Balancer(lambda: never_split if striker.cut_off == "orchestrator" else both)
            writer = workload.Writer(client)
            pool = stack.enter_context(ThreadPool(len(KINDS) + 1 + max(map(len, found.waves))))
            stack.callback(writer.done.set)

            def seeds():
                return itertools.takewhile(lambda _: not writer.done.is_set(), itertools.count(1000 * self._seed))

            work = {name: pool.apply_async(self._campaigns, (client, name, seeds())) for name in self._models}
            writing = pool.apply_async(writer.run)
            for number, wave in enumerate(found.waves, 1):
                later = {kind for each in found.waves[number:] for kind, _ in each}
                busy = self._await_work({kind for kind, _ in wave} - later, work.values(), url)
                striker.overlapping = len(wave) > 1
                pool.starmap(lambda kind, target: getattr(striker, kind)(target), wave, chunksize=1)
                for name in busy:
                    found.work[name].struck.update(kind for kind, _ in wave)
                self._say(", ".join(f"{kind} {target}" for kind, target in wave))
            writer.done.set()
            for model in self._models.values():
                model.latency = min(model.latency, 0.02)
            outcomes = {name: each.get(600) for name, each in work.items()}
            writing.get()
            found.reviews_acknowledged = len(writer.acknowledged)
            found.writes_acknowledged = len(writer.acknowledged) + len(self._stored)
            found.writes_lost = len(writer.lost()) + len(self._stored.keys() - _stored_records(url))
        return outcomes

    def _campaigns(self, client, name, seeds):
        def resumed():
            self._found.work[name].resumed += 1

        outcomes = {}
        for seed in seeds:
            folder, model = self._folder / f"{name}{seed}", self._models[name]
            start = partial(KINDS[name].start, client, folder, seed, model, self._size)
            outcomes[seed] = workload.finish(client, start, resumed)
        return outcomes

    def _await_work(self, last_chances, work, url):
        """Until the campaigns have gone on, and the work that these kinds of fault have so far missed is busy.

        Gives the kinds of work that are busy then.
        """

        def until(condition):
            return eventually(lambda: condition() or any(each.ready() and each.get() for each in work), 180)

        def answers():
            return {name: len(model.answered) for name, model in self._models.items()}

        target = sum(answers().values()) + _ANSWERS_BETWEEN_WAVES
        until(lambda: sum(answers().values()) >= target)
        self._stored = dict.fromkeys(_stored_records(url), answers()) | self._stored
        missed = {name for name in self._models for kind in last_chances if not self._found.work[name].struck[kind]}
        return until(lambda: missed <= (busy := {name for name, m in self._models.items() if m.is_busy}) and busy)

    def _count_calls(self, name, model):
        found = self._found.work[name]
        found.calls_failed, found.at_once, model.latency = model.failed.total(), model.at_once.copy(), 0
        again = (at >= self._stored[call][name] for at, call in enumerate(model.answered) if call in self._stored)
        self._found.stored_calls_repeated += sum(again)
        return model.calls

    def _undisturbed(self, seeds):
        """In one process, on SQLite."""
        folder = self._folder / "undisturbed"
        banks.write(folder / "hardbank.yaml", {"hardbank": {"profiles": self._profiles}})
        with closing(Shell(folder)) as shell:
            shell.env |= KEYS
            with (
                Client(server=shell.serve().address, on_warning=lambda _: None) as client,
                ThreadPool(len(seeds)) as pool,
            ):
                return dict(zip(seeds, pool.starmap(partial(self._campaigns, client), seeds.items()), strict=True))


class _Balancer:
    """A client behind a load balancer, which passes over an Orchestrator that has long been without its database."""

    def __init__(self, choose):
        self._choose = choose

    def __getattr__(self, name):
        return getattr(self._choose(), name)


def _stored_records(url):
    with psycopg.connect(url) as connection:
        return {name for (name,) in connection.execute(_STORED)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=float, default=_LEASE_SECONDS, help="seconds; raise it on a busy machine")
    given = parser.parse_args()
    folder, started = Path(tempfile.mkdtemp(prefix="hardbank-chaos-")), time.monotonic()

    def say(line):
        print(f"{time.monotonic() - started:4.0f} s  {line}", flush=True)

    say(f"The services' logs are in {folder}")
    waves = faults.plan(given.faults, given.seed)
    trial = Trial(folder, waves, kinds=KINDS, size=300, latency=0.5, lease=given.lease, seed=given.seed, say=say)
    found = trial.run(dict.fromkeys(SERVICES, 2))
    say(f"{found.faults.total()} faults in {len(waves)} waves\n{found}")
    sys.exit("FAILED: " + "; ".join(found.breaches) if found.breaches else 0)


if __name__ == "__main__":
    main()
