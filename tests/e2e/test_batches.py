"""Batches through the real command and real replicas, with kills."""

import json
import signal
import sys
from collections import Counter

import pytest

from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.batch_vendors import KEY, asked_directly, batch_vendor, box
from tests.support.cluster import eventually
from tests.support.console import Visitor, start_console
from tests.support.model_server import error

pytestmark = pytest.mark.slow
ONCE_EACH = dict.fromkeys(range(12), 1)


@pytest.fixture
def vendor(request, hardbank):
    with batch_vendor(getattr(request, "param", "openai")) as server:
        config = {"profiles": {"model": server.profile}, "lease_seconds": 2}
        banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": config})
        hardbank.env |= KEY
        yield server


def run(hardbank, *flags, out="out"):
    return (
        "run",
        banks.write(hardbank.folder / "bank.json", banks.plain(12)),
        "--solver",
        "model",
        "--out",
        out,
        *flags,
    )


@pytest.mark.parametrize(
    ("vendor", "steps"),
    [
        ("openai", ("upload", "create", "accepted", "waiting", "results", "delete")),
        ("anthropic", ("accepted", "results")),
        ("gemini", ("accepted", "delete")),
    ],
    indirect=["vendor"],
)
def test_kills_before_during_and_after_a_batch_submit_each_question_once(hardbank, vendor, steps):
    """One campaign is killed at every step in turn, so each run starts from what the last kill left."""
    direct = hardbank(*run(hardbank, "--json", "--home", "direct", out="direct-out")).json
    vendor.direct.clear()
    command, vendor.manual = run(hardbank, "--batch", "--json"), True
    for step in steps:
        lost = step in ("upload", "create")  # The vendor does not take these, since their sender is killed first.
        vendor.fault = lambda at, step=step, lost=lost: error(500) if lost and at == step else None
        vendor.manual &= step not in ("results", "delete")
        reached = vendor.hold(step)
        running = hardbank.start(*command)
        if step == "waiting":
            running.wait_for(r"waiting since .* for 1 batch of 12 calls")
        else:
            vendor.wait_for(step, reached + 1)
        running.kill()
        vendor.release()
        assert vendor.sizes == ([] if lost else [12]), step
    vendor.finish()
    report = hardbank(*command).json

    assert Counter(map(box, vendor.submitted)) == ONCE_EACH
    assert (asked_directly(vendor), vendor.holds_nothing) == ([], True)
    assert hardbank.final_bank() == hardbank.final_bank("direct-out")
    assert (hardbank.verdicts(), report["kept"]) == (hardbank.verdicts("direct-out"), 9)
    paid, full = (each["spend"]["by_role"]["solver"] for each in (report, direct))
    assert (paid["calls"], paid["cost"]) == (12, pytest.approx(full["cost"] / 2, abs=1e-6))


def test_a_model_that_is_taken_out_of_batches_is_not_asked_again_what_is_out(hardbank, vendor):
    vendor.manual = True
    running = hardbank.start(*run(hardbank, "--batch"))
    running.wait_for("waiting since")
    running.kill()
    banks.write(
        hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": {"model": vendor.profile | {"batch": False}}}}
    )
    vendor.finish()

    hardbank(*run(hardbank, "--batch"))

    assert (vendor.sizes, asked_directly(vendor), len(hardbank.final_bank())) == ([12], [], 9)


def test_what_the_vendor_refused_is_remembered_by_each_new_process(hardbank, vendor):
    """Someone who runs the command once a day would otherwise send the same two requests in turn, for ever."""

    def refuse(request):
        field = next((name for name in ("max_tokens", "temperature") if name in request), None)
        return field and error(400, f"Unsupported parameter: '{field}'", param=field)

    vendor.manual, vendor.spoil = True, refuse
    for count in (1, 2):
        running = hardbank.start(*run(hardbank, "--batch"))
        vendor.wait_for("accepted", count)
        running.kill()
        vendor.work(vendor.jobs[-1])
        vendor.end(vendor.jobs[-1], "done")
    vendor.finish()

    hardbank(*run(hardbank, "--batch"))

    assert (vendor.sizes, len(hardbank.final_bank())) == ([12, 12, 12], 9)


