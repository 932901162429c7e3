"""A program written for 0.1.0, which uses what its docs name. It runs in a folder whose home that version wrote."""

import json
import os
from datetime import timedelta
from pathlib import Path

from hardbank.clients.sdk import (
    BankMapping,
    Client,
    EvaluateOptions,
    Explanation,
    HardbankError,
    HardenOptions,
    InvalidInputError,
    NotFoundError,
    PreconditionError,
    StaleError,
    running_solver,
)
from hardbank.services.materials.encoder import Encoder
from hardbank.services.mirror_gen.local import Reason, find_key
from hardbank.shared.replies import read_answer, read_choice
from hardbank.v1 import analysis_pb2, campaign_pb2, ops_pb2, review_pb2, verdict_pb2
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, Node
from hardbank.v1.question_pb2 import Question

FRUITS = ["pear", "plum", "fig", "lime"]
HOOK = "http://agent.invalid/hook"


def refusal(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        assert isinstance(error, HardbankError)
        return error.reason
    raise AssertionError(f"{function} raised no {kind}")


def first(request):
    assert request.view == "full" and request.attempt_id and request.question_id and "crate" in request.question
    return request.options[0]


async def second(request):
    return "B"


def harden(client, solver):
    mapping = BankMapping(fields={"question": "prompt", "answer": "gold"}, key_format="index0")
    options = HardenOptions(solver=solver, bank_format=mapping, rounds=1)
    assert client.estimate("bank.json", **options).ByteSize()

    paused = client.harden("bank.json", max_calls=2, concurrency=1, **options).campaign
    assert (paused.state, paused.pause_cause) == (campaign_pb2.CAMPAIGN_STATE_PAUSED, campaign_pb2.PAUSE_CAUSE_BUDGET)
    name = client.resume(paused.campaign_id, max_calls=100).campaign_id
    assert [*client.watch(name)][-1].state == campaign_pb2.CAMPAIGN_STATE_COMPLETED
    assert client.start("bank.json", **options).campaign_id == name
    seen = []
    report = client.follow(name, out="out", on_progress=seen.append)
    client.acknowledge(name)

    assert seen and (report.overall.kept, report.overall.verdicts["filtered_too_easy"], report.spend.calls) == (6, 2, 8)
    assert sum(entry.verdict.kept for entry in client.entries(name) if entry.verdict.reason) == 6
    kept = [question.question_id for question in client.questions(report.campaign.output_bank.bank_id)]
    assert kept == [each["question_id"] for each in json.loads(Path("out/accepted_questions_final.json").read_text())]
    assert report.campaign.output_bank.bank_id in [bank.bank_id for bank in client.banks()]
    told = client.explain(name, "f0")
    assert isinstance(told, Explanation) and told.entry.verdict.kind == verdict_pb2.VERDICT_KIND_FILTERED_TOO_EASY
    assert told.decisions and told.trace_id == report.campaign.trace_id and not (told.earlier or told.evaluated)

    other = client.harden("bank.json", max_calls=0, fresh=True, **options).campaign.campaign_id
    assert client.pause(other).state == campaign_pb2.CAMPAIGN_STATE_PAUSED
    assert client.cancel(other).state == campaign_pb2.CAMPAIGN_STATE_CANCELLED
    client.delete(other)
    assert next(client.campaigns()).campaign_id == name
    assert refusal(NotFoundError, client.report, other) == "NO_SUCH_CAMPAIGN"
    assert refusal(PreconditionError, client.resume, name) == "WRONG_STATE"
    assert refusal(InvalidInputError, client.harden, "bank.json", **options | {"solver": "nobody"}) == "UNKNOWN_MODEL"
    return name


def review(client, campaign_id):
    reviews = client.reviews
    asked = reviews.request("f1", "Two options look right.", campaign_id=campaign_id, urgency="critical")
    assert [each.review_id for each in reviews.list(campaign_id=campaign_id, urgency="critical")] == [asked.review_id]
    assert reviews.claim(asked.review_id, reviewer="ann", duration=timedelta(minutes=5)).claimed_by == "ann"
    assert not reviews.release(asked.review_id, reviewer="ann").claimed_by
    assert refusal(StaleError, reviews.complete, asked.review_id, "approve", etag="old") == "STALE_ETAG"
    reviews.complete(asked.review_id, "reject", notes="Unsafe.", reviewer="ann")
    assert reviews.get(asked.review_id).state == review_pb2.REVIEW_STATE_DECIDED
    assert sum(reviews.counts(campaign_id)["flag"].values()) == 1


def evaluate(client, solver, other_solver):
    mapping = BankMapping(fields={"question": "prompt", "answer": "gold"}, key_format="index0")
    options = EvaluateOptions(bank_format=mapping, plan={"entries": [{"scenario": "all", "count": 2}]})
    before = client.evaluate("bank.json", target="bot", solver=solver, **options).campaign.campaign_id
    report = client.follow(
        client.evaluations.start("bank.json", target="bot", solver=other_solver, **options).campaign_id
    )
    after, comparisons = report.campaign.campaign_id, client.comparisons

    assert report.metrics.overall.pass_rate == comparisons.metrics(after).overall.pass_rate == 0.25
    assert (report.comparison.paired.overall.n, report.comparison.paired.regression) == (8, False)
    assert comparisons.get(after, wait=True).baseline_campaign_id == before
    assert comparisons.compare(before, baseline=after).baseline_campaign_id == after
    comparisons.reset_analysis(after)
    comparisons.analyse(after, analyst="local")
    assert comparisons.analysis(after, wait=True).generation.status == analysis_pb2.GENERATION_STATUS_COMPLETED
    comparisons.pin(before)
    assert len(list(comparisons.history("bot"))) == 2 == len(list(comparisons.history("agent")))
    comparisons.unpin("bot")

    schedule = client.evaluations.schedule(
        "bank.json", target="bot", cron="0 0 29 2 *", time_zone="Europe/Paris", solver=solver, **options
    )
    assert [each.schedule_id for each in client.evaluations.schedules()] == [schedule.schedule_id]
    client.evaluations.unschedule(schedule.schedule_id)
    assert not list(client.evaluations.schedules())


def administer(client):
    added = client.webhooks.add(HOOK, events=["campaign.failed"], format="slack", description="team")
    assert added.secret and [each.webhook_id for each in client.webhooks.list()] == [added.webhook.webhook_id]
    assert not list(client.webhooks.deliveries(added.webhook.webhook_id, state="pending"))
    client.webhooks.remove(added.webhook.webhook_id)

    assert client.tokens.create("editor", role="reviewer").secret
    assert client.tokens.revoke("editor").HasField("revoke_time")
    assert {"reader", "editor"} == {token.name for token in client.tokens.list()}

    ops = client.ops
    done = [ops.back_up("backup"), ops.run("prune-frames", dry_run=True), ops.restore("backup", confirm=True)]
    assert {ops.get(each.operation_id).state for each in done} == {ops_pb2.OPERATION_STATE_SUCCEEDED}
    assert [each.operation_id for each in ops.history()] == [each.operation_id for each in reversed(done)]
    assert ops.actions() and ops.verify("backup").members


def reason():
    options = ["opens the fridge", "washes a cup", "feeds the cat"]
    assert read_choice("Not A. The answer is (B).", options) == read_answer("b", options) == 1
    assert read_choice("I cannot tell.", options) is None

    encoder = Encoder.load()
    nodes = [
        Node(node_id=f"n{at}", kind=NODE_KIND_CLIP, start=2 * at, end=2 * at + 2, text=f"She {text}.")
        for at, text in enumerate(options)
    ]
    question = Question(question="What does she do right after she washes a cup?", options=[options[0], options[2]])
    found = find_key(question, nodes, encoder.encode)
    assert (found.index, found.reason) == (1, None) and found.evidence
    assert find_key(question, [], encoder.encode).reason is Reason.NO_TIMELINE


def main():
    os.environ["HARDBANK_WEBHOOK_ALLOW"] = HOOK
    rows = [{"id": f"f{n}", "prompt": f"What is in crate {n}?", "choices": FRUITS, "gold": n % 4} for n in range(8)]
    Path("bank.json").write_text(json.dumps(rows))
    with (
        running_solver(first) as over_http,
        running_solver(second, protocol="grpc") as over_grpc,
        Client(on_warning=lambda _: None) as client,
    ):
        assert len(list(client.campaigns())) == 4
        review(client, harden(client, over_http))
        evaluate(client, over_http, over_grpc)
        administer(client)
    reason()
    print("All is as it was.")


if __name__ == "__main__":
    main()
