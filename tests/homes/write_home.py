"""Writes this version's home to VERSION.tar.xz, for every later version to open. Never write one a second time.

Run it with `python -m tests.homes.write_home`. All that the home holds is model-written.
"""

import json
import shutil
import signal
import tarfile
import tempfile
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from hardbank.clients.sdk import Client
from hardbank.v1.question_pb2 import Question
from tests.support import banks, panels, periods, repairing
from tests.support.agent import Raw, ScriptedAgent
from tests.support.batch_vendors import KEY, batch_vendor
from tests.support.model_server import ModelServer
from tests.support.pictures import b64, picture
from tests.support.processes import Shell
from tests.support.videos import write_counter

HERE = Path(__file__).parent
SOLVER = "http://agent.invalid/"  # The campaigns store this address, so the scripted agent stands in as its proxy.
_VENDOR = "http://vendor.invalid/v1"  # And the scripted vendor as this one's.


def shell_in(folder, agent):
    shell = Shell(folder)
    shell.env = {name: value for name, value in shell.env.items() if name.lower() not in ("http_proxy", "no_proxy")}
    shell.env |= {"http_proxy": agent.url, "HARDBANK_CHECKPOINT_DAYS": "36500"}
    return shell


def _fill(shell, agent):
    """Gives what a later version must find."""
    folder, served = shell.folder, shell.serve()
    banks.write(folder / "materials/v1.json", banks.timeline())
    write_counter(folder / "materials/v1.mp4", 24, rate=1)
    records = [*(banks.temporal(f"t{n}", n) for n in (1, 4, 7)), *banks.plain(12)]
    with Client(server=served.address, on_warning=lambda _: None) as client:
        weekly = banks.write(folder / "weekly.json", periods.typed(4))
        evaluations = [client.evaluate(weekly, target="agent", solver=SOLVER).campaign.campaign_id for _ in range(2)]
        question = Question(**banks.plain(1)[0] | {"question": "Which colour is the lid?"})
        review = client.reviews.request(question, "Two options may be right.")
        calibrated = _calibrate(client, folder)
        options = {"solver": SOLVER, "concurrency": 1}
        bank = banks.write(folder / "paused.json", records)
        paused = client.harden(bank, materials=folder / "materials", max_calls=9, **options).campaign
        entries = {entry.question.question_id: entry.verdict.kind for entry in client.entries(paused.campaign_id)}
        agent.hold_after(answered := len(agent.requests) + 3)
        killed = client.start(banks.write(folder / "killed.json", banks.plain(8)), **options)
        agent.wait_for(answered + 1)
        token = client.tokens.create("reader", role="viewer", lifetime=timedelta(36500))
    served.kill()
    return {
        "paused": paused.campaign_id,
        "verdicts": entries,
        "answered": [request["attempt_id"] for request in agent.requests[:answered]],
        "killed": killed.campaign_id,
        "evaluations": evaluations,
        "review": review.review_id,
        "token": token.secret,
        **calibrated,
    }


def _calibrate(client, folder):
    """A calibration, a sample that is drawn by it, and a calibrated campaign that waits for review."""
    bank, board = banks.write(folder / "boxes.json", panels.bank()), panels.leaderboard(folder / "board.csv")
    calibration = client.calibrate(bank, solver=board).campaign.campaign_id
    sampled = client.evaluate(bank, target="sampled", solver=recorded_model(folder), sample=20).campaign.campaign_id
    waiting = client.harden(bank, solver=board, preset="calibrated").campaign.campaign_id
    return {
        "items": list(client.calibrations.items(calibration)),
        "calibration": calibration,
        "sampled": sampled,
        "waiting": waiting,
    }


@contextmanager
def shell_with_vendor(folder):
    """`--config batch.yaml --solver model` leads to the vendor."""
    with batch_vendor("openai") as vendor, closing(shell_in(folder, vendor)) as shell:
        serve, path = vendor.serve, urlsplit(vendor.url).path
        vendor.serve = lambda method, target, *rest: serve(method, target.replace(_VENDOR, path), *rest)
        profile = vendor.profile | {"base_url": _VENDOR}
        banks.write(folder / "batch.yaml", {"hardbank": {"profiles": {"model": profile}}})
        shell.env |= KEY
        yield shell, vendor


def _send_batch(folder):
    """A campaign on a bank with images, paused while its batch is out."""
    records = [record | {"image": b64(picture(number))} for number, record in enumerate(banks.plain(4))]
    with shell_with_vendor(folder) as (shell, vendor):
        vendor.manual = True
        bank = banks.write(folder / "pictured.json", records)
        running = shell.start("run", bank, "--config", "batch.yaml", "--solver", "model", "--batch", "--json")
        running.wait_for("waiting since")
        running.process.send_signal(signal.SIGINT)
        return {"batched": running.finish(expect=3).json["campaign_id"], "batch": asdict(vendor.jobs[0])}


def _repair(folder):
    """A finished campaign with repairs, one of whose calls failed."""
    with ModelServer() as model, closing(Shell(folder)) as shell:
        answer, failures = repairing.cast(), [Raw(503)]
        model.script = lambda request: failures.pop() if failures else answer(request)
        shell.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-scripted"}
        bank = banks.write(folder / "easy.json", repairing.bank(1)[0])
        models = ("--solver", "openai:solver", "--writer", "openai:writer")
        report = shell("run", bank, "--repair", *models, "--rounds", 2, "--out", "out", "--json").json
        return {"repaired": report, "repaired_bank": shell.final_bank()}


def recorded_model(folder):
    return (
        f"recorded:{banks.write(folder / 'said.json', {f'q{number}': panels.pick(0, number) for number in range(100)})}"
    )


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith("-shm") else member


def main():
    with tempfile.TemporaryDirectory() as name, closing(ScriptedAgent()) as agent:
        folder = Path(name)
        with closing(shell_in(folder, agent)) as shell:
            contents = _send_batch(folder) | _repair(folder) | _fill(shell, agent)
        (folder / "contents.json").write_text(json.dumps(contents, indent=2))
        shutil.rmtree(folder / ".hardbank/run")
        with tarfile.open(HERE / f"{version('hardbank')}.tar.xz", "x:xz") as archive:
            for part in (".hardbank", "contents.json"):
                archive.add(folder / part, part, filter=anonymous)


if __name__ == "__main__":
    main()