def test_ctrl_c_pauses_at_once_and_a_later_cancel_keeps_what_had_finished(hardbank, vendor):
    vendor.manual = True
    running = hardbank.start(*run(hardbank, "--batch"))
    running.wait_for("waiting since")
    running.process.send_signal(signal.SIGINT)
    assert "The vendor goes on with 12 calls" in running.finish(expect=3).stderr
    vendor.work(vendor.jobs[0], 5)

    assert "is cancelled" in hardbank("campaign", "cancel", "latest").stdout

    assert (vendor.jobs[0].state, vendor.holds_nothing) == ("cancelled", True)
    assert hardbank("campaign", "show", "latest", "--json").json["verdicts"]["undecided"] == 7


def test_calls_that_outgrow_one_file_go_in_several_which_are_all_out_at_once(hardbank, vendor):
    program = (
        "from hardbank.shared.models.batches.openai import OpenAIBatches as api; api.max_bytes = 6000\n"
        "from hardbank.clients.cli.main import main; main()"
    )
    vendor.manual = True
    running = hardbank.start("-c", program, *run(hardbank, "--batch"), command=sys.executable)

    count = int(running.wait_for(r"for (\d+) batches of 12 calls")[1])

    assert 2 <= count == len(vendor.files) <= 4
    assert max(len(content) for _, content in vendor.files.values()) <= 6000
    vendor.finish()
    running.finish(expect=0)
    assert Counter(map(box, vendor.submitted)) == ONCE_EACH


def test_the_console_starts_a_campaign_in_batches_shows_the_wait_and_resumes_it_directly(hardbank, vendor):
    vendor.manual = True
    visitor = Visitor(start_console(hardbank).url)
    assert 'name="batch"' in visitor.get("/campaigns/new").html
    files = [("bank", "bank.json", json.dumps(banks.plain(12)).encode())]

    path = visitor.upload("/campaigns/harden", files, solver="model", writer="local", preset="basic", batch="on").path

    eventually(lambda: "for 1 batch of 12 calls" in visitor.get(path).text)
    visitor.post(f"{path}/pause")
    eventually(lambda: "Resume with direct calls" in visitor.get(path).text)
    vendor.finish()
    visitor.post(f"{path}/resume", batch="no")
    eventually(lambda: "Completed" in visitor.get(path).text)
    assert (vendor.sizes, asked_directly(vendor)) == ([12], [])


@pytest.mark.parametrize("step", ["accepted", "upload"])
def test_a_replica_that_stalls_while_it_sends_has_no_call_submitted_twice(hardbank, vendor, postgres_url, step):
    hardbank.env |= {"HARDBANK_DATABASE_URL": postgres_url, "HARDBANK_MEDIA_FOLDER": "media"}
    stalling = hardbank.serve("--home", "first")
    vendor.hold(step)
    with Client(server=stalling.address, on_warning=lambda _: None) as client:
        bank = banks.write(hardbank.folder / "bank.json", banks.plain(12))
        campaign_id = client.start(bank, solver="model", batch=True).campaign_id
    vendor.wait_for(step)
    other = hardbank.serve("--home", "second")

    stalling.process.send_signal(signal.SIGSTOP)
    vendor.release()
    try:
        with Client(server=other.address, on_warning=lambda _: None) as client:
            report = client.follow(campaign_id)
    finally:
        stalling.process.send_signal(signal.SIGCONT)
    stalling.process.terminate()
    stalling.finish()

    assert (report.campaign.output_bank.question_count, report.spend_by_role["solver"].calls) == (9, 12)
    assert (vendor.sizes, vendor.holds_nothing) == ([12], True)
