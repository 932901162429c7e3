"""The homes that released versions wrote."""

import json
import tarfile
from contextlib import closing

import pytest

from hardbank.clients.sdk import Client
from hardbank.shared import names
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED
from tests.homes.write_home import HERE, shell_in
from tests.support.periods import status


@pytest.mark.parametrize("version", ["0.1.0"])
def test_it_opens_whole_and_its_campaigns_finish_without_asking_again(tmp_path, agent, version):
    with tarfile.open(HERE / f"{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    held = json.loads((tmp_path / "contents.json").read_text())
    decided = {name: kind for name, kind in held["verdicts"].items() if kind != VERDICT_KIND_UNDECIDED}

    with (
        closing(shell_in(tmp_path, agent)) as shell,
        Client(server=shell.serve().address, token=held["token"]) as client,
    ):
        assert names.STATES[client.report(held["paused"]).campaign.state] == "paused"
        assert shell("campaign", "resume", held["paused"], "--max-calls", 1000, "--json").json["state"] == "completed"
        assert names.STATES[client.follow(held["killed"]).campaign.state] == "completed"

        now = {entry.question.question_id: entry.verdict.kind for entry in client.entries(held["paused"])}
        comparison = client.comparisons.get(held["evaluations"][1])
        assert decided and decided.items() < now.items() and len(now) > len(held["verdicts"])
        assert (status(comparison), comparison.baseline_campaign_id) == ("completed", held["evaluations"][0])
        assert [review.review_id for review in client.reviews.list()] == [held["review"]]
    assert agent.requests and not {request["attempt_id"] for request in agent.requests} & set(held["answered"])
