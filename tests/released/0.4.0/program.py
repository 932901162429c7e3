"""A program written for 0.4.0, which uses what its docs add to those of 0.1.0. It runs on a home of that version."""

import base64
import io
import json
from datetime import timedelta
from pathlib import Path

import PIL.Image

from hardbank.clients.sdk import CalibrateOptions, Client, InvalidInputError, diagnose, pages, record, records
from hardbank.v1.verdict_store_pb2 import ListAttemptsRequest

FRUITS = ["pear", "plum", "fig", "lime"]
CRATES = [
    {"question_id": f"f{n}", "question": f"What is in crate {n}?", "options": FRUITS, "answer": "ABCD"[n % 4]}
    for n in range(40)
]


def first(request):
    return request.options[0]


def knowing(request):
    return request.options[int(request.question_id[1:]) % 4]


def recorded(name, knows):
    """A model that answers the first questions rightly, and picks D for the others."""
    picks = {each["question_id"]: each["answer"] if n < knows else "D" for n, each in enumerate(CRATES)}
    Path(f"{name}.json").write_text(json.dumps(picks))
    return f"recorded:{name}.json"


def harden_and_correct(client):
    assert client.check(CRATES)["questions"] == 40
    report = client.harden(CRATES, solver=first, bank_name="crates", rounds=1)
    name = report.campaign.campaign_id

    assert (record(report)["state"], record(report)["kept"]) == ("completed", 30)
    assert client.campaign("latest").campaign_id == name
    assert [each["verdict"] for each in records(client.entries(name))].count("filtered_too_easy") == 10
    assert not any(each.question_id for each in [*client.campaign_trail(name)]) and next(client.campaign_trail(name))
    listing = pages(client.stubs.verdict_store.ListAttempts, ListAttemptsRequest(campaign_id=name, page_size=7))
    assert sum(len(page.attempts) for page in listing) == 40
    assert len(client.diff("crates@1", "crates@2")["removed"]) == 10

    asked = client.reviews.request("f1", "Two options look right.", campaign_id=name)
    client.reviews.complete(asked.review_id, "reject", notes="Two are right.", reviewer="tester")
    assert next(client.reviews.list(state="decided", by_decision=True)).review_id == asked.review_id
    assert client.correct("crates@latest", dry_run=True)["bank"] is None
    assert client.correct("crates@latest")["bank"]
    assert [bank.version for bank in client.banks(name="crates")] == [3, 2, 1]
    client.export("crates@latest", "hard.jsonl")
    assert client.bank("crates@latest").question_count == len(Path("hard.jsonl").read_text().splitlines()) == 29


def calibrate(client):
    options = CalibrateOptions(solver=[recorded(f"model-{knows}", knows) for knows in (36, 28, 20, 12, 4)], review=2)
    assert client.calibrations.estimate("crates@1", **options).ByteSize()

    report = client.calibrate("crates@1", out="calibrated", **options)

    name = report.campaign.campaign_id
    assert (report.calibration.models[0].name, len(report.calibration.models)) == ("model-36", 5)
    assert [each["question_id"] for each in client.calibrations.items(name)] == [f"f{n}" for n in range(40)]
    assert next(client.calibrations.items(name, by_suspicion=True))["question_id"] in ("f36", "f37", "f38")
    assert client.explain(name, "f0").calibration["question_id"] == "f0"
    assert len(list(client.reviews.list(campaign_id=name))) == 2


def gate(client):
    assert client.evaluations.estimate("crates@1", target="bot", solver=knowing).ByteSize()
    before = client.evaluate("crates@1", target="bot", solver=knowing).campaign.campaign_id
    after = client.evaluate("crates@1", target="bot", solver=first, out="evaluated").campaign.campaign_id

    verdict = client.comparisons.gate(after)
    assert (verdict.passed, verdict.baseline_campaign_id, len(verdict.failures)) == (False, before, 1)
    assert len(list(client.evaluations.answers(after, only="lost", baseline=before))) == 30
    client.comparisons.accept(after)
    again = client.evaluate("crates@1", target="bot", solver=first).campaign.campaign_id
    assert (client.comparisons.gate(again).passed, client.comparisons.gate(again).baseline_campaign_id) == (True, after)
    sampled = client.evaluate("crates@1", target="sampled", solver=knowing, sample=20, min_availability=1.0)
    assert sampled.metrics.HasField("estimate") and sampled.metrics.overall.attempts == 20


def show_an_image(client):
    PIL.Image.new("RGB", (24, 24), "green").save(file := io.BytesIO(), "png")
    bank, shown = [CRATES[1] | {"image": base64.b64encode(file.getvalue()).decode()}], []

    def looking(request):
        shown.extend(image.data for image in request.images)
        return "A"

    client.harden(bank, solver=looking, bank_name="pictured-crate", rounds=1)
    [question] = client.questions("pictured-crate@latest")
    assert shown == [client.image(*question.images)] == [file.getvalue()]


def main():
    with Client(on_warning=lambda _: None, encoding="utf-8") as client:
        harden_and_correct(client)
        calibrate(client)
        gate(client)
        show_an_image(client)
        try:
            client.harden(CRATES, solver=first, rounds="3")
        except InvalidInputError as error:
            assert isinstance(error, TypeError)
        else:
            raise AssertionError("a mistyped argument was taken")
        assert client.tokens.create("guest", role="viewer", lifetime=timedelta(days=1)).token.HasField("expire_time")
    assert diagnose()
    print("All is as it was.")


if __name__ == "__main__":
    main()
