"""Collects the fields of every `--json` document, output file and console form, from one scenario on one server."""

import html
import json
import re
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from tests.released.addresses import AGENT, RECEIVER, shell_in
from tests.released.models import by_content
from tests.support import banks, panels, periods, repairing
from tests.support.agent import ScriptedAgent
from tests.support.console import Visitor, start_console
from tests.support.model_server import ModelServer
from tests.support.processes import Shell
from tests.support.receiver import Receiver
from tests.support.videos import write_counter

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_ID = re.compile(r"\b[a-z]{1,2}-[0-9a-f]{8,}\b")


class _Scenario:
    def __init__(self, shell):
        self.shell, self.types = shell, defaultdict(set)

    def __call__(self, command, *arguments, expect=0, name=""):
        document = self.shell(*command.split(), *arguments, "--json", expect=expect).json
        self.note(f"{name or command}:", document)
        return document

    def note(self, name, value):
        """A null says nothing about a field's type."""
        self.types[name] |= set() if value is None else {_TYPES[type(value)]}
        if isinstance(value, dict):
            for key, inner in value.items():
                self.note(f"{name}.{_ID.sub('ID', key)}", inner)
        elif isinstance(value, list):
            for inner in value:
                self.note(f"{name}[]", inner)

    def note_files(self, folder):
        for path in (self.shell.folder / folder).iterdir():
            self.note(name := f"{folder}/{path.name}:", None)
            if path.suffix in (".json", ".jsonl"):
                text = path.read_text("utf-8")
                for part in [text] if path.suffix == ".json" else text.splitlines():
                    self.note(name, json.loads(part))

    def note_forms(self, page):
        assert page.status == 200, f"{page.path}: {page.text}"
        for attributes, inside in re.findall(r"<form([^>]*)>(.*?)</form>", page.html, re.DOTALL):
            action = re.search(r'action="([^"?#]*)', attributes)
            path = _ID.sub("*", html.unescape(action[1]) if action else page.path.partition("?")[0])
            for field in re.findall(r'<(?:input|select|textarea|button)\b[^>]*? name="([^"]+)"', inside):
                self.note(f"form {'POST' if 'post' in attributes else 'GET'}:{path} {field}", None)


def documents():
    with (
        tempfile.TemporaryDirectory() as name,
        closing(ScriptedAgent()) as agent,
        ModelServer() as model,
        closing(Receiver()) as receiver,
        shell_in(Path(name), agent=agent, model=model, receiver=receiver) as serving,
        closing(Shell(Path(name, "caller"))) as shell,
    ):
        shell.folder.mkdir()
        profile = {"spec": "openai:scripted", "mode": "one_call", "input_price": 1, "output_price": 2}
        banks.write(serving.folder / "hardbank.yaml", {"hardbank": {"profiles": {"model": profile}}})
        serving.env["HARDBANK_WEBHOOK_ALLOW"] = RECEIVER
        shell.env["HARDBANK_SERVER"] = serving.serve().address
        model.script = by_content
        run = _Scenario(shell)
        webhook = run("webhook add", RECEIVER, "--description", "team")
        visitor = Visitor(start_console(shell).url)
        _hardening(run, visitor)
        _banks(run, visitor)
        _periods(run, visitor, agent)
        _calibration(run, visitor)
        _repair(run, visitor, model)
        _administration(run, visitor, webhook, receiver)
    return [(name, {"types": sorted(types)} if types else {}) for name, types in run.types.items()]


def _hardening(run, visitor):
    folder = run.shell.folder
    banks.write(folder / "materials/v1.json", banks.timeline())
    write_counter(folder / "materials/v1.mp4", 24, rate=1)
    evidence = [{"start": 0, "end": 4, "text": "She opens the fridge."}]
    described = {"clip": {"start": 0, "end": 20}, "evidence": evidence, "task_type": "Order", "source_nodes": ["n1"]}
    described |= {"difficulty": "hard", "family": "kitchen", "skill_target": "order", "note": "carried through"}
    records = [banks.with_mirror(banks.temporal("t1", **described)), *banks.plain(4, video_id="v1", **described)]
    banks.write(folder / "bank.json", [*records, records[1] | {"question_id": "keyless", "answer": ""}])
    command = [
        "bank.json",
        "--materials",
        "materials",
        "--solver",
        "openai:scripted",
        "--writer",
        "model",
        "--rounds",
        2,
    ]
    command += ["--preset", "strict", "--holdout", "model", "--checker", "model", "--out", "hardened"]

    run("run", *command, "--dry-run", name="run --dry-run")
    campaign = run("run", *command, "--max-calls", 2, expect=3)["campaign_id"]
    run.note_forms(visitor.get(f"/campaigns/{campaign}"))
    run("campaign pause", campaign)
    run("campaign resume", campaign, "--max-calls", 1000)
    review = run("review request", campaign, "q1", "--reason", "Two may fit.", "--urgency", "high")["review_id"]
    run("review claim", review)
    run("review list")
    run.note_forms(visitor.get(f"/reviews/{review}"))
    run.note_forms(visitor.post(f"/reviews/{review}/answer", letter="B"))
    run(
        "review complete", review, "--action", "modify", "--question", "Which colour is box 1 now?", "--notes", "Vague."
    )
    run("review show", review)
    run.note_forms(visitor.get(f"/reviews/{review}"))
    run("campaign watch", campaign, "--out", "hardened")
    run.note_files("hardened")
    run("campaign show", campaign)
    run("run", *command)
    for question in ("t1", "q1"):
        run("explain", campaign, question)
    for page in ("questions", "question?id=q1"):
        run.note_forms(visitor.get(f"/campaigns/{campaign}/{page}"))

    stopped = run("run", "bank.json", "--solver", AGENT, "--max-calls", 0, expect=3)["campaign_id"]
    run("campaign cancel", stopped)
    run("campaign delete", stopped)
    run("campaign show", stopped, expect=2, name="error")


