"""Campaigns that were paused before an upgrade changed built-in prompts or rules. The upgrade is an edited copy."""

import json
import re

import pytest

from hardbank.shared.models.prompts import BUILT_IN
from tests.support import banks
from tests.support.edited import editable_copy
from tests.support.model_server import ModelServer
from tests.support.scripts import asking, roles
from tests.support.videos import write_counter

NEW = "Think twice."


def test_the_history_holds_todays_prompts(tmp_path):
    paths = BUILT_IN.rglob("*.md")
    today = {path.relative_to(BUILT_IN).with_suffix("").as_posix(): path.read_text("utf-8").strip() for path in paths}
    (wanted := tmp_path / "prompts.json").write_text(json.dumps(today, indent=2, sort_keys=True) + "\n")
    history = [json.loads(path.read_bytes()) for path in BUILT_IN.glob("history/*.json")]
    assert today in history, f"copy {wanted} to {BUILT_IN}/history/{len(history) + 1}.json"


@pytest.fixture
def model(hardbank):
    with ModelServer() as server:
        hardbank.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "sk-scripted"}
        yield server


def upgrade(hardbank, prompts=(), versions=()):
    """From now on, commands run a copy of hardbank in which these prompts are longer and these versions higher."""
    copy = editable_copy(hardbank)
    for name in prompts:
        with (copy / f"shared/prompts/{name}.md").open("a") as prompt:
            prompt.write(NEW)
    for name in versions:
        path = copy / f"services/{name}.py"
        path.write_text(re.sub(r"VERSION = (\d+)", lambda old: f"VERSION = {int(old[1]) + 1}", path.read_text()))


def upgraded_roles(report):
    return re.findall(r"prompts or rules of the (\w+)", " ".join(report["warnings"]))


@pytest.mark.slow
def test_no_verdict_of_the_old_prompt_counts_and_a_changed_profile_is_still_refused(hardbank, model):
    (own := hardbank.folder / "own/solver/agent.md").parent.mkdir(parents=True)
    own.write_text("Explore.")
    banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"openai:m": {"prompts": "own"}}}})
    records = [record | {"answer": "A"} for record in banks.plain(6)]
    command = ("run", banks.write(hardbank.folder / "bank.json", records), "--solver", "openai:m", "--json")
    model.script = lambda request: "A" if NEW in request.text else "B"
    paused = hardbank(*command, "--max-calls", 4, "--concurrency", 1, expect=3).json
    assert paused["kept"] == len(model.requests) == 3
    upgrade(hardbank, prompts=["solver/one_call"])

    own.write_text("Explore more.")
    refused = hardbank("campaign", "resume", "latest", "--max-calls", 99, expect=1)
    assert "the solver has changed" in refused.stderr
    own.write_text("Explore.")
    report = hardbank(*command).json

    assert (report["campaign_id"], report["state"]) == (paused["campaign_id"], "completed")
    assert (report["kept"], report["verdicts"]["filtered_too_easy"], len(model.requests)) == (0, 6, 3 + 6)
    assert upgraded_roles(report) == ["solver"]
    assert "6 questions had to go through the gates" in " ".join(report["warnings"])


@pytest.mark.slow
def test_each_role_goes_on_and_only_what_changed_is_paid_for_again(hardbank, model, agent):
    write_counter(hardbank.folder / "materials/v1.mp4", 20)
    banks.write(hardbank.folder / "materials/v1.json", banks.timeline())
    model.script = roles(solver=lambda request: "A cat." if "Caption this" in request.text else "B")
    bank = banks.write(hardbank.folder / "bank.json", [banks.temporal("t")])
    cast = [word for role in ("writer", "checker", "holdout", "captioner") for word in (f"--{role}", f"openai:{role}")]
    flags = ("--materials", "materials", "--solver", agent.url, *cast, "--concurrency", 1, "--rounds", 1, "--json")
    hardbank("run", bank, *flags, "--max-calls", 1, expect=3)
    upgrade(hardbank, prompts=["captioner/caption", "writer/mirror"], versions=["agent_gate/solvers/model/solver"])

    report = hardbank("campaign", "resume", "latest", "--max-calls", 999, "--json", expect=None).json

    assert report["state"] in ("completed", "waiting_for_review")
    assert upgraded_roles(report) == ["captioner", "checker", "writer", "holdout"]
    assert NEW in asking(model, "MirrorReply")[0].text


