"""Reviews across the ends of processes, and across days."""

import json
from collections import Counter

import pytest

from hardbank.clients.sdk import Client
from hardbank.shared.domain.reviews import URGENCIES
from tests.support import banks
from tests.support.model_server import ModelServer
from tests.support.processes import ROOT
from tests.support.receiver import Receiver
from tests.support.reviews import Drafting, easy

RUN = ("run", "bank.json", "--materials", "materials", "--solver", "once", "--writer", "writer", "--rounds", 2)
RUN += ("--out", "out", "--json")


@pytest.fixture
def model(hardbank):
    with ModelServer() as server:
        profile = {"spec": "openai:scripted", "base_url": server.url}
        profiles = {"writer": profile, "once": profile | {"mode": "one_call"}}
        banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
        hardbank.env["OPENAI_API_KEY"] = "sk-scripted"
        yield server


@pytest.fixture
def receiver(hardbank):
    listening = Receiver()
    hardbank.env["HARDBANK_WEBHOOK_ALLOW"] = listening.url
    yield listening
    listening.close()


def wait_on(hardbank, model, *flaws):
    drafting = Drafting(*flaws)
    model.script = drafting.script
    banks.write(hardbank.folder / "materials/v1.json", drafting.cues)
    banks.write(hardbank.folder / "bank.json", easy(len(flaws)))
    result = hardbank(*RUN, expect=3)
    assert (result.json["state"], hardbank.final_bank()) == ("waiting_for_review", [])
    assert "hardbank review step" in result.stderr
    return result.json["campaign_id"]


def distinct(receiver, count):
    """Waits for that many events. A kill can repeat a delivery, under the same id."""
    seen = []
    while len(events := {post.headers["webhook-id"]: post.json for post in seen}) < count:
        seen = receiver.wait_for("/hook", len(seen) + 1)
    return events


def set_clock(hardbank, hours):
    hardbank.env |= {"PYTHONPATH": str(ROOT / "tests/support/clock"), "HOURS_AHEAD": str(hours)}


@pytest.mark.slow
def test_a_campaign_waits_through_a_kill_and_three_days_and_ends_with_the_right_bank(hardbank, model, receiver):
    first = hardbank.serve()
    events = [f"--event={name}" for name in ("reminder", "review.overdue", "campaign.paused", "campaign.completed")]
    hardbank("webhook", "add", f"{receiver.url}/hook", *events)
    campaign_id = wait_on(hardbank, model, "doubt", "unsafe", "doubt")
    receiver.wait_for("/hook", 1)
    first.kill()
    calls = len(model.requests)

    set_clock(hardbank, 73)
    second = hardbank.serve()
    second.wait_for("has waited 3 days")
    distinct(receiver, 5)
    second.kill()
    with Client(server=hardbank.serve().address) as client:
        unsafe, sound, flawed = queue = list(client.reviews.list())
        assert [(URGENCIES[each.urgency], each.overdue) for each in queue] == [
            ("critical", True),
            *[("high", True)] * 2,
        ]
        assert len(model.requests) == calls
        client.reviews.complete(sound.review_id, "approve", reviewer="ada")
        client.reviews.complete(unsafe.review_id, "reject", reviewer="bo", notes="An insult.")
    edit = ("--action", "modify", "--question", "Which sign is clear?", "--reviewer", "cy")
    hardbank("review", "complete", flawed.review_id, *edit)

    posts = distinct(receiver, 6)
    (reminder,) = (post["data"] for post in posts.values() if post["type"] == "reminder")
    assert "has waited 3 days for 3 reviews (1 critical, 2 high)" in reminder["summary"]
    kinds = Counter(post["type"] for post in posts.values())
    assert kinds == {"campaign.paused": 1, "review.overdue": 3, "reminder": 1, "campaign.completed": 1}
    assert "idiot" not in json.dumps(posts)

    report = hardbank(*RUN).json
    ids = [each.entry.question.question_id for each in queue]
    final = {each["question_id"]: each["question"] for each in hardbank.final_bank()}
    (refill,) = (name for name, line in hardbank.verdicts().items() if line["round"] == 3)
    assert (report["campaign_id"], report["verdicts"]["rejected"]) == (campaign_id, 1)
    assert final == {ids[1]: sound.entry.question.question, ids[2]: "Which sign is clear?", refill: final[refill]}
    told = hardbank("explain", campaign_id, ids[0], "--json").json["decisions"]
    assert [step["summary"] for step in told if step["kind"] == "human_review"] == ['bo rejected it: "An insult."']
    story = hardbank("explain", campaign_id, ids[2]).stdout
    assert "cy modified it." in story
    assert f"Version 1, before a reviewer modified it: {flawed.entry.question.question}" in story


@pytest.mark.slow
def test_with_no_server_a_decision_calls_nothing_and_the_same_command_finishes(hardbank, model):
    campaign_id = wait_on(hardbank, model, "doubt")
    calls = len(model.requests)
    (review,) = hardbank("review", "list", "--json").json

    hardbank("review", "complete", review["review_id"], "--action", "approve")

    assert len(model.requests) == calls
    assert hardbank(*RUN).json["campaign_id"] == campaign_id
    assert [each["question_id"] for each in hardbank.final_bank()] == [review["question_id"]]


@pytest.mark.slow
def test_a_server_goes_on_after_a_last_decision_that_it_never_heard_of(hardbank, model):
    campaign_id = wait_on(hardbank, model, "doubt")
    (review,) = hardbank("review", "list", "--json").json
    hardbank("review", "complete", review["review_id"], "--action", "approve")
    calls = len(model.requests)

    with Client(server=hardbank.serve().address) as client:
        model.wait_for(calls + 1)
        assert client.follow(campaign_id).overall.kept == 1


@pytest.mark.slow
def test_a_checkpoint_expires_with_no_server_and_keeps_its_verdicts(hardbank, model):
    hardbank.env["HARDBANK_CHECKPOINT_DAYS"] = "0.000001"
    campaign_id = wait_on(hardbank, model, "doubt")
    del hardbank.env["HARDBANK_CHECKPOINT_DAYS"]

    report = hardbank("campaign", "show", campaign_id, "--json").json

    assert (report["state"], report["verdicts"]["pending_review"]) == ("expired", 1)
    assert report["reviews"]["hold"]["withdrawn"] == 1
    assert "is expired" in hardbank("campaign", "resume", campaign_id, expect=2).stderr
