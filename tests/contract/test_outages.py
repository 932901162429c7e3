"""Agents and models that die, hang or send bad replies: how soon they get no more calls, and what is charged."""

import itertools
import json
import socket
import time

import pytest

from hardbank.clients.presentation.labels import cost_lines
from hardbank.shared.names import GATE_CAUSES, PAUSE_CAUSES, STATES
from tests.support import banks
from tests.support.agent import Raw
from tests.support.hardened import Hardened
from tests.support.model_server import HANG_UP, error, outage
from tests.support.scripts import roles
from tests.support.videos import write_counter

DOWN = Raw(503, headers={"Retry-After": 0})


def failing(calls, reply):
    """A script that fails on the calls with these numbers."""
    numbers = itertools.count()
    return lambda request: reply if next(numbers) in calls else "A"


def stopped_by(run):
    return STATES[run.campaign.state], PAUSE_CAUSES.get(run.campaign.pause_cause)


@pytest.mark.slow
class TestOwnAgent:
    def test_a_dead_one_pauses_the_run_and_a_resume_rides_out_a_short_outage(self, modelled, agent):
        agent.script = failing(range(10, 10**6), DOWN)
        campaign = modelled.client.start(modelled.bank(banks.plain(200)), **modelled.options(solver=agent.url))
        seen = list(modelled.client.watch(campaign.campaign_id))
        run = Hardened(modelled.client, modelled.client.report(campaign.campaign_id))

        assert stopped_by(run) == ("paused", "errors")
        assert "has stopped answering" in run.campaign.state_reason
        assert "HTTP 503" in run.campaign.state_reason
        assert len(agent.requests) <= 70
        assert run.counts["undecided"] == 190
        assert (run.report.spend.calls, run.report.spend.failed_calls) == (
            len(agent.requests),
            len(agent.requests) - 10,
        )
        assert all(each.progress.last_failure == "HTTP 503" for each in seen if each.progress.failed_calls)

        agent.script = failing(range(10, 52), DOWN)
        assert stopped_by(modelled.resume(run)) == ("completed", None)

    def test_a_long_run_of_broken_questions_is_no_outage_even_at_the_start(self, modelled, agent):
        agent.script = lambda request: Raw(400) if int(request["question_id"][1:]) < 130 else "A"

        run = modelled.harden(banks.plain(150), solver=agent.url)
        again = modelled.resume(run)

        assert run.counts["undecided"] == again.counts["undecided"] == 130
        assert "stopped answering" not in run.campaign.state_reason + again.campaign.state_reason
        assert modelled.resume(run, give_up=True).counts["unanswered"] == 130

    def test_an_evaluation_ends_and_fails_the_gate_even_if_it_answered_enough(self, modelled, agent):
        agent.script = failing(range(20, 10**6), DOWN)

        bank = modelled.bank(banks.plain(200))
        report = modelled.client.evaluate(bank, target=agent.url, solver=agent.url, min_availability=0.05)

        assert STATES[report.campaign.state] == "completed"
        assert (report.metrics.overall.answered, report.metrics.overall.availability) == (20, pytest.approx(0.1))
        assert len(agent.requests) <= 80
        assert (report.metrics.overall.errors, report.metrics.overall.given_up) == (180, 180)
        (warning,) = (each for each in report.campaign.warnings if "attempts" in each)
        assert "180 attempts got no further call" in warning
        assert "HTTP 503" in warning
        assert cost_lines(report)["Attempts"] == "20 made, 0 reused, 180 given up"
        assert [GATE_CAUSES[each.cause] for each in report.comparison.gate.failures] == ["cut_short"]

    def test_a_pause_waits_for_a_slow_call_and_then_cuts_off_one_that_hangs(self, modelled, agent):
        agent.hold_after(0)
        options = modelled.options(solver=agent.url, concurrency=2)
        campaign_id = modelled.client.start(modelled.bank(banks.plain(5)), **options).campaign_id
        agent.wait_for(2)
        modelled.client.pause(campaign_id)
        time.sleep(3)  # Past the server's pause_seconds.
        agent.release()
        spend = modelled.client.follow(campaign_id).spend
        assert (spend.calls, spend.failed_calls) == (2, 0)

        agent.hold_after(3)
        modelled.client.resume(campaign_id)
        agent.wait_for(5)
        modelled.client.pause(campaign_id)
        report = modelled.client.follow(campaign_id)
        assert (STATES[report.campaign.state], report.spend.calls, report.spend.failed_calls) == ("paused", 5, 2)

    def test_a_dead_panel_member_pauses_a_calibration(self, modelled, agent):
        agent.script = failing(range(5, 10**6), Raw(200, b"<html>"))

        report = modelled.client.calibrate(modelled.bank(banks.plain(100)), solver=[agent.url, "agent"], fresh=True)

        assert PAUSE_CAUSES[report.campaign.pause_cause] == "errors"
        assert f"{agent.url} has stopped answering" in report.campaign.state_reason
        assert len(agent.requests) <= 65
        assert not report.calibration.models

    def test_a_dead_checker_passes_nothing_even_after_giving_up(self, modelled, agent):
        agent.script = lambda request: Raw(401)

        run = modelled.harden(banks.plain(60, answer="B"), checker=agent.url)

        assert stopped_by(run) == ("paused", "errors")
        assert f"{agent.url} has stopped answering" in run.campaign.state_reason
        assert run.counts == {"undecided": 60}
        assert not modelled.resume(run, give_up=True).final

    def test_a_cancel_cuts_off_calls_that_hang_and_charges_them(self, modelled, agent):
        agent.hold_after(0)
        options = modelled.options(solver=agent.url, concurrency=2)
        campaign_id = modelled.client.start(modelled.bank(banks.plain(5)), **options).campaign_id
        agent.wait_for(2)
        modelled.client.cancel(campaign_id)

        report = modelled.client.follow(campaign_id)

        assert (STATES[report.campaign.state], report.overall.verdicts["undecided"]) == ("cancelled", 5)
        assert (report.spend.calls, report.spend.failed_calls) == (2, 2)

    def test_a_refused_connection_is_a_failure_and_no_call(self, modelled):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            for scheme in ("http", "grpc"):
                solver = f"{scheme}://127.0.0.1:{unused.getsockname()[1]}"
                spend = modelled.harden(banks.plain(1), solver=solver).report.spend
                assert (spend.calls, spend.failed_calls) == (0, 3)

    def test_a_cap_counts_bad_replies_and_the_usage_that_they_declare(self, modelled, agent):
        usage = json.dumps({"answer": 3, "usage": {"input_tokens": 7}}).encode()
        replies = itertools.cycle([Raw(200, usage), Raw(500, usage, DOWN.headers)])
        agent.script = lambda request: next(replies)

        run = modelled.harden(banks.plain(50), solver=agent.url, concurrency=2, max_calls=10)

        spend, sent = run.report.spend, len(agent.requests)
        assert stopped_by(run) == ("paused", "budget")
        assert 10 <= sent <= 11
        assert (spend.calls, spend.failed_calls, spend.input_tokens) == (sent, sent, 7 * sent)
        assert cost_lines(run.report)["Failed calls"].startswith(f"{sent} (solver {sent})")