def _banks(run, visitor):
    folder = run.shell.folder
    first, _, *others = json.loads((folder / "bank.json").read_text())
    banks.write(folder / "edited.json", [first | {"answer": "D"}, *others, *banks.plain(6)[5:]])
    run("bank check", "bank.json", "--materials", "materials", expect=None)
    run("bank show", "bank.json")
    run("bank diff", "bank.json", "edited.json")
    run("bank export", "hardened/accepted_questions_final.json", "--out", "exported.jsonl")
    newest = run("bank list")[0]["bank_id"]
    run.note_forms(visitor.get(f"/banks/{newest}/diff"))


def _periods(run, visitor, agent):
    banks.write(run.shell.folder / "weekly.json", periods.typed(8))
    command = ["weekly.json", "--target", "bot", "--solver", AGENT]
    first = run("evaluate", *command)["campaign_id"]
    agent.script = lambda request: "B"
    second = run("evaluate", *command, "--out", "evaluated")["campaign_id"]
    run.note_files("evaluated")
    run.note_forms(visitor.get(f"/campaigns/{second}/analysis"))
    run("campaign show", second)
    run("campaign list")
    run("analysis show", second)
    run("analysis reset", second)
    run("analysis generate", second)
    run("compare", second)
    run("answers", second)
    run("evaluate", *command, "--dry-run", name="evaluate --dry-run")
    run("baseline accept", second)
    run("baseline pin", first)
    run("history", "bot")
    run("baseline unpin", "bot")
    schedule = run("schedule add", *command, "--cron", "0 0 29 2 *")["schedule_id"]
    run("schedule list")
    run("schedule remove", schedule)


def _calibration(run, visitor):
    folder = run.shell.folder
    same_each_time = [each | {"question": each["question"].partition(" of ")[0]} for each in panels.bank()]
    banks.write(folder / "boxes.json", same_each_time)
    command = ["boxes.json", "--solver", panels.leaderboard(folder / "board.csv")]
    run("calibrate", *command, "--dry-run", name="calibrate --dry-run")
    campaign = run("calibrate", *command, "--review", 1, "--out", "calibrated")["campaign_id"]
    run.note_files("calibrated")
    run("explain", campaign, "q99", name="explain of a calibration")
    run.note_forms(visitor.get("/campaigns/new", kind="calibrate"))
    run("run", *command, "--preset", "calibrated", expect=3, name="run --preset calibrated")
    run("evaluate", "boxes.json", "--target", "sampled", "--solver", AGENT, "--sample", 20, name="evaluate --sample")


def _repair(run, visitor, model):
    model.script = repairing.cast()
    banks.write(run.shell.folder / "easy.json", repairing.bank(1)[0])
    models = ["--solver", "openai:solver", "--writer", "openai:writer"]
    campaign = run("run", "easy.json", "--repair", *models, "--rounds", 2, name="run --repair")["campaign_id"]
    run("explain", campaign, name="explain of a campaign")
    kept = run("bank show", "easy@latest", name="bank show of repairs")[0]["question_id"]
    review = run("review request", campaign, kept, "--reason", "Two may fit.")["review_id"]
    run("review complete", review, "--action", "reject", "--notes", "Two fit.")
    run.note_forms(visitor.get(f"/campaigns/{campaign}"))
    run("bank correct", "easy@latest")


def _administration(run, visitor, webhook, receiver):
    receiver.wait_for("/hook", 2)
    run("webhook list")
    run("webhook deliveries")
    for page in ("harden", "evaluate", "schedule"):
        run.note_forms(visitor.get("/campaigns/new", kind=page))
    for page in ("tokens", "webhooks", "deliveries"):
        run.note_forms(visitor.get(f"/admin/{page}"))
    run("webhook remove", webhook["webhook_id"])
    run("ops list")
    run("ops backup", "backup")
    run("ops restore", "backup", "--dry-run")
    for action in ("prune-frames", "prune-materials", "prune-spans"):
        run(f"ops {action}", "--dry-run")
    run("ops check-materials")
    run("ops reindex")
    run("ops history")
    run("doctor", expect=None)
    run("demo", "--preset", "basic", "--out", "demo")
    run.shell.env["HARDBANK_TOKEN"] = run("token create", "root", "--role", "admin")["token"]
    run.note_forms(visitor.get("/sign-in"))
    run("token create", "guest", "--role", "viewer")
    run("token revoke", "guest")
    run("token list")
