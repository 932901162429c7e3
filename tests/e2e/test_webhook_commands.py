"""Webhooks through the command, and across the ends of processes."""

import pytest
from standardwebhooks import Webhook

from tests.support import banks
from tests.support.receiver import HANG, Receiver


@pytest.fixture
def receiver(hardbank):
    listening = Receiver()
    hardbank.env |= {"HARDBANK_WEBHOOK_ALLOW": listening.url, "HARDBANK_WEBHOOK_RETRY_SECONDS": "0.05"}
    yield listening
    listening.close()


@pytest.mark.slow
def test_a_command_leaves_a_silent_receiver_to_the_next_server_and_a_kill_loses_nothing(hardbank, agent, receiver):
    receiver.answers["/silent"] = [HANG, 500, HANG]
    secret = hardbank("webhook", "add", f"{receiver.url}/silent", "--event", "campaign.completed").stdout.strip()
    bank = banks.write(hardbank.folder / "bank.json", banks.plain(4))

    assert "ERROR" not in hardbank("run", bank, "--solver", agent.url).stderr

    assert len(receiver.posts("/silent")) == 1
    first = hardbank.serve()
    receiver.wait_for("/silent", 3)
    first.kill()
    hardbank.serve()
    posts = receiver.wait_for("/silent", 4)
    assert {Webhook(secret).verify(post.body, post.headers)["type"] for post in posts} == {"campaign.completed"}
    [delivery] = hardbank("webhook", "deliveries", "--json").json
    assert {post.headers["webhook-id"] for post in posts} == {delivery["message_id"]}
    assert (delivery["state"], [each["status"] for each in delivery["attempts"]]) == ("delivered", [500, 204])
    assert receiver.url in hardbank("webhook", "list").stdout
    assert "Removed" in hardbank("webhook", "remove", delivery["webhook_id"]).stdout