@pytest.mark.slow
class TestModel:
    def test_a_dead_one_pauses_the_run_even_if_it_answers_short_requests(self, modelled):
        modelled.model.script = failing(range(5, 10**6), outage())

        run = modelled.harden(banks.plain(100))

        assert stopped_by(run) == ("paused", "errors")
        assert "has stopped answering" in run.campaign.state_reason
        assert len(modelled.model.requests) <= 100

    def test_a_dead_writer_pauses_the_run_and_no_question_skips_its_mirror(self, modelled):
        modelled.timeline()
        modelled.model.script = roles(mirror=lambda request: outage())
        records = [banks.temporal(f"t{number}") for number in range(30)]
        for record in records:
            record["question"] += f" ({record['question_id']})"
        modelled.model.refuse = lambda request: (
            any(each.schema == "MirrorReply" for each in modelled.model.requests)
            and request.schema != "Choice"
            and outage()
        )

        run = modelled.harden(records, solver="once", writer="agent")

        assert stopped_by(run) == ("paused", "errors")
        assert "has stopped answering" in run.campaign.state_reason
        assert run.counts == {"undecided": 30}
        assert run.report.spend_by_role["writer"].failed_calls <= 40

    def test_a_dead_captioner_pauses_the_run_before_any_question(self, modelled):
        modelled.materials.mkdir()
        write_counter(modelled.materials / "v1.mp4", 300, rate=1)
        modelled.model.script = failing(range(1, 10**6), outage())

        run = modelled.harden(banks.plain(1, video_id="v1"), solver="once", captioner="agent")

        assert (stopped_by(run), run.entries) == (("paused", "errors"), {})
        assert run.report.spend_by_role["captioner"].failed_calls <= 60

    def test_a_short_outage_costs_no_question_even_one_call_at_a_time(self, modelled):
        numbers = itertools.count()
        modelled.model.refuse = lambda request: modelled.model.requests and 2 <= next(numbers) < 7 and outage()

        assert stopped_by(modelled.harden(banks.plain(6), concurrency=1)) == ("completed", None)

    def test_broken_questions_are_no_outage(self, modelled):
        records = banks.plain(50)
        for record in records[5:45]:
            record["question"] += " (broken)"
        modelled.model.script = lambda request: outage() if "(broken)" in request.text else "A"

        assert modelled.harden(records).counts["undecided"] == 40

    def test_a_cap_counts_every_kind_of_failure(self, modelled):
        declared = Raw(200, json.dumps({"usage": {"prompt_tokens": 10**6, "completion_tokens": 5}}).encode())
        replies = itertools.chain([declared], itertools.cycle([HANG_UP, outage(), error(400), Raw(200, b"<html>")]))
        modelled.model.script = lambda request: next(replies)

        run = modelled.harden(banks.plain(50), concurrency=2, max_calls=10)

        sent = len(modelled.model.requests) + len(modelled.model.preflights)
        assert stopped_by(run) == ("paused", "budget")
        assert 10 <= sent == run.report.spend.calls <= 11
        assert run.report.spend.failed_calls == len(modelled.model.requests)
        assert run.report.spend.input_tokens > 10**6

    def test_a_preflight_stops_at_the_cap_and_is_finished_before_any_question(self, modelled):
        modelled.timeline()

        run = modelled.harden([banks.plain(1)[0] | {"video_id": "v1"}], max_calls=1)

        assert stopped_by(run) == ("paused", "budget")
        assert (len(modelled.model.preflights), modelled.model.requests, run.counts) == (1, [], {"undecided": 1})

        campaign = modelled.resume(run, max_calls=100).campaign
        assert campaign.solver.native_tools
        assert modelled.model.requests[0].tools
