"""Campaigns whose calls go through a batch API, on a real server."""

import json
import re
import uuid
from collections import Counter

import pytest

from hardbank.clients.sdk import Client, HardbankError
from hardbank.v1 import campaign_pb2 as pb
from tests.support import banks, videos
from tests.support.batch_vendors import box
from tests.support.batches.openai import OpenAIBatchServer
from tests.support.batches.server import EXPIRE
from tests.support.hardened import Hardened
from tests.support.model_server import HANG_UP, ModelServer, Reply, error, outage, spent_quota
from tests.support.processes import Shell
from tests.support.scripts import act, roles

PRICES = {"input_price": 1000, "output_price": 2000}
PROFILES = {
    "once": {"mode": "one_call", **PRICES},
    "other": {"mode": "one_call", "spec": "openai:other"},
    "picky": {"mode": "one_call", "spec": "openai:picky"},
    "priced-direct": {"spec": "openai:dear", "batch": False, **PRICES},
    "agent": {},
    "rationed": {"daily_calls": 8},
}


@pytest.fixture(scope="module")
def _served(request, tmp_path_factory, database_for_module):
    shell = Shell(tmp_path_factory.mktemp("batches"))
    with ModelServer() as model, OpenAIBatchServer(model.url) as vendor:
        profiles = {name: {"spec": "openai:scripted", "base_url": vendor.url} | own for name, own in PROFILES.items()}
        plain = {"spec": "openai:plain", "base_url": model.url}
        profiles |= {"plain": plain, "plain-direct": plain | {"batch": False}}
        banks.write(shell.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles, "lease_seconds": 2}})
        shell.env |= {"OPENAI_API_KEY": "sk-scripted", **database_for_module}
        running = shell.serve()
        yield running.address, model, vendor
        shell.close()
        running.finish(expect=0)


@pytest.fixture(scope="module")
def database_for_module(request):
    if not request.config.getoption("--postgresql"):
        return {}
    return {"HARDBANK_DATABASE_URL": request.getfixturevalue("postgres").new_database()}


class Batched:
    def __init__(self, client, model, vendor, folder):
        self.client, self.model, self.vendor, self.folder = client, model, vendor, folder
        self.options = {"solver": "once", "solver_revision": uuid.uuid4().hex, "batch": True}

    def bank(self, records):
        return banks.write(self.folder / "bank.json", records)

    def timeline(self):
        return banks.write(self.folder / "materials/v1.json", banks.timeline()).parent

    def start(self, records, **given):
        return self.client.start(self.bank(records), **self.options | {"rounds": 1} | given).campaign_id

    def follow(self, campaign_id):
        return Hardened(self.client, self.client.follow(campaign_id))

    def harden(self, records, **given):
        return self.follow(self.start(records, **given))

    def resume(self, campaign_id, **given):
        self.client.resume(campaign_id, **given)
        return self.follow(campaign_id)

    def waiting(self, records, **given):
        """Starts a campaign, and gives it once it waits for a batch that does not end."""
        self.vendor.manual = True
        watch = self.client.watch(self.start(records, **given))
        return next(each for each in watch if each.progress.batch_wait.batches)

    @property
    def asked(self):
        """How often each box was submitted."""
        return Counter(map(box, self.vendor.submitted))

    @property
    def direct(self):
        return [body for body in self.vendor.direct if re.search(rb"Question: |Caption this", body)]


@pytest.fixture
def batched(_served, tmp_path):
    address, model, vendor = _served
    vendor.reset()
    model.requests.clear()
    model.preflights.clear()
    model.script = lambda request: "A"
    with Client(server=address, on_warning=lambda _: None) as client:
        yield Batched(client, model, vendor, tmp_path)
    vendor.release()


def verdicts(run):
    return {name: (entry.verdict.kind, entry.verdict.reason) for name, entry in run.entries.items()}


def test_batches_send_the_same_requests_for_the_same_verdicts_at_half_the_price(batched):
    direct = batched.harden(banks.plain(12), batch=False)
    sent = sorted(json.dumps(request.body) for request in batched.model.requests)
    batched.vendor.direct.clear()

    run = batched.harden(banks.plain(12), fresh=True)

    assert (batched.vendor.sizes, batched.direct) == ([12], [])
    assert sorted(map(json.dumps, batched.vendor.submitted)) == sent
    assert verdicts(run) == verdicts(direct)
    assert run.campaign.solver.fingerprint == direct.campaign.solver.fingerprint
    assert run.report.spend_by_role["solver"].cost == pytest.approx(direct.report.spend_by_role["solver"].cost / 2)
    assert batched.vendor.holds_nothing
    steps = [each for each in batched.client.explain(run.id, "q1").decisions if each.name == "solver_step"]
    assert [each.summary for each in steps] == [f"openai:scripted replied in the batch {batched.vendor.jobs[0].name}."]


