"""The checks that keep the protos, their baseline and their reference in step, on a copy of the repository."""

import re
import shutil
import subprocess
import sys

import pytest

from hardbank.shared.access.least_roles import LEAST_ROLES
from tests.support.processes import ROOT


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "protos", tmp_path / "protos", ignore=shutil.ignore_patterns("*.py*", "__pycache__"))
    shutil.copytree(ROOT / "tests/released", tmp_path / "tests/released")
    for name in ("Makefile", "docs/api.md", "scripts/generate_api_reference.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    return tmp_path


def run(folder, *words):
    return subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def make(folder, target):
    return run(folder, "make", "--assume-old=setup", target)


def edit(folder, old, new):
    path = folder / "protos/hardbank/v1/solver.proto"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_a_new_baseline_accepts_a_break_of_an_unreleased_field_but_never_of_a_released_one(copy):
    edit(copy, "string reply = 2;", "string reply = 2;\n  // New.\n  string added = 99;")
    assert [make(copy, target).returncode for target in ("breaking", "baseline")] == [0, 0]

    edit(copy, "string added = 99;", "int32 added = 99;")
    assert make(copy, "breaking").returncode != 0
    assert [make(copy, target).returncode for target in ("baseline", "breaking")] == [0, 0]

    edit(copy, "string reply = 2;", "int32 reply = 2;")
    assert make(copy, "baseline").returncode == 0
    refused = make(copy, "breaking")
    assert refused.returncode != 0
    assert '"reply" on message "AnswerResponse" changed type' in refused.stdout
    assert "buf breaking" in run(copy, "make", "--assume-old=setup", "--dry-run", "check").stdout


def test_a_changed_comment_makes_the_reference_stale_and_stays_text_in_it(copy):
    script = (sys.executable, "scripts/generate_api_reference.py")
    edit(copy, "// The wording.", "// Is a | b, <i> or\n  // `x_*`.")

    stale = run(copy, *script, "--check")
    assert (stale.returncode, stale.stdout) == (1, "Run `make protos`. Out of date: docs/api.md\n")

    assert run(copy, *script).returncode == 0
    assert "| `question` | 4 | string | Is a \\| b, \\<i> or `x_*`. " in (copy / "docs/api.md").read_text()


def test_the_reference_has_every_rpc_and_each_link_has_one_heading():
    page = (ROOT / "docs/api.md").read_text()
    headings = [name.lower().replace(".", "") for name in re.findall(r"^### (.+)", page, re.MULTILINE)]

    assert len(set(headings)) == len(headings)
    assert set(re.findall(r"\]\(#(.+?)\)", page)) <= set(headings)
    for rpc, role in LEAST_ROLES.items():
        assert re.search(rf"^\| `{rpc.partition('/')[2]}` \|.*\| {role} \| \w", page, re.MULTILINE), rpc
