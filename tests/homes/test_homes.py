"""A home of each version that changed what is stored."""

import json
import shutil
import sys
import tarfile
from contextlib import closing

import pytest

from hardbank.clients.sdk import Client
from hardbank.v1.analysis_pb2 import GENERATION_STATUS_COMPLETED
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, CAMPAIGN_STATE_PAUSED
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED
from tests.homes.write_home import HERE, SOLVER, recorded_model, shell_in, shell_with_vendor
from tests.released.compatibility import RELEASES
from tests.support import banks, panels, periods
from tests.support.batch_vendors import asked_directly
from tests.support.batches.server import Job
from tests.support.pictures import picture


@pytest.fixture(params=["0.1.0", *(pytest.param(each, marks=pytest.mark.slow) for each in ("0.2.0", "0.3.0", "0.4.0"))])
def version(request):
    return request.param


@pytest.fixture
def held(tmp_path, version):
    with tarfile.open(HERE / f"{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "contents.json").read_text())


@pytest.fixture
def shell(tmp_path, agent, held):
    with closing(shell_in(tmp_path, agent)) as opened:
        yield opened


def same_run(folder):
    """Writes the inputs of the paused campaign again, and gives its command."""
    banks.write(folder / "materials/v1.json", banks.timeline())
    [video] = (folder / ".hardbank/media").glob("??/*")
    shutil.copy(video, folder / "materials/v1.mp4")
    banks.write(folder / "paused.json", [*(banks.temporal(f"t{n}", n) for n in (1, 4, 7)), *banks.plain(12)])
    return "run", "paused.json", "--materials", "materials", "--solver", SOLVER


@pytest.mark.parametrize(
    ("version", "way"),
    [
        ("0.1.0", "resume"),
        ("0.1.0", "run"),
        *(pytest.param(each, "run", marks=pytest.mark.slow) for each in ("0.2.0", "0.3.0", "0.4.0")),
    ],
)
def test_its_campaigns_finish_without_asking_again(shell, agent, held, way):
    decided = {name: kind for name, kind in held["verdicts"].items() if kind != VERDICT_KIND_UNDECIDED}
    command = same_run(shell.folder) if way == "run" else ("campaign", "resume", held["paused"])

    with Client(server=shell.serve().address, token=held["token"]) as client:
        assert client.report(held["paused"]).campaign.state == CAMPAIGN_STATE_PAUSED
        ended = shell(*command, "--max-calls", 1000, "--json").json
        assert (ended["campaign_id"], ended["state"]) == (held["paused"], "completed")
        assert client.follow(held["killed"]).campaign.state == CAMPAIGN_STATE_COMPLETED

        now = {entry.question.question_id: entry.verdict.kind for entry in client.entries(held["paused"])}
        assert decided and decided.items() < now.items() and len(now) > len(held["verdicts"])
        # An attempt under another key would have another id, so the questions are counted too.
        assert client.report(held["killed"]).spend.calls == 8
    assert agent.requests and not {request["attempt_id"] for request in agent.requests} & set(held["answered"])
    assert not [each for each in agent.requests if each.get("video_id") and each["question_id"] in decided]


@pytest.mark.slow
def test_its_review_is_decided_and_a_third_period_pairs_with_the_second(shell, held):
    first, second = held["evaluations"]
    banks.write(shell.folder / "weekly.json", periods.typed(4))

    with Client(server=shell.serve().address, token=held["token"]) as client:
        assert [review.review_id for review in client.reviews.list() if not review.campaign_id] == [held["review"]]
        shell("review", "complete", held["review"], "--action", "reject", "--notes", "Two are right.")
        third = shell("evaluate", "weekly.json", "--target", "agent", "--solver", SOLVER, "--json").json["campaign_id"]

        assert not [review for review in client.reviews.list() if not review.campaign_id]
        assert client.reviews.get(held["review"]).decision.notes == "Two are right."
        for period, baseline in ((second, first), (third, second)):
            comparison = client.comparisons.get(period)
            assert comparison.generation.status == GENERATION_STATUS_COMPLETED
            assert (comparison.baseline_campaign_id, comparison.paired.overall.n) == (baseline, 4)
            assert (comparison.gate.passed, comparison.gate.baseline_campaign_id) == (True, baseline)
        assert [each.metrics.overall.attempts for each in client.comparisons.history("agent")] == [4] * 3


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_its_calibration_reads_the_same_and_its_sample_and_calibrated_campaign_go_on(shell, held):
    with Client(home=shell.folder / ".hardbank", on_warning=lambda _: None) as client:
        items = zip(client.calibrations.items(held["calibration"]), held["items"], strict=True)
        assert all(then.items() <= now.items() for now, then in items)

        later = client.evaluate("boxes@1", target="sampled", solver=recorded_model(shell.folder), sample=20)
        assert (later.comparison.baseline_campaign_id, later.comparison.paired.overall.n) == (held["sampled"], 20)

        for review in list(client.reviews.list(campaign_id=held["waiting"])):
            wrong = review.entry.question.question_id in panels.ids(panels.MISKEYED)
            client.reviews.complete(review.review_id, "reject" if wrong else "approve", reviewer="tester")
        client.resume(held["waiting"])
        final = client.follow(held["waiting"]).campaign.output_bank
        assert {each.question_id for each in client.questions(final.bank_id)} == panels.ids(panels.HARD)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.3.0"])
def test_its_batch_is_collected_and_its_images_are_whole(tmp_path, held):
    with shell_with_vendor(tmp_path) as (shell, vendor):
        vendor.jobs.append(Job(**held["batch"] | {"path": "/v1/chat/completions"}))
        vendor.model.key = None
        ended = shell("campaign", "resume", held["batched"], "--config", "batch.yaml", "--json").json

    assert (ended["state"], ended["spend"]["by_role"]["solver"]["calls"]) == ("completed", 4)
    assert (vendor.sizes, asked_directly(vendor)) == ([4], [])
    with Client(home=tmp_path / ".hardbank") as client:
        shown = [client.image(*entry.question.images) for entry in client.entries(held["batched"])]
    assert shown == [picture(number) for number in range(4)]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4.0"])
def test_its_repairs_and_failed_calls_read_the_same(shell, held):
    then = held["repaired"]

    now = shell("campaign", "show", then["campaign_id"], "--json").json

    assert then["spend"]["failed_calls"] == 1
    assert all(now[name] == then[name] for name in ("verdicts", "spend", "yield"))
    assert any(each.get("repaired_from") for each in held["repaired_bank"])
    assert shell("bank", "show", "easy@latest", "--json").json == held["repaired_bank"]


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASES)
def test_a_program_written_for_its_sdk_runs_unchanged(shell, version):
    program = shell.start(HERE.parent / "released" / version / "program.py", command=sys.executable)

    assert program.finish(expect=0).stdout == "All is as it was.\n"