@pytest.mark.slow
def test_a_large_bank_is_one_batch_whatever_the_shards_and_the_concurrency(batched):
    run = batched.harden(banks.plain(500), concurrency=2)

    assert batched.vendor.sizes == [500]
    assert run.counts == {"passed": 375, "filtered_too_easy": 125}


@pytest.mark.slow
def test_the_strict_gates_take_a_batch_for_each_try_and_end_as_direct_calls_do(batched):
    batched.model.script = lambda request: {"right_options": ["B"]} if request.schema == "Check" else "B"
    records = [*banks.plain(4, video_id="v1"), banks.with_mirror(banks.temporal("t1", answer="A"))]
    options = {
        "materials": batched.timeline(),
        "preset": "strict",
        "checker": "other",
        "fresh": True,
        "continue_matching": False,
    }
    direct = batched.harden(records, batch=False, **options)
    calls = len(batched.direct)

    run = batched.harden(records, **options)

    assert verdicts(run) == verdicts(direct)
    assert len(batched.vendor.submitted) == calls == len(batched.direct)
    assert 4 <= len(batched.vendor.jobs) <= 12


def test_failed_and_expired_lines_are_asked_again_and_are_never_misses(batched):
    def spoil(request):
        if box(request) == 8:
            return error(400, "The request is not valid.")
        return {0: EXPIRE, 4: outage() if batched.asked[4] == 1 else None}.get(box(request))

    batched.vendor.spoil = spoil
    run = batched.harden(banks.plain(9))

    assert {box: count for box, count in batched.asked.items() if count > 1} == {0: 3, 4: 2}
    assert (run.counts, run.campaign.pause_cause) == (
        {"passed": 6, "filtered_too_easy": 1, "undecided": 2},
        pb.PAUSE_CAUSE_ERRORS,
    )
    assert "expired" in run.entries["q0"].verdict.reason
    assert "not valid" in run.entries["q8"].verdict.reason
    assert (run.report.spend_by_role["solver"].calls, run.calls.attempts_failed) == (7, 2)

    batched.vendor.spoil = lambda request: None
    assert batched.resume(run.id).counts == {"passed": 6, "filtered_too_easy": 3}
    assert (batched.vendor.sizes[-1], batched.vendor.holds_nothing) == (2, True)


def test_a_dry_run_prices_what_would_go_in_batches(batched):
    bank = batched.bank(banks.plain(8))
    direct, half = (batched.client.estimate(bank, solver="once", batch=each).total.likely for each in (False, True))

    assert (half.calls, half.cost) == (direct.calls, pytest.approx(direct.cost / 2))
    assert not batched.model.requests + batched.model.preflights


@pytest.mark.slow
def test_a_reply_that_is_cut_off_gets_more_room_in_the_next_batch(batched):
    batched.model.script = lambda request: Reply("I", "length") if request.body["max_tokens"] == 4096 else "A"

    assert batched.harden(banks.plain(2)).counts == {"passed": 1, "filtered_too_easy": 1}
    assert batched.vendor.sizes == [2, 2]


@pytest.mark.slow
def test_a_field_that_only_the_batch_refuses_is_left_out_of_the_next(batched):
    refusal = error(400, "Unsupported parameter: 'temperature'", param="temperature")
    batched.vendor.spoil = lambda request: refusal if "temperature" in request else None

    assert batched.harden(banks.plain(2), solver="picky").counts == {"passed": 1, "filtered_too_easy": 1}
    assert batched.vendor.sizes == [2, 2]


def test_a_cap_counts_what_is_submitted_and_all_that_is_paid_for_is_judged(batched):
    paused = batched.waiting(banks.plain(12), max_calls=7, fresh=True)
    room = 7 - len(batched.model.preflights)
    assert batched.vendor.sizes == [room]

    batched.vendor.finish()
    run = batched.follow(paused.campaign_id)

    assert (run.campaign.pause_cause, run.report.spend.calls) == (pb.PAUSE_CAUSE_BUDGET, 7)
    assert (batched.vendor.sizes, run.counts["undecided"]) == ([room], 12 - room)
    assert batched.resume(run.id, max_calls=19 - room).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert set(batched.asked.values()) == {1}