@pytest.mark.slow
def test_a_new_checker_costs_no_call_to_the_solver(hardbank, model, agent):
    agent.script = lambda request: "B"
    model.script = lambda request: {"right_options": [re.search(r"^(\w)\W+right$", request.text, re.MULTILINE)[1]]}
    records = [record | {"options": ["right", "wrong"], "answer": "A"} for record in banks.plain(4)]
    bank = banks.write(hardbank.folder / "bank.json", records)
    flags = ("--solver", agent.url, "--checker", "openai:m", "--concurrency", 1, "--json")
    assert 0 < hardbank("run", bank, *flags, "--max-calls", 11, expect=3).json["kept"] < 4
    upgrade(hardbank, prompts=["solver/check"])

    report = hardbank("campaign", "resume", "latest", "--max-calls", 99, "--json").json

    assert (report["kept"], upgraded_roles(report)) == (4, ["checker"])
    assert (len(agent.requests), sum(NEW in request.text for request in model.requests)) == (4, 2 * 4)


@pytest.mark.slow
def test_the_local_models_go_on_under_new_rules(hardbank, agent):
    banks.write(hardbank.folder / "materials/v1.json", banks.timeline())
    bank = banks.write(hardbank.folder / "bank.json", [banks.temporal(f"t{at}", at) for at in (1, 3, 5)])
    flags = (
        "--materials",
        "materials",
        "--solver",
        agent.url,
        "--solver",
        "local",
        "--checker",
        "local",
        "--rounds",
        1,
    )
    paused = hardbank("run", bank, *flags, "--concurrency", 1, "--max-calls", 1, "--json", expect=3).json
    upgrade(hardbank, versions=["agent_gate/solvers/local", "mirror_gen/critique"])

    report = hardbank("run", bank, *flags, "--json").json

    assert (report["campaign_id"], upgraded_roles(report)) == (paused["campaign_id"], ["solver", "checker", "writer"])


@pytest.mark.slow
def test_an_evaluation_starts_again_and_its_series_goes_on(hardbank, model):
    records = [record | {"answer": "A"} for record in banks.plain(4)]
    bank = banks.write(hardbank.folder / "bank.json", records)
    command = ("evaluate", bank, "--target", "ours", "--solver", "openai:m", "--concurrency", 1, "--json")
    model.script = lambda request: "A" if NEW in request.text else "B"
    first = hardbank(*command).json
    paused = hardbank(*command, "--max-calls", 2, expect=3).json
    upgrade(hardbank, prompts=["solver/one_call"])

    report = hardbank(*command).json

    assert (report["campaign_id"], upgraded_roles(report)) == (paused["campaign_id"], ["solver"])
    assert [(each["overall"]["right"], each["overall"]["attempts"]) for each in (first, report)] == [(0, 4), (4, 4)]
    assert report["comparison"]["baseline_campaign_id"] == first["campaign_id"]


@pytest.mark.slow
def test_a_review_from_before_the_upgrade_still_decides_its_question(hardbank, model, agent):
    def check(request):
        picked = "right" if NEW in request.text else "wrong"
        return {"right_options": [re.search(rf"^(\w)\W+{picked}$", request.text, re.MULTILINE)[1]]}

    agent.script, model.script = lambda request: "B", check
    records = [record | {"options": ["right", "wrong"], "answer": "A"} for record in banks.plain(4)]
    bank = banks.write(hardbank.folder / "bank.json", records)
    flags = ("--solver", agent.url, "--checker", "openai:m", "--concurrency", 1, "--json")
    assert hardbank("run", bank, *flags, "--max-calls", 11, expect=3).json["verdicts"]["pending_review"]
    upgrade(hardbank, prompts=["solver/check"])
    assert hardbank("campaign", "resume", "latest", "--json", expect=3).json["verdicts"]["undecided"] == 4
    hardbank("review", "complete", hardbank("review", "list", "--json").json[0]["review_id"], "--action", "reject")

    report = hardbank("campaign", "resume", "latest", "--max-calls", 99, "--json").json

    assert (report["kept"], report["verdicts"]["rejected"]) == (3, 1)
