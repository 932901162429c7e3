"""The steps of docs/extending.md, on a copy of the source."""

import os
import re
import shutil
from importlib.resources import files
from pathlib import Path
from textwrap import dedent

import pytest
from grpc_tools import protoc

from tests.support import banks

ROOT = Path(__file__).parents[2]


def _insert(path, after, text):
    source = path.read_text()
    assert source.count(after) == 1
    path.write_text(source.replace(after, after + text))


def _source_with_the_gate(folder):
    section = (ROOT / "docs/extending.md").read_text().partition("## Add a gate")[2]
    value, module = (dedent(re.search(f"```{kind}\n(.*?) *```", section, re.S)[1]) for kind in ("proto", "python"))
    protos, shared = (shutil.copytree(ROOT / name, folder / name) for name in ("protos", "shared"))
    _insert(proto := protos / "hardbank/v1/verdict.proto", "VERDICT_KIND_UNSPECIFIED = 0;\n", value)
    includes = [f"-I{protos}", f"-I{files('grpc_tools') / '_proto'}"]
    assert protoc.main(["protoc", *includes, f"--python_out={protos}", str(proto)]) == 0
    (shared / "hardbank/shared/gates/long_key.py").write_text(module)
    _insert(shared / "hardbank/shared/gates/registry.py", "_MODULES = (", '"long_key", ')
    return [protos, shared]


@pytest.mark.slow
def test_a_gate_is_one_module_its_proto_value_and_one_line(hardbank, agent, tmp_path):
    hardbank.env["PYTHONPATH"] = os.pathsep.join(map(str, _source_with_the_gate(tmp_path / "source")))
    easy, hard, long = banks.plain(3)
    long["options"] = ["red", "green", "a deep and even blue", "yellow"]
    bank = banks.write(tmp_path / "bank.json", [easy, hard, long])

    run = hardbank("run", bank, "--solver", agent.url, "--out", "out")

    verdicts = {name: line["verdict"] for name, line in hardbank.verdicts().items()}
    assert verdicts == {"q0": "filtered_too_easy", "q1": "passed", "q2": "filtered_long_key"}
    assert sorted(agent.asked) == ["q0", "q1"]
    assert "its key stands out by its length" in run.stdout
    page = (tmp_path / "out/report.html").read_text()
    assert "over twice as long as every other option" in page and "being short were not looked for" in page
    assert "Its key does not stand out by its length." in hardbank("explain", "latest", "q1").stdout