@pytest.mark.slow
def test_a_cap_on_cost_counts_the_longest_replies_until_real_ones_are_known(batched):
    run = batched.harden(banks.plain(60), max_cost=100)

    assert run.campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert len(batched.vendor.sizes) == 2
    assert 20 <= batched.vendor.sizes[0] <= 100 / 4.096 + 1


@pytest.mark.slow
def test_a_profiles_daily_cap_counts_the_batches_of_other_campaigns(batched):
    first = batched.waiting(banks.plain(4), solver="rationed")
    second = batched.waiting(banks.plain(12)[4:], solver="rationed")

    assert sum(batched.vendor.sizes) + len(batched.model.preflights) == 8
    batched.vendor.finish()
    assert batched.follow(first.campaign_id).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert "daily_calls" in batched.follow(second.campaign_id).campaign.state_reason


@pytest.mark.parametrize("batch", [True, False])
def test_a_pause_does_not_wait_and_a_resume_in_either_manner_collects_the_batch(batched, batch):
    campaign = batched.waiting(banks.plain(8))
    assert (campaign.progress.batch_wait.batches, campaign.progress.batch_wait.calls) == (1, 8)

    batched.client.pause(campaign.campaign_id)
    reason = batched.follow(campaign.campaign_id).campaign.state_reason
    assert reason == "Paused on request. The vendor goes on with 8 calls in batches, which a resume collects."
    with pytest.raises(HardbankError, match="Cancel the campaign first"):
        batched.client.delete(campaign.campaign_id)
    batched.client.resume(campaign.campaign_id, batch=batch)
    next(each for each in batched.client.watch(campaign.campaign_id) if each.progress.batch_wait.batches)
    batched.vendor.finish()
    run = batched.follow(campaign.campaign_id)

    assert run.counts == {"passed": 6, "filtered_too_easy": 2}
    assert (batched.vendor.sizes, batched.direct, run.campaign.limits.batch) == ([8], [], batch)


@pytest.mark.parametrize("paused", [False, True])
def test_a_cancel_reaches_the_vendor_and_keeps_what_had_finished(batched, paused):
    campaign_id = batched.waiting(banks.plain(8)).campaign_id
    batched.vendor.work(batched.vendor.jobs[0], 3)
    if paused:
        batched.client.pause(campaign_id)
        batched.follow(campaign_id)

    batched.client.cancel(campaign_id)
    run = batched.follow(campaign_id)

    assert (run.campaign.state, batched.vendor.jobs[0].state) == (pb.CAMPAIGN_STATE_CANCELLED, "cancelled")
    assert (run.counts["undecided"], run.report.spend_by_role["solver"].calls) == (5, 3)
    assert (batched.vendor.holds_nothing, batched.direct) == (True, [])
    batched.vendor.finish()
    assert batched.harden(banks.plain(8)).calls.attempts_reused == 3
    assert batched.vendor.sizes == [8, 5]


@pytest.mark.parametrize("reply", [HANG_UP, outage()], ids=["cut off", "503"])
def test_a_batch_whose_acceptance_was_not_heard_is_found_again(batched, reply):
    batched.vendor.fault = lambda step: reply if step == "accepted" else None

    assert batched.harden(banks.plain(4)).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert (batched.vendor.sizes, batched.vendor.holds_nothing) == ([4], True)


@pytest.mark.slow
def test_a_vendor_that_refuses_the_batch_pauses_the_campaign_and_keeps_no_file(batched):
    batched.vendor.fault = lambda step: spent_quota() if step == "create" else None

    run = batched.harden(banks.plain(4))

    assert (run.campaign.pause_cause, run.counts) == (pb.PAUSE_CAUSE_PROVIDER, {"undecided": 4})
    assert batched.vendor.holds_nothing


@pytest.mark.slow
def test_a_vendor_that_queues_few_tokens_gets_smaller_batches(batched):
    batched.vendor.most_queued = 5

    assert batched.harden(banks.plain(16)).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert (set(batched.asked.values()), batched.vendor.holds_nothing) == ({1}, True)
    assert len(batched.vendor.jobs) <= 10


