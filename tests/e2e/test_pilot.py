"""A pilot as a user sees it, at the terminal and in the console."""

import json
import re
import uuid

import pytest

from tests.support import banks
from tests.support.console import Visitor
from tests.support.model_server import ModelServer, Reply

pytestmark = pytest.mark.slow


def script(request):
    return Reply("A", usage={"prompt_tokens": 100, "completion_tokens": 900})


def test_the_command_prints_the_projection_writes_no_bank_and_leaves_the_result_as_without_it(hardbank):
    with ModelServer() as model:
        model.script = script
        profile = {"spec": "openai:m", "base_url": model.url, "input_price": 1000, "output_price": 2000}
        banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"it": profile}}})
        command = ["run", banks.write(hardbank.folder / "bank.json", banks.plain(20)), "--solver", "it"]

        piloted = hardbank(*command, "--pilot", 4, "--out", "out")

        assert "A pilot asked 4 of 20 questions" in piloted.stdout and "without --pilot" in piloted.stderr
        assert re.search(r"Calls +20\b.*Tokens out +18,000\b.*Cost +38.00\b", piloted.stdout, re.DOTALL)
        assert not (hardbank.folder / "out").exists()
        assert hardbank(*command, "--pilot", 4, "--json").json["pilot"]["total"]["likely"]["calls"] == 20
        assert len(model.requests) == 4

        hardbank(*command, "--out", "out")
        hardbank(*command, "--out", "unbroken", "--home", "other")

    assert hardbank.final_bank() == hardbank.final_bank("unbroken") != []
    assert hardbank.verdicts() == hardbank.verdicts("unbroken")


def test_the_console_starts_one_shows_its_projection_and_goes_on(console, modelled):
    modelled.model.script, visitor = script, Visitor(console)
    records = banks.plain(20, options=["red", "green", "blue", uuid.uuid4().hex])  # So that no answer is reused.
    files = [("bank", "bank.json", json.dumps(records).encode())]

    path = visitor.upload("/campaigns/harden", files, solver="priced", writer="local", preset="basic", pilot=4).path
    modelled.client.follow(campaign_id := path.rpartition("/")[2])

    page = visitor.get(path).text
    assert "A pilot asked 4 of 20 questions" in page and "Tokens out 18,000 Cost 38.00" in page
    visitor.post(f"{path}/resume")
    assert modelled.client.follow(campaign_id).spend_by_role["solver"].calls == 20
    assert "A pilot asked" not in visitor.get(path).text
