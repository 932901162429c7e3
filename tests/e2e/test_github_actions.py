"""The workflow that docs/gating.md offers."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.periods import typed

WORKFLOW = Path(__file__).parents[2] / "examples/github-actions.yaml"


def test_actionlint_finds_nothing():
    if not (program := shutil.which("actionlint")):
        pytest.skip("actionlint is not on the PATH")

    checked = subprocess.run([program, WORKFLOW], capture_output=True, text=True, check=False)

    assert (checked.returncode, checked.stdout) == (0, "")


def test_its_commands_fail_on_a_drop_and_pass_once_it_is_accepted_in_a_restored_home(hardbank, agent):
    *steps, save = yaml.safe_load(WORKFLOW.read_text())["jobs"]["evaluate"]["steps"]
    commands = {step.get("name"): step.get("run") for step in steps}
    rows = [f"{each['question_id']},{each['question']},yes,no,A" for each in typed(12)]
    (hardbank.folder / "bank.csv").write_text("\n".join(["question_id,question,A,B,answer", *rows]))
    home = hardbank.folder / save["with"]["path"]

    def run(name, expect, **variables):
        words = [word.strip('"') for word in commands[name].split()[1:]]
        ended = hardbank(*(variables.get(word.removeprefix("$"), word) for word in words), expect=expect)
        assert list(home.glob("*.db"))
        saved = shutil.make_archive(str(hardbank.folder / "cache"), "tar", home)
        shutil.rmtree(home)
        shutil.unpack_archive(saved, home, filter="data")
        return ended

    run("Evaluate", 0, AGENT_URL=agent.url)
    agent.script = lambda request: "B"
    failed = run("Evaluate", 1, AGENT_URL=agent.url).stderr.split()[-1]
    run("Accept a new level", 0, CAMPAIGN=failed)
    run("Evaluate", 0, AGENT_URL=agent.url)
    assert save["uses"].startswith("actions/cache/save") and "always()" in save["if"]