@pytest.mark.slow
def test_batches_grow_again_once_the_vendors_queue_has_room(batched):
    def empty_the_queue(request):
        batched.vendor.most_queued = None

    batched.vendor.most_queued, batched.vendor.spoil = 1, empty_the_queue

    assert batched.harden(banks.plain(32)).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert sum(job.state == "done" for job in batched.vendor.jobs) <= 8


@pytest.mark.slow
def test_a_queue_that_stays_full_pauses_the_campaign_with_the_vendors_words(batched):
    batched.vendor.most_queued = 0

    run = batched.harden(banks.plain(8))

    assert (run.campaign.pause_cause, run.counts) == (pb.PAUSE_CAUSE_PROVIDER, {"undecided": 8})
    assert "Enqueued token limit reached" in run.campaign.state_reason
    assert len(batched.vendor.jobs) <= 7
    batched.vendor.most_queued = None
    assert batched.resume(run.id).campaign.state == pb.CAMPAIGN_STATE_COMPLETED
    assert batched.vendor.sizes[-1] == 8


@pytest.mark.slow
def test_a_quota_that_runs_out_within_a_batch_pauses_after_the_replies_are_judged(batched):
    batched.vendor.spoil = lambda request: spent_quota() if box(request) < 4 else None

    run = batched.harden(banks.plain(24), concurrency=1)

    assert (run.campaign.pause_cause, run.counts["undecided"]) == (pb.PAUSE_CAUSE_PROVIDER, 4)


@pytest.mark.slow
def test_a_call_that_the_results_leave_out_is_asked_again(batched):
    def lose_the_errors(step):
        if step == "results" and (name := f"error-{batched.vendor.jobs[0].name}") in batched.vendor.files:
            batched.vendor.files[name] = ("out.jsonl", b'{"custom_id": "hardbank-')

    batched.vendor.spoil = lambda request: EXPIRE if box(request) == 0 and batched.asked[0] == 1 else None
    batched.vendor.fault = lose_the_errors

    assert batched.harden(banks.plain(4)).counts == {"passed": 3, "filtered_too_easy": 1}
    assert batched.vendor.sizes == [4, 1]


@pytest.mark.slow
def test_giving_up_keeps_a_batch_that_only_a_bad_key_hides(batched):
    batched.vendor.fault = lambda step: error(401, "Incorrect API key") if step == "status" else None
    campaign_id = batched.harden(banks.plain(4)).id

    assert "a batch of 4 calls is out there" in batched.resume(campaign_id, give_up=True).campaign.state_reason

    batched.vendor.fault = lambda step: None
    assert batched.resume(campaign_id).counts == {"passed": 3, "filtered_too_easy": 1}
    assert batched.vendor.sizes == [4]


@pytest.mark.slow
def test_a_cancel_keeps_what_a_held_out_solver_had_finished(batched):
    options = {"solver": "plain-direct", "holdout": "other"}
    records = [each | {"question": f"{each['question']} ({batched.folder.name})"} for each in banks.plain(8)]
    campaign_id = batched.waiting(records, **options).campaign_id
    batched.vendor.work(batched.vendor.jobs[0], 3)

    batched.client.cancel(campaign_id)
    batched.follow(campaign_id)
    batched.vendor.finish()
    batched.harden(records, **options)

    assert batched.vendor.sizes == [8, 5]


@pytest.mark.slow
def test_an_outage_while_waiting_is_shown_and_outlasted(batched):
    batched.vendor.fault = lambda step: outage() if step == "status" else None
    campaign = batched.waiting(banks.plain(4))
    assert "503" in campaign.progress.batch_wait.problem

    batched.vendor.fault = lambda step: error(403, "Not yours to delete") if step == "delete" else None
    batched.vendor.finish()
    run = batched.follow(campaign.campaign_id)

    assert (run.campaign.state, batched.vendor.sizes) == (pb.CAMPAIGN_STATE_COMPLETED, [4])
    assert any("could not be deleted" in warning for warning in run.campaign.warnings)


@pytest.mark.slow
def test_a_batch_that_the_vendor_has_lost_is_sent_again_only_when_a_person_says_so(batched):
    campaign_id = batched.waiting(banks.plain(4)).campaign_id
    batched.vendor.jobs[0].deleted = True
    batched.vendor.finish()

    paused = batched.follow(campaign_id).campaign
    assert "give up on it" in paused.state_reason
    assert paused.pause_cause == pb.PAUSE_CAUSE_ERRORS  # For which the command and the console offer to give up.
    assert batched.vendor.sizes == [4]
    assert batched.resume(campaign_id, give_up=True).counts == {"passed": 3, "filtered_too_easy": 1}


