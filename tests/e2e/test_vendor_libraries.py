"""The vendors' libraries take seconds to import, so only a call to one of their APIs may import them."""

import re

import pytest

from tests.support import banks
from tests.support.model_server import ModelServer
from tests.support.vendors import open_server

LIBRARIES = {"pydantic_ai", "pydantic_graph", "anthropic", "openai", "google.genai", "google.auth", "tiktoken"}
LIBRARIES |= {"genai_prices"}


def imported(hardbank, *arguments):
    hardbank.env["PYTHONPROFILEIMPORTTIME"] = "1"
    modules = set(re.findall(r"^import time:.*\| +(\S+)$", hardbank(*arguments).stderr, re.MULTILINE))
    assert "hardbank.clients.cli.main" in modules
    return {library for library in LIBRARIES for module in modules if f"{module}.".startswith(f"{library}.")}


def run(hardbank, spec):
    return "run", banks.write(hardbank.folder / "bank.json", banks.plain(2)), "--solver", spec, "--rounds", 1


def test_help_imports_none(hardbank):
    assert not imported(hardbank, "--help") | imported(hardbank, "run", "--help")


@pytest.mark.slow
def test_a_run_on_a_compatible_server_imports_none(hardbank):
    with ModelServer() as server:
        hardbank.env["OPENAI_BASE_URL"] = server.url
        assert not imported(hardbank, *run(hardbank, "openai:scripted"))
        assert len(server.requests) == 2

        hardbank.env["OPENAI_BASE_URL"] = server.url.replace("http:", "https:")
        assert not imported(hardbank, *run(hardbank, "openai:scripted"), "--dry-run")


@pytest.mark.slow
def test_doctor_imports_none_and_a_run_only_its_own_vendors(hardbank):
    with open_server("gemini") as server:
        hardbank.env |= {"GEMINI_BASE_URL": server.url, "GEMINI_API_KEY": "key", "HARDBANK_SOLVER": server.spec}
        server.models = [server.model_name]
        assert f"lists {server.model_name}" in " ".join(hardbank("doctor").stdout.split())
        assert not imported(hardbank, "doctor")
        assert imported(hardbank, *run(hardbank, server.spec)) & {"anthropic", "openai", "google.genai"} == {
            "google.genai"
        }
