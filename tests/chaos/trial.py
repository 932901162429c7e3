"""`make chaos`: campaigns under faults, against the same campaigns undisturbed."""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from hardbank.clients.sdk import Client
from hardbank.shared.names import SERVICES
from tests.chaos import workload
from tests.chaos.faults import LEASE_SECONDS, Faults
from tests.support.agent import ScriptedAgent
from tests.support.cluster import Cluster, eventually
from tests.support.postgres import postgres_server
from tests.support.processes import Shell

_MIX = {"kill": 9, "kill_all": 2, "terminate": 2, "stall": 2, "crash_database": 3, "flaky_model": 2}
_GENTLE = ("terminate", "flaky_model")  # These may repeat no call at all.
_ANSWERS_BETWEEN_FAULTS = 2 * workload.CONCURRENCY


@dataclass
class Findings:
    faults: Counter = field(default_factory=Counter)
    campaigns: int = 0
    differing: int = 0
    calls_needed: int = 0
    calls_repeated: int = 0
    calls_failed: int = 0
    stored_calls_repeated: int = 0
    writes_acknowledged: int = 0
    writes_lost: int = 0
    most_at_once: int = 0
    tracebacks: int = 0

    @property
    def repeats_allowed(self):
        return workload.CONCURRENCY * sum(count for kind, count in self.faults.items() if kind not in _GENTLE)

    @property
    def breaches(self):
        checks = {
            "a final bank or a verdict differs from the undisturbed run's": self.differing,
            "an acknowledged write was lost": self.writes_lost,
            "a call that was stored before a fault was made again": self.stored_calls_repeated,
            "more calls were repeated than were in flight": self.calls_repeated > self.repeats_allowed,
            "the replicas together passed the limit on concurrency": self.most_at_once > workload.CONCURRENCY,
            "a service logged a traceback": self.tracebacks,
        }
        return [breach for breach, found in checks.items() if found]


def run(folder, plan, *, seed, replicas, size, say=lambda _: None):
    """`plan` lists the faults, each a method of Faults and its arguments. `replicas` has a count for each service."""
    found, model = Findings(), workload.Model()
    layout = [[service] for service in SERVICES for _ in range(replicas[service])]
    with postgres_server() as postgres, closing(ScriptedAgent()) as agent:
        agent.script, url = model, postgres.new_database()
        with Cluster(folder, url, layout, lease_seconds=LEASE_SECONDS) as cluster, cluster.start().client() as client:
            faults, writer = Faults(cluster, postgres, model, random.Random(seed)), workload.Writer(client)

            def campaigns():
                seeds = itertools.takewhile(lambda _: not writer.done.is_set(), itertools.count(1000 * seed))
                return {each: workload.harden(client, folder, each, agent.url, size) for each in seeds}

            stored = {}  # For each attempt, how many answers the model had given when it was first seen stored.
            with ThreadPoolExecutor(1) as pool:
                work = pool.submit(campaigns)
                writer.start()
                try:
                    for kind, *arguments in plan:
                        _await_work(model, work)
                        stored = dict.fromkeys(_stored_attempts(url), len(model.answered)) | stored
                        found.faults[kind] += 1
                        say(f"{found.faults.total():3} {kind}: {getattr(faults, kind)(*arguments)}")
                finally:
                    writer.done.set()
                disturbed = work.result()
            writer.join()
            found.writes_acknowledged = len(writer.acknowledged) + len(stored)
            found.writes_lost = len(writer.lost()) + len(stored.keys() - _stored_attempts(url))
        found.tracebacks = sum("Traceback" in log.read_text() for log in folder.glob("*.err"))
        found.stored_calls_repeated = sum(at >= stored.get(each, sys.maxsize) for at, each in enumerate(model.answered))
        made, found.calls_failed, found.campaigns = len(model.answered), model.failed.total(), len(disturbed)
        found.most_at_once, model.latency = agent.most_at_once, 0
        calm = _undisturbed(folder / "undisturbed", disturbed, agent.url, size)
    found.differing = sum(disturbed[each] != calm[each] for each in calm)
    found.calls_needed = len(model.answered) - made
    found.calls_repeated = made - found.calls_needed
    return found


def _await_work(model, work):
    """So that every fault hits a campaign that has got over the last one."""
    target = len(model.answered) + _ANSWERS_BETWEEN_FAULTS
    eventually(lambda: len(model.answered) >= target or (work.done() and work.result()))


def _stored_attempts(url):
    with psycopg.connect(url) as connection:
        return {record_id for (record_id,) in connection.execute("SELECT record_id FROM attempts WHERE NOT failed")}


def _undisturbed(folder, seeds, solver, size):
    """In one process, on SQLite."""
    folder.mkdir()
    with closing(Shell(folder)) as shell, Client(server=shell.serve().address, on_warning=lambda _: None) as client:
        return {seed: workload.harden(client, folder, seed, solver, size) for seed in seeds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    kinds = list(itertools.islice(itertools.cycle(Counter(_MIX).elements()), given.faults))
    random.Random(given.seed).shuffle(kinds)
    folder, started = Path(tempfile.mkdtemp(prefix="hardbank-chaos-")), time.monotonic()
    print(f"The services' logs are in {folder}", flush=True)
    plan, replicas = [(kind,) for kind in kinds], dict.fromkeys(SERVICES, 2)
    found = run(folder, plan, seed=given.seed, replicas=replicas, size=700, say=lambda line: print(line, flush=True))
    kinds = ", ".join(f"{count} {kind}" for kind, count in found.faults.most_common())
    print(f"{found.faults.total()} faults in {time.monotonic() - started:.0f} s: {kinds}")
    print(f"Campaigns: {found.campaigns}, of which {found.differing} differ from an undisturbed run")
    print(f"Acknowledged writes: {found.writes_acknowledged:,}, of which {found.writes_lost} were lost")
    print(f"Model calls: {found.calls_needed:,} needed, and {found.calls_failed} made to fail")
    print(f"Calls repeated: {found.calls_repeated} of {found.repeats_allowed} allowed")
    print(f"Calls repeated though stored before the fault: {found.stored_calls_repeated}")
    print(f"Most calls at once: {found.most_at_once} of {workload.CONCURRENCY} allowed")
    sys.exit("FAILED: " + "; ".join(found.breaches) if found.breaches else 0)


if __name__ == "__main__":
    main()
