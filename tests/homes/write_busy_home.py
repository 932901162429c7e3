"""Writes VERSION-busy.tar.xz: a home that was killed with every kind of work under way, and a backup of it.

Run it once for a release, with `faketime -m -f -2y python -m tests.homes.write_busy_home`. That clock is two years
back, so that every timer in the home is overdue whenever it is opened. All that the home holds is model-written.
"""

import shutil
import tarfile
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import grpc

from hardbank.clients.sdk import Client
from hardbank.v1.ops_pb2 import OPERATION_STATE_RUNNING, RestoreBackupRequest
from hardbank.v1.ops_pb2_grpc import OpsServiceStub
from tests.homes.write_home import HERE, anonymous
from tests.released.addresses import AGENT, RECEIVER, shell_in
from tests.released.identities import body_hash
from tests.released.models import by_content
from tests.support import banks, periods
from tests.support.agent import ScriptedAgent
from tests.support.model_server import ModelServer, spent_quota
from tests.support.receiver import Receiver
from tests.support.videos import write_counter

# Each has a model name of its own, so that a request shows whose it is.
_AGENTS = ("paused-solver", "paused-checker", "writer", "captioner", "chain-analyst", "asked-analyst")
_ONE_CALL = ("paused-holdout", "waiting-solver", "waiting-checker", "waiting-holdout", "cut-solver", "cut-holdout")
_CONFIG = {
    "profiles": {name: {"spec": f"openai:{name}", "frames": 2} for name in _AGENTS}
    | {name: {"spec": f"openai:{name}", "frames": 2, "mode": "one_call"} for name in _ONE_CALL},
    "concurrency": 1,
    "webhook_allow": [RECEIVER],
    "webhook_retry_seconds": 3600,
}


def _run(name, *options):
    models = ["--solver", f"{name}-solver", "--holdout", f"{name}-holdout"]
    return ["run", f"{name}.json", "--materials", "materials", *models, *options, "--json"]


_STRICT = ("--preset", "strict", "--audit-sample", "2", "--checker")
COMMANDS = {
    "paused": _run("paused", *_STRICT, "paused-checker", "--writer", "writer", "--rounds", "2"),
    "waiting": _run("waiting", *_STRICT, "waiting-checker", "--rounds", "1"),
    "cut": _run("cut", "--captioner", "captioner", "--writer", "writer", "--rounds", "2"),
}


@contextmanager
def surroundings(folder):
    with closing(ScriptedAgent()) as agent, ModelServer() as model, closing(Receiver()) as receiver:
        model.script = by_content
        with shell_in(folder, agent=agent, model=model, receiver=receiver) as shell:
            yield SimpleNamespace(shell=shell, agent=agent, model=model, receiver=receiver)


def verdicts(client, campaign_id):
    return {entry.question.question_id: entry.verdict.kind for entry in client.entries(campaign_id)}


def _write_inputs(folder):
    banks.write(folder / "hardbank.yaml", {"hardbank": _CONFIG})
    banks.write(folder / "materials/v1.json", banks.timeline())
    write_counter(folder / "materials/v1.mp4", 24, rate=1)
    evidence = [{"start": 0, "end": 4, "text": "She opens the fridge."}]
    records = banks.plain(12, video_id="v1", task_type="Counting", evidence=evidence)
    for at, name in enumerate(COMMANDS):
        banks.write(folder / f"{name}.json", records[4 * at : 4 * at + 4])
    banks.write(folder / "weekly.json", periods.typed(4))


def _unbroken():
    """How the two campaigns that get paused end, and all that they ask, when nothing stops them."""
    with tempfile.TemporaryDirectory() as name, surroundings(Path(name)) as near:
        _write_inputs(Path(name))
        ended = {}
        with Client(server=near.shell.serve().address) as client:
            for each in ("paused", "cut"):
                near.model.requests.clear()
                report = client.report(campaign_id := near.shell(*COMMANDS[each]).json["campaign_id"])
                ended[each] = {
                    "calls": [request.model for request in near.model.requests],
                    "verdicts": verdicts(client, campaign_id),
                    "holdout": [(rate.value, rate.count) for rate in holdout_rates(report)],
                }
        return ended


