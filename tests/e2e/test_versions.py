"""Stored versions, trials and corrections, from the command and in the console."""

import io
import json
import sys
import uuid
import zipfile
from pathlib import Path

import pytest

from tests.support import banks
from tests.support.console import MARKUP, Visitor, start_console

ROOT = Path(__file__).parents[2]


def own_bank(name):
    """A rejection holds for its wording in every later campaign of the shared server."""
    return [
        each | {"question_id": f"{name}-{at}", "question": f"{name} {at}?"} for at, each in enumerate(banks.plain(8))
    ]


@pytest.mark.slow
def test_the_commands_take_a_version_and_publish_a_correction(hardbank, server, agent, client):
    hardbank.env["HARDBANK_SERVER"], name = server, uuid.uuid4().hex
    records = own_bank(name)
    (hardbank.folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
    assert f"{name}@2" in hardbank("run", f"{name}.jsonl", "--solver", agent.url).stdout
    review = client.reviews.request(f"{name}-1", "Vague.", campaign_id="latest")

    decided = hardbank("review", "complete", review.review_id, "--action", "reject", "--notes", "Two fit.")
    assert f"hardbank bank correct {name}@2" in decided.stderr
    assert f"Published {name}@3: {name}@2 with 1 correction." in hardbank("bank", "correct", f"{name}@2").stdout
    assert 'rejected it: "Two fit."' in hardbank("bank", "diff", f"{name}@2", f"{name}@latest").stdout

    with (hardbank.folder / f"{name}.jsonl").open("a") as file:
        file.write("{broken")
    assert "Trial bank" in hardbank("run", f"{name}.jsonl", "--solver", agent.url, "--limit", 3).stdout
    assert len(hardbank("bank", "show", f"{name}@latest", "--json").json) == 5
    assert hardbank("bank", "check", f"{name}@1", "--json").json["questions"] == 8
    assert f"It has {name}@3, " in hardbank("evaluate", f"{name}@9", "--target", "t", expect=2).stderr


@pytest.fixture
def visitor(hardbank, server):
    return Visitor(start_console(hardbank, "--server", server).url)


@pytest.mark.slow
def test_the_console_starts_on_a_version_corrects_one_and_marks_what_is_partial_or_gone(visitor, client, agent):
    name = uuid.uuid4().hex
    records = own_bank(name)
    records[7]["answer"] = "F"
    first = client.harden(records, solver=agent.url, bank_name=name).campaign
    made = f"/banks/{first.output_bank.bank_id}"

    review = client.reviews.request(f"{name}-1", "Vague.", campaign_id=first.campaign_id)
    client.reviews.complete(review.review_id, "reject", notes=MARKUP)
    assert "Publish a corrected version" in visitor.get(made).text
    published = visitor.post(f"{made}/corrections")
    assert f"Published {name}@3" in published.text and MARKUP in published.text and MARKUP not in published.html
    assert visitor.get(published.link("/reviews/r-")).status == 200
    assert "Publish a corrected version" not in visitor.get(made).text

    assert f"{name}@latest" in visitor.get("/campaigns/new").html
    fields = {"solver": "inline:", "address": agent.url, "writer": "local", "preset": "basic", "concurrency": 1}
    started = visitor.upload("/campaigns/harden", [], stored_bank=f"{name}@latest", max_calls=2, **fields)
    paused = client.follow(started.path.rpartition("/")[2]).campaign
    assert paused.input_bank.version == 3
    download = visitor.get(f"{started.path}/files/accepted_questions_final.json")
    assert "accepted_questions_partial.json" in download.headers["content-disposition"]
    assert "It is partial" in visitor.get(f"/banks/{paused.output_bank.bank_id}").text
    assert "partial" in visitor.get(f"/banks/{paused.output_bank.bank_id}/files/csv").headers["content-disposition"]
    assert "there is no bank named" in visitor.upload("/campaigns/harden", [], stored_bank=__file__, **fields).text

    page = visitor.get(visitor.get(f"/banks/{first.input_bank.bank_id}").link("/dataset"))
    assert "It leaves out 1 question" in page.text and f"{name}-7" in page.text
    card = zipfile.ZipFile(io.BytesIO(visitor.get(page.link("files/dataset")).body)).read("README.md").decode()
    assert f"| {name}-7 |" in card

    client.delete(first.campaign_id)
    diff = visitor.get(f"{made}/diff")
    assert f"The reasons went with campaign {first.campaign_id}" in diff.text
    assert not [each for each in (diff, visitor.get("/banks")) if f"/campaigns/{first.campaign_id}" in each.html]


@pytest.mark.slow
def test_the_sdks_first_example_runs_and_a_dropped_client_leaves_the_services_to_one_that_is_never_closed(hardbank):
    example = (ROOT / "docs/sdk.md").read_text().split("```python\n")[1].partition("```")[0]
    dropping = "import gc\na, b = Client(), Client()\na.bank('sums'), b.bank('sums')\ndel a\ngc.collect()\n"
    (hardbank.folder / "cell.py").write_text(f"{example}{dropping}print(b.bank('sums').version)")

    assert hardbank.start("cell.py", command=sys.executable).finish(expect=0).stdout == "completed 1\n2\n"
    assert "7 x 8" in (hardbank.folder / "sums-hard.csv").read_text()
