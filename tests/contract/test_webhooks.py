"""Webhooks, from one server to one receiver."""

import json
import time
import uuid
from dataclasses import dataclass

import grpc
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from hardbank.clients.sdk import Client, InvalidInputError, NotAllowedError, NotFoundError
from hardbank.clients.sdk._connection import Stubs
from hardbank.v1 import webhook_pb2 as pb
from hardbank.v1.event_pb2 import EVENT_TYPE_REMINDER, EVENT_TYPE_REVIEW_OVERDUE
from tests.support import banks
from tests.support.processes import Shell
from tests.support.receiver import HANG, Receiver


@dataclass
class Hooks:
    client: Client
    stubs: Stubs
    receiver: Receiver
    path: str

    def add(self, *answers, path="", **options):
        self.receiver.answers[self.path + path] = list(answers)
        return self.client.webhooks.add(f"{self.receiver.url}{self.path}{path}", **options)

    def publish(self, event_id="1", event_type=EVENT_TYPE_REMINDER, **data):
        request = pb.PublishEventRequest(event_type=event_type, event_id=event_id, data_json=json.dumps(data))
        self.stubs.webhooks.PublishEvent(request)

    def settled(self, made):
        """Its deliveries, oldest first, once none is pending."""
        deadline = time.monotonic() + 60
        while list(self.client.webhooks.deliveries(made.webhook.webhook_id, state="pending")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return list(self.client.webhooks.deliveries(made.webhook.webhook_id))[::-1]

    @property
    def posts(self):
        return self.receiver.posts(self.path)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    shell, receiver = Shell(tmp_path_factory.mktemp("webhooks")), Receiver()
    shell.env |= {"HARDBANK_WEBHOOK_ALLOW": f"{receiver.url}/hooks", "HARDBANK_WEBHOOK_RETRY_SECONDS": "0.002"}
    server = shell.serve()
    yield server.address, receiver
    receiver.close()
    shell.close()
    assert "ERROR" not in server.finish(expect=0).stderr


@pytest.fixture
def hooks(served):
    address, receiver = served
    with Client(server=address, on_warning=lambda _: None) as client, grpc.insecure_channel(address) as channel:
        yield Hooks(client, Stubs(channel), receiver, f"/hooks/{uuid.uuid4().hex}")
        for webhook in list(client.webhooks.list()):
            client.webhooks.remove(webhook.webhook_id)


def test_a_receiver_that_fails_three_times_gets_one_id_throughout_and_a_signature_that_verifies(hooks):
    made = hooks.add(500, 503, 404)

    hooks.publish(summary="三 days", waiting=3)

    [delivery] = hooks.settled(made)
    assert [attempt.status_code for attempt in delivery.attempts] == [500, 503, 404, 204]
    assert delivery.state == pb.DELIVERY_STATE_DELIVERED
    assert [post.headers["webhook-id"] for post in hooks.posts] == [delivery.message_id] * 4
    for post in hooks.posts:
        event = Webhook(made.secret).verify(post.body, post.headers)
        assert (event["type"], event["data"]) == ("reminder", {"summary": "三 days", "waiting": 3})
    with pytest.raises(WebhookVerificationError):
        Webhook(hooks.add(path="/other").secret).verify(post.body, post.headers)


def test_five_retries_are_the_most_and_redirects_are_not_followed(hooks):
    redirecting, gone = hooks.add(301, 302, 303, 307, 308, 307, 307), hooks.add(410, path="/gone")

    hooks.publish()

    [spent], [refused] = hooks.settled(redirecting), hooks.settled(gone)
    assert (spent.state, len(spent.attempts), len(hooks.posts)) == (pb.DELIVERY_STATE_FAILED, 6, 6)
    assert "not followed" in spent.attempts[0].error
    assert not hooks.receiver.posts("/hooks/redirected")
    assert (refused.state, len(refused.attempts)) == (pb.DELIVERY_STATE_FAILED, 1)


def test_a_repeat_is_delivered_once_and_only_to_those_who_asked_for_its_type(hooks):
    hooks.publish("before")
    made = hooks.add(events=["reminder"])

    for event_id in ("a", "a", "b", "a"):
        hooks.publish(event_id, name=event_id)
    hooks.publish("c", EVENT_TYPE_REVIEW_OVERDUE)

    assert len(hooks.settled(made)) == 2
    assert [post.json["data"]["name"] for post in hooks.posts] == ["a", "b"]


def test_a_silent_receiver_holds_up_no_other_and_removing_it_cancels_its_deliveries(hooks):
    silent, sound = hooks.add(HANG, path="/silent"), hooks.add()
    hooks.publish("a"), hooks.publish("b")
    hooks.receiver.wait_for(f"{hooks.path}/silent", 1)

    assert [each.state for each in hooks.settled(sound)] == [pb.DELIVERY_STATE_DELIVERED] * 2
    hooks.client.webhooks.remove(silent.webhook.webhook_id)
    hooks.publish("c")

    assert [each.state for each in hooks.settled(silent)] == [pb.DELIVERY_STATE_CANCELLED] * 2
    assert list(hooks.client.webhooks.list()) == [sound.webhook]


def test_a_slack_body_is_signed_text_that_cannot_mention_anyone(hooks):
    made = hooks.add(format="slack")

    hooks.publish(summary='Bank "<!channel> & co" waits.')

    [post] = hooks.receiver.wait_for(hooks.path, 1)
    body = Webhook(made.secret).verify(post.body, post.headers)
    assert body["text"] == 'hardbank: Bank "&lt;!channel&gt; &amp; co" waits.'


def test_a_campaign_tells_its_story_once_and_without_its_questions(hooks, agent, tmp_path):
    made = hooks.add()
    records = banks.plain(8)
    bank = banks.write(tmp_path / "bank.json", records)
    config = banks.write(tmp_path / "config.yaml", {"adversarial_filter": {"difficulty_warn_threshold": 0.2}})

    with Client(server=hooks.client._config.hardbank.server, config=config, on_warning=lambda _: None) as client:
        client.harden(bank, solver=agent.url, max_calls=2, concurrency=1)
        campaign = client.harden(bank, solver=agent.url).campaign

    events = [json.loads(delivery.body) for delivery in hooks.settled(made)]
    assert [event["type"] for event in events] == [
        *("campaign.started", "campaign.paused", "campaign.resumed"),
        *("round.completed", "difficulty.warning", "campaign.completed"),
    ]
    assert sorted(post.body for post in hooks.posts) == sorted(json.dumps(event).encode() for event in events)
    assert {event["data"]["campaign_id"] for event in events} == {campaign.campaign_id}
    facts = [event["data"] for event in events]
    assert (facts[1]["pause_cause"], facts[4]["accuracy"], facts[5]["kept"]) == ("budget", 0.25, 6)
    assert not any(text in json.dumps(events) for text in (agent.url, records[0]["question"], made.secret))


@pytest.mark.slow
def test_a_regression_is_told_once_however_often_its_comparison_is_written(hooks, tmp_path):
    made = hooks.add(events=["comparison.completed", "regression.found"])
    records = banks.plain(12)
    bank = banks.write(tmp_path / "bank.json", records)
    periods = []
    for name, picks in (("right", "ABCD"), ("wrong", "BCDA")):
        answers = banks.write(tmp_path / f"{name}.json", {f"q{at}": picks[at % 4] for at in range(12)})
        periods.append(hooks.client.evaluations.start(bank, target="bot", solver=f"recorded:{answers}").campaign_id)
        hooks.client.follow(periods[-1])

    hooks.client.comparisons.compare(periods[1], regenerate=True)

    events = [json.loads(delivery.body) for delivery in hooks.settled(made)]
    assert [event["type"] for event in events] == ["regression.found", "comparison.completed", "comparison.completed"]
    found = events[0]["data"]
    assert (found["baseline_campaign_id"], found["campaign_id"], found["lost"], found["delta"]) == (*periods, 12, -1)


def test_the_verdict_on_each_period_is_told_with_no_analyst(hooks, tmp_path):
    made = hooks.add(events=["period.passed", "period.failed"])
    bank = banks.write(tmp_path / "bank.json", banks.plain(12))
    for answered in (12, 6):
        answers = banks.write(tmp_path / "answers.json", {f"q{at}": "A" for at in range(answered)})
        hooks.client.evaluate(bank, target="judged", solver=f"recorded:{answers}", analyst="none")

    events = {event["type"]: event["data"] for event in (json.loads(each.body) for each in hooks.settled(made))}

    passed, failed = events["period.passed"], events["period.failed"]
    assert (failed["causes"], failed["baseline_campaign_id"]) == (["low_availability"], passed["campaign_id"])
    assert "It answered 6 of 12 attempts" in failed["summary"]


def test_bad_subscriptions_are_refused_and_an_address_is_never_shown_again(hooks):
    with pytest.raises(NotAllowedError, match="webhook_allow"):
        hooks.client.webhooks.add(f"{hooks.receiver.url}/elsewhere")
    with pytest.raises(InvalidInputError, match=r"campaign\.completed"):
        hooks.add(events=["campaign.complete"])
    with pytest.raises(grpc.RpcError, match="event_types must be among"):
        hooks.stubs.webhooks.CreateWebhook(pb.CreateWebhookRequest(url=hooks.receiver.url, event_types=[99]))
    with pytest.raises(NotFoundError):
        hooks.client.webhooks.remove("w-none")
    request = pb.CreateWebhookRequest(url=hooks.receiver.url + hooks.path, request_id=hooks.path)

    first, second = (hooks.stubs.webhooks.CreateWebhook(request) for _ in range(2))

    assert first == second
    [listed] = hooks.client.webhooks.list()
    assert listed.origin == hooks.receiver.url
    assert hooks.path not in str(listed)