def holdout_rates(report):
    return report.campaign.holdout_result.before, report.campaign.holdout_result.after


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _campaigns(near, client, unbroken):
    """One pauses amid an agent's steps, one amid its held-out solver's questions, and one waits for a person."""
    answers = {"paused": 22, "cut": unbroken["cut"]["calls"].index("cut-holdout") + 2, "waiting": 1000}
    held, requests = {}, near.model.requests
    for name, count in answers.items():
        requests.clear()
        near.model.refuse = lambda _, count=count: spent_quota() if len(requests) > count else None
        campaign_id = near.shell(*COMMANDS[name], expect=None).json["campaign_id"]
        held[name] = {"id": campaign_id, "answered": [(each.model, body_hash(each)) for each in requests[:count]]}
        assert name != "paused" or requests[count].step > 0
    for name in unbroken:
        held[name]["unbroken"] = unbroken[name]
    reviews = list(client.reviews.list(campaign_id=held["waiting"]["id"], purpose="audit"))
    client.reviews.complete(reviews[0].review_id, "approve", reviewer="first")
    held["waiting"]["audits"] = [review.review_id for review in reviews]
    return held


def _evaluations(near, client, killed):
    """The kill finds one chain at its comparison, and one analysis that a person asked for."""

    def script(request):
        if request.model == "asked-analyst" or "baseline_analysis" in request.text:
            killed.wait()
        return by_content(request)

    weekly, options = near.shell.folder / "weekly.json", {"solver": AGENT}
    webhook = client.webhooks.add(RECEIVER, events=["campaign.completed"])
    first = client.evaluate(weekly, target="bot", **options).campaign.campaign_id
    near.receiver.wait_for("/hook", 1)
    near.receiver.answers["/hook"] = [503]
    other = client.evaluate(weekly, target="other", **options).campaign.campaign_id
    until(lambda: [each for each in client.webhooks.deliveries(state="pending") if each.attempts])
    delivered, queued = (post.headers["webhook-id"] for post in near.receiver.posts("/hook"))
    schedule = client.evaluations.schedule(weekly, target="yearly", cron="0 0 1 1 *", **options)

    near.model.requests.clear()
    near.model.script = script
    chain = client.evaluations.start(weekly, target="bot", analyst="chain-analyst", **options).campaign_id
    near.model.wait_for(2)
    near.shell.start("analysis", "generate", other, "--analyst", "asked-analyst")
    near.model.wait_for(3)
    return {
        "chain": {"id": chain, "baseline": first},
        "analysed": other,
        "schedule": schedule.schedule_id,
        "webhook": {"secret": webhook.secret, "delivered": delivered, "queued": queued},
    }


def _fill(near, unbroken):
    def stalled():
        yield RestoreBackupRequest(options={"dry_run": True})
        killed.wait()

    shell, killed = near.shell, threading.Event()
    served = shell.serve()
    with Client(server=served.address, on_warning=print) as client, grpc.insecure_channel(served.address) as channel:
        held = _campaigns(near, client, unbroken) | _evaluations(near, client, killed)
        client.ops.back_up(shell.folder / "backup")
        restore = OpsServiceStub(channel).RestoreBackup.future(stalled())
        until(lambda: len(list(client.ops.history())) == 2)
        operation = next(client.ops.history())
        assert operation.state == OPERATION_STATE_RUNNING
        held["operation"] = operation.operation_id
        served.kill()
        killed.set()
        restore.exception()
    return held


def main():
    with tempfile.TemporaryDirectory() as name:
        _write_inputs(folder := Path(name))
        with surroundings(folder) as near:
            banks.write(folder / "contents.json", _fill(near, _unbroken()) | {"commands": COMMANDS})
        for passing in ("run", "hashes"):
            shutil.rmtree(folder / ".hardbank" / passing, ignore_errors=True)
        with tarfile.open(HERE / f"{version('hardbank')}-busy.tar.xz", "x:xz") as archive:
            for path in sorted(folder.iterdir()):
                if not path.name.startswith("command"):
                    archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main()