@pytest.mark.slow
def test_a_server_with_no_batch_api_is_refused_before_any_call(batched):
    with pytest.raises(HardbankError, match=r"openai:plain at .* has no batch API"):
        batched.harden(banks.plain(4), holdout="plain", fresh=True)
    assert not batched.model.requests + batched.model.preflights

    capped = batched.harden(banks.plain(4), solver="plain", batch=False, max_calls=0)
    with pytest.raises(HardbankError, match="has no batch API"):
        batched.client.resume(capped.id, batch=True)

    run = batched.harden(banks.plain(4), holdout="plain-direct")
    assert (batched.vendor.sizes, run.campaign.holdout_result.before.count) == ([4], 4)


@pytest.mark.slow
def test_an_agent_that_explores_goes_direct_and_the_user_is_told(batched):
    batched.model.script = roles(solver=lambda request: act(request, "answer", option="B") if request.tools else "B")
    records = [*banks.plain(2, video_id="v1"), *banks.plain(5)[2:]]

    run = batched.harden(records, solver="agent", materials=batched.timeline())

    assert (batched.vendor.sizes, len(batched.direct)) == ([3], 2)
    assert any("service_tier: flex" in warning for warning in run.campaign.warnings)


@pytest.mark.slow
def test_every_model_of_a_calibration_has_its_batch_out_at_once(batched):
    batched.vendor.manual = True
    options = {"solver": ["once", "other"], "batch": True, "fresh": True}
    campaign = batched.client.calibrations.start(batched.bank(banks.plain(6)), **options)

    waiting = next(each for each in batched.client.watch(campaign.campaign_id) if each.progress.batch_wait.batches)
    batched.vendor.finish()

    assert (waiting.progress.batch_wait.batches, batched.vendor.sizes) == (2, [6, 6])
    assert [each.name for each in batched.client.follow(campaign.campaign_id).calibration.models] == [
        "openai:other",
        "openai:scripted",
    ]


@pytest.mark.slow
def test_an_evaluation_in_batches_has_its_pass_rate_and_no_latency(batched):
    batched.vendor.spoil = lambda request: EXPIRE if batched.asked[box(request)] == 1 and box(request) == 0 else None

    report = batched.client.evaluate(batched.bank(banks.plain(8)), target=uuid.uuid4().hex, **batched.options)

    overall = report.metrics.overall
    assert (overall.pass_rate, overall.availability, overall.HasField("latency_ms")) == (0.25, 1, False)
    assert batched.vendor.sizes == [8, 1]


@pytest.mark.slow
def test_captions_go_in_one_batch_and_a_failed_one_is_asked_again(batched):
    videos.write_counter(batched.timeline() / "v1.mp4", 30, rate=1)
    batched.model.script = lambda request: "A light blinks." if "Caption this" in request.text else "A"
    first = iter([outage()])
    batched.vendor.spoil = lambda request: next(first, None)

    run = batched.harden(
        banks.plain(2, video_id="v1"), materials=batched.folder / "materials", captioner="other", fresh=True
    )

    assert (batched.vendor.sizes, batched.direct) == ([3, 1, 2], [])
    assert all("A light blinks." in json.dumps(request) for request in batched.vendor.jobs[-1].lines.values())
    assert run.report.spend_by_role["captioner"].calls == 3


@pytest.mark.slow
def test_a_pilot_asks_directly_and_projects_the_price_of_what_then_goes_in_batches(batched):
    batched.model.script = lambda request: Reply("A", usage={"prompt_tokens": 100, "completion_tokens": 900})

    piloted = batched.harden(banks.plain(12), holdout="priced-direct", pilot=4)
    assert not batched.vendor.submitted
    spent = batched.resume(piloted.id).report.spend_by_role

    assert len(batched.vendor.submitted) == 8
    assert piloted.campaign.pilot.total.likely.cost == pytest.approx(spent["solver"].cost + spent["holdout"].cost)


def test_a_writer_of_questions_from_passages_is_said_to_go_direct(batched):
    bank = batched.bank(banks.plain(1, passage="The pilot carried a map to the harbour, and the baker a rope."))

    estimate = batched.client.estimate(bank, writer="agent", **batched.options)

    assert sum("The writer works in steps" in each for each in estimate.warnings) == 1
    assert "refills" in [part.name for part in estimate.parts]
