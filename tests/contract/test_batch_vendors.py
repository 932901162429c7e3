"""One contract for every vendor's batch API."""

import json
import time
import uuid
from collections import Counter
from contextlib import ExitStack

import pytest

from hardbank.clients.sdk import Client
from hardbank.v1 import campaign_pb2 as pb
from tests.support import banks, videos
from tests.support.agent import Raw
from tests.support.batch_vendors import KEY, VENDORS, asked_directly, batch_vendor, box
from tests.support.batches.server import EXPIRE, Job
from tests.support.cluster import eventually
from tests.support.hardened import Hardened
from tests.support.model_server import error
from tests.support.pictures import b64, picture
from tests.support.processes import Shell

pytestmark = pytest.mark.slow
AT_OPENAI = ("openai", "openai-responses")
EXTRA = {"gemini": {"generationConfig": {"seed": 7}}}


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("batch-vendors"))
    with ExitStack() as stack:
        vendors = {kind: stack.enter_context(batch_vendor(kind)) for kind in VENDORS}
        own = {"frames": 2, "reasoning_effort": "high"}
        profiles = {
            kind: vendor.profile | own | {"extra_body": EXTRA.get(kind, {"metadata": {"user_id": "7"}})}
            for kind, vendor in vendors.items()
        }
        profiles |= {
            f"{kind}-flex": vendors[kind].profile | {"extra_body": {"service_tier": "flex"}} for kind in AT_OPENAI
        }
        profiles["video"] = vendors["gemini"].profile | {"mode": "video"}
        banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles, "lease_seconds": 2}})
        shell.env |= KEY
        running = shell.serve()
        with Client(server=running.address, on_warning=lambda _: None) as client:
            yield client, vendors
        shell.close()
        running.finish(expect=0)


@pytest.fixture(params=VENDORS)
def vendor(request, _served, tmp_path):
    client, vendors = _served
    vendor = vendors[request.param]
    vendor.reset()

    def start(records, **given):
        options = {"solver": request.param, "solver_revision": uuid.uuid4().hex, "rounds": 1, "batch": True}
        return client.start(banks.write(tmp_path / "bank.json", records), **options | given).campaign_id

    vendor.client, vendor.start, vendor.kind = client, start, request.param
    vendor.follow = lambda campaign_id: Hardened(client, client.follow(campaign_id))
    return vendor


def test_a_line_is_the_direct_request_and_one_that_fails_is_no_miss(vendor, tmp_path):
    materials = banks.write(tmp_path / "materials/v1.json", banks.timeline()).parent
    videos.write_counter(materials / "v1.mp4", 24, rate=1)
    records = banks.plain(4, video_id="v1", passage="The boxes came on Monday.", image=[b64(picture(1))])
    vendor.follow(vendor.start(records, materials=materials, batch=False))
    sent = {box(body): body for body in asked_directly(vendor)}
    spoiled = {0: iter([EXPIRE]), 1: iter([error(500)]), 2: iter([error(400, "It is not valid.")])}
    vendor.spoil = lambda request: next(spoiled.get(box(request), iter([])), None)

    run = vendor.follow(vendor.start(records, materials=materials))

    assert (vendor.sizes, vendor.holds_nothing) == ([4, 2], True)
    for line in vendor.submitted:
        as_sent = json.dumps(line).replace("-", "+").replace("_", "/")  # Gemini's base64 is the URL-safe kind.
        assert "The boxes came on Monday." in as_sent and b64(picture(1)) in as_sent
        assert line == {name: value for name, value in sent[box(line)].items() if not name.startswith("stream")}
    assert run.counts == {"filtered_too_easy": 1, "passed": 2, "undecided": 1}
    assert "It is not valid." in run.entries["q2"].verdict.reason


@pytest.mark.parametrize("vendor", AT_OPENAI, indirect=True)
def test_the_flex_tier_is_sent_only_with_direct_calls(vendor):
    for batch in (False, True):
        vendor.follow(vendor.start(banks.plain(1), solver=f"{vendor.kind}-flex", batch=batch))

    assert [each.get("service_tier") for each in (*asked_directly(vendor), *vendor.submitted)] == ["flex", None]


