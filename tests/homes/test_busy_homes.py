"""Every kind of work that a released version left unfinished goes on, in its home or from its backup."""

import json
import re
import shutil
import tarfile
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from hardbank.clients.sdk import Client
from hardbank.v1 import analysis_pb2, campaign_pb2, ops_pb2, verdict_pb2
from tests.homes.write_busy_home import holdout_rates, surroundings, until, verdicts
from tests.homes.write_home import HERE
from tests.released.identities import body_hash


@pytest.fixture(scope="module", params=["0.1.0 home", pytest.param("0.1.0 backup", marks=pytest.mark.slow)])
def home(request, tmp_path_factory):
    (version, source), folder = request.param.split(), tmp_path_factory.mktemp("busy")
    with tarfile.open(HERE / f"{version}-busy.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with surroundings(folder) as near:
        if source == "backup":
            shutil.rmtree(folder / ".hardbank")
            assert near.shell("ops", "restore", "backup", "--yes", "--json").json["state"] == "succeeded"
        with Client(server=near.shell.serve().address, on_warning=print) as client:
            held = json.loads((folder / "contents.json").read_text())
            yield SimpleNamespace(**vars(near), client=client, held=held, source=source)


def asked_of(home, models):
    return [(request.model, body_hash(request)) for request in home.model.requests if request.model in models]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paused", "cut"])
def test_a_paused_campaign_ends_as_an_unbroken_one_and_asks_only_the_rest(home, name):
    held, start = home.held[name], len(home.model.requests)
    unbroken, answered = held["unbroken"], {tuple(each) for each in held["answered"]}
    assert home.client.report(held["id"]).campaign.state == campaign_pb2.CAMPAIGN_STATE_PAUSED

    command = home.held["commands"][name] if name == "paused" else ["campaign", "resume", held["id"], "--json"]
    ended = home.shell(*command).json

    asked = [(each.model, body_hash(each)) for each in home.model.requests[start:] if "analyst" not in each.model]
    assert (ended["campaign_id"], ended["state"]) == (held["id"], "completed")
    assert asked and answered and not answered.intersection(asked)
    upgraded = set(re.findall(r"An upgrade of hardbank changed .*? openai:([\w-]+)", " ".join(ended["warnings"])))
    assert name == "paused" or "cut-solver" in upgraded  # Search may have chosen the lines of a single call.
    upgraded -= {"paused-holdout", "cut-solver", "cut-holdout"}  # Here it chose none, so all their calls still count.
    in_all = Counter(model for model, _ in [*held["answered"], *asked] if model not in upgraded)
    assert in_all == Counter(
        {model: calls for model, calls in Counter(unbroken["calls"]).items() if model not in upgraded}
    )
    assert all(sum(model == each for each, _ in asked) <= Counter(unbroken["calls"])[model] for model in upgraded)
    assert bool(upgraded - {"writer"}) == (name == "paused")
    assert verdicts(home.client, held["id"]) == unbroken["verdicts"]
    report = home.client.report(held["id"])
    assert [[rate.value, rate.count] for rate in holdout_rates(report)] == unbroken["holdout"]
    assert report.audit.asked == (2 if name == "paused" else 0)


@pytest.mark.slow
def test_a_campaign_that_waits_for_review_ends_and_its_audit_sample_is_still_one(home):
    client, held = home.client, home.held["waiting"]
    before, kinds = client.report(held["id"]), verdicts(client, held["id"])
    assert before.campaign.state == campaign_pb2.CAMPAIGN_STATE_WAITING_FOR_REVIEW
    assert (before.audit.asked, before.audit.error_rate.count) == (2, 1)
    [doubt] = [each for each in client.reviews.list(campaign_id=held["id"]) if each.review_id not in held["audits"]]

    client.reviews.complete(held["audits"][1], "reject", notes="Too vague.")
    client.reviews.complete(doubt.review_id, "approve")
    decided = client.reviews.list(campaign_id=held["id"], state="decided", by_decision=True)
    assert [each.review_id for each in decided] == [doubt.review_id, *reversed(held["audits"])]
    until(lambda: client.report(held["id"]).campaign.state == campaign_pb2.CAMPAIGN_STATE_COMPLETED)

    audit = client.report(held["id"]).audit
    assert (audit.asked, audit.error_rate.count, audit.error_rate.value) == (2, 2, 0.5)
    assert verdicts(client, held["id"]) == kinds | {doubt.entry.question.question_id: verdict_pb2.VERDICT_KIND_PASSED}
    assert not list(client.reviews.list(campaign_id=held["id"]))
    assert not asked_of(home, {model for model, _ in held["answered"]})
    result = client.report(held["id"]).campaign.holdout_result
    assert (result.before.value, result.before.count) == (0.25, 4)


def test_an_analysis_and_a_comparison_that_were_cut_off_are_written_with_one_call_each(home):
    if home.source == "backup":  # A restore pauses what was at work.
        home.client.resume(home.held["chain"]["id"])

    chain = home.client.follow(home.held["chain"]["id"])
    analysis = home.client.comparisons.analysis(home.held["analysed"], wait=True)

    assert chain.campaign.state == campaign_pb2.CAMPAIGN_STATE_COMPLETED
    statuses = {each.generation.status for each in (chain.analysis, chain.comparison, analysis)}
    assert statuses == {analysis_pb2.GENERATION_STATUS_COMPLETED}
    assert chain.comparison.baseline_campaign_id == home.held["chain"]["baseline"]
    assert analysis.conclusion == chain.analysis.conclusion == "It is weak."
    assert [len(asked_of(home, {name})) for name in ("chain-analyst", "asked-analyst")] == [1, 1]


def test_a_schedule_starts_one_campaign_for_the_ticks_that_it_missed(home):
    until(lambda: next(home.client.evaluations.schedules()).last_campaign_id)

    [schedule] = home.client.evaluations.schedules()
    assert (schedule.schedule_id, schedule.cron) == (home.held["schedule"], "0 0 1 1 *")
    assert schedule.due_time.ToDatetime(UTC) > datetime.now(UTC)
    assert home.client.follow(schedule.last_campaign_id).campaign.state == campaign_pb2.CAMPAIGN_STATE_COMPLETED
    started = [each.campaign_id for each in home.client.campaigns() if each.evaluate.target == "yearly"]
    assert started == [schedule.last_campaign_id]
    assert len(home.agent.requests) == 4  # Its four questions, and none of the chain's again.


def test_a_queued_delivery_is_sent_once_with_its_id_and_its_secret(home):
    def posts(name):
        return [post for post in home.receiver.posts("/hook") if post.headers["webhook-id"] == webhook[name]]

    webhook = home.held["webhook"]
    until(lambda: webhook["queued"] in {each.message_id for each in home.client.webhooks.deliveries(state="delivered")})

    [post] = posts("queued")
    assert Webhook(webhook["secret"]).verify(post.body, post.headers)["type"] == "campaign.completed"
    assert not posts("delivered")


def test_an_operation_that_was_cut_off_is_on_record_and_blocks_nothing(home):
    assert home.client.ops.run("check-materials", read_videos=True).state == ops_pb2.OPERATION_STATE_SUCCEEDED
    if home.source == "home":  # A backup holds no operations.
        assert home.client.ops.get(home.held["operation"]).state == ops_pb2.OPERATION_STATE_INTERRUPTED


def test_the_latest_version_is_never_the_bank_of_a_campaign_that_it_left_unfinished(tmp_path):
    with tarfile.open(HERE / "0.1.0-busy.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with Client(home=tmp_path / ".hardbank", on_warning=print) as client:
        unfinished = [each for each in client.campaigns() if each.state != campaign_pb2.CAMPAIGN_STATE_COMPLETED]
        partial = [each.output_bank for each in unfinished if each.output_bank.campaign_id == each.campaign_id]

        assert partial
        for bank in partial:
            assert client.bank(f"{bank.name}@{bank.version}").bank_id == bank.bank_id
            assert client.bank(f"{bank.name}@latest").bank_id != bank.bank_id
