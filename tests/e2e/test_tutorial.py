"""docs/tutorial.md, run as it is written."""

import re
import shlex
import shutil

import pytest

from tests.support.data import public
from tests.support.processes import ROOT

FIGURE = re.compile(r"\d+(?:[.,]\d+)+|\d{3,}")
NOT_FROM_A_COMMAND = {"3.11", "2021"}  # Python's version, and the year of NExT-QA's paper.


def lines(text):
    """Without blank lines, the mark for lines left out, and campaign ids, which are random."""
    masked = re.sub(r"c-[0-9a-f]{12}", "CAMPAIGN", text)
    return [line.rstrip() for line in masked.splitlines() if line.strip() not in ("", "…")]


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows(hardbank):
    page = (ROOT / "docs/tutorial.md").read_text()
    for name in re.findall(r"^curl -fLo (\S+)", page, re.MULTILINE):
        shutil.copy(public(f"nextqa/{name}"), hardbank.folder)
    transcript = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = re.findall(r"^\$ hardbank (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+))?", transcript, re.MULTILINE)
    assert len(steps) == transcript.count("$ hardbank") > 0

    for arguments, shown, code in steps:
        result = hardbank(*shlex.split(arguments), expect=int(code or 0))
        printed = lines(result.stderr + result.stdout)
        assert lines(shown)
        assert [line for line in lines(shown) if line not in printed] == [], "\n".join(printed)

    prose = re.sub(r"```.*?```", "", page, flags=re.DOTALL)
    assert set(FIGURE.findall(prose)) - set(FIGURE.findall(transcript)) == NOT_FROM_A_COMMAND