def test_a_cancel_keeps_what_had_finished_and_leaves_nothing_at_the_vendor(vendor):
    vendor.manual = True
    campaign_id = vendor.start(banks.plain(6))
    next(each for each in vendor.client.watch(campaign_id) if each.progress.batch_wait.batches)
    vendor.work(vendor.jobs[0], 2)

    vendor.client.cancel(campaign_id)

    assert vendor.follow(campaign_id).counts["undecided"] == 4
    assert (vendor.jobs[0].state, vendor.holds_nothing) == ("cancelled", True)


def test_a_batch_is_found_again_behind_those_of_others_which_are_left_alone(vendor):
    theirs = {f"theirs-{at}": {} for at in range(4)}
    others = [
        Job(f"batches/{n}" if "gemini" in vendor.profile["spec"] else f"b{n}", theirs, "", state="expired")
        for n in range(3)
    ]
    vendor.fault = lambda step: step == "accepted" and (vendor.jobs.extend(others) or error(502))

    run = vendor.follow(vendor.start(banks.plain(4)))

    assert (run.campaign.state, vendor.sizes) == (pb.CAMPAIGN_STATE_COMPLETED, [4, 4, 4, 4])
    assert not any(job.deleted for job in others)


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
def test_a_batch_that_was_never_taken_is_not_confused_with_one_sent_hours_later(vendor):
    later = Job("later", {f"theirs-{at}": {} for at in range(4)}, "", created=time.time() + 3 * 3600)
    vendor.manual = True
    vendor.fault = lambda step: step == "create" and not vendor.jobs and (vendor.jobs.append(later) or error(500))
    campaign_id = vendor.start(banks.plain(4))

    eventually(lambda: len(vendor.jobs) == 2)
    later.state = "expired"
    vendor.finish()

    assert vendor.follow(campaign_id).counts == {"passed": 3, "filtered_too_easy": 1}


def test_a_page_in_place_of_the_results_loses_none_of_them(vendor):
    vendor.fault = lambda step: step == "results" and Raw(body=b"<html>Please sign in</html>")
    campaign_id = vendor.start(banks.plain(4))
    assert "its results hold none of its calls" in vendor.follow(campaign_id).campaign.state_reason

    vendor.fault = lambda step: None
    vendor.client.resume(campaign_id)

    assert (vendor.follow(campaign_id).counts, vendor.sizes) == ({"passed": 3, "filtered_too_easy": 1}, [4])


@pytest.mark.parametrize("vendor", ["gemini"], indirect=True)
def test_a_dry_run_gives_the_full_price_for_a_whole_video_which_goes_direct(vendor, tmp_path):
    materials = banks.write(tmp_path / "materials/v1.json", banks.timeline()).parent
    videos.write_counter(materials / "v1.mp4", 24, rate=1)
    bank = banks.write(tmp_path / "bank.json", banks.plain(4, video_id="v1"))

    options = {"solver": "video", "materials": materials, "rounds": 1}
    direct, batched = (vendor.client.estimate(bank, batch=each, **options).total.likely for each in (False, True))

    assert batched.cost == direct.cost > 0


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
def test_a_batch_that_is_refused_at_once_uses_up_no_cap(vendor):
    vendor.most_queued = 3
    vendor.follow(vendor.start(banks.plain(1), batch=False))  # So that the preflight is on record.

    run = vendor.follow(vendor.start(banks.plain(12), max_calls=9))

    assert (run.campaign.pause_cause, run.report.spend.calls) == (pb.PAUSE_CAUSE_BUDGET, 9)


@pytest.mark.parametrize("vendor", ["anthropic", "gemini"], indirect=True)
def test_a_full_queue_that_refuses_at_once_gets_smaller_batches(vendor):
    vendor.most_queued = 3

    assert vendor.follow(vendor.start(banks.plain(6))).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert Counter(map(box, vendor.submitted)) == dict.fromkeys(range(6), 1)
