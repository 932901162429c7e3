"""A pilot asks a few questions, projects the whole campaign, and leaves it to go on."""

import uuid

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.names import PAUSE_CAUSES, STATES
from hardbank.v1.verdict_pb2 import ModelCall
from hardbank.v1.verdict_store_pb2 import GetSpendRequest, RecordRequest
from tests.contract.test_model_solver import counter
from tests.support import banks
from tests.support.model_server import Reply, error

USAGE = {"prompt_tokens": 100, "completion_tokens": 900}


def test_it_projects_what_the_campaign_then_uses_and_no_question_is_asked_twice(modelled):
    modelled.model.script = lambda request: Reply("A", usage=USAGE)

    piloted = modelled.harden(banks.plain(20), solver="priced", holdout="once-priced", pilot=4)

    pilot = piloted.campaign.pilot
    assert (PAUSE_CAUSES[piloted.campaign.pause_cause], len(modelled.model.requests)) == ("pilot", 8)
    assert (pilot.asked, pilot.questions, pilot.priced, pilot.total.likely.calls) == (4, 20, True, 40)
    assert 0 < pilot.total.low.seconds < pilot.total.likely.seconds < pilot.total.high.seconds

    whole = modelled.harden(banks.plain(20), solver="priced", holdout="once-priced")

    assert (whole.id, STATES[whole.campaign.state], len(modelled.model.requests)) == (piloted.id, "completed", 40)
    spent = whole.report.spend_by_role
    assert pilot.total.likely.cost == pytest.approx(spent["solver"].cost + spent["holdout"].cost)


def test_the_answers_of_an_earlier_pilot_do_not_make_the_next_seem_free(modelled):
    first = modelled.harden(banks.plain(200), fresh=False, pilot=10)

    second = modelled.harden(banks.plain(200), fresh=False, pilot=10, rounds=2)

    assert second.id != first.id and second.campaign.pilot.total.likely.calls >= 80


def test_it_says_when_answers_were_reused(modelled):
    modelled.harden(banks.plain(6), fresh=False)

    pilot = modelled.harden(banks.plain(6), fresh=False, pilot=3, rounds=2).campaign.pilot

    assert pilot.total.likely.calls == 0 and any("reused" in each for each in pilot.assumptions)


def test_a_check_of_the_server_is_not_taken_for_what_a_question_uses(client):
    store, campaign_id = client.stubs.verdict_store, uuid.uuid4().hex
    calls = [
        ModelCall(campaign_id=campaign_id, key=role, role=role, question_id="q", spend={"calls": 1})
        for role in ("solver", "writer", "preflight")
    ]
    store.Record(RecordRequest(model_calls=calls))

    spent = store.GetSpend(GetSpendRequest(campaign_id=campaign_id, question_ids=["q"]))

    assert (spent.total.calls, spent.questions[0].spend.calls) == (3, 2)


@pytest.mark.slow
def test_an_evaluation_and_a_calibration_keep_their_pilots_answers(modelled):
    client, bank, asked = modelled.client, modelled.bank(banks.plain(12)), modelled.model.requests
    plan = {"entries": [{"scenario": "all", "count": 2}]}
    for start in (
        lambda **given: client.evaluations.start(bank, target="piloted", solver="agent", plan=plan, **given),
        lambda **given: client.calibrations.start(bank, solver=["agent", "once"], fresh=True, **given),
    ):
        asked.clear()

        piloted = client.follow(start(pilot=3).campaign_id).campaign
        assert (len(asked), piloted.pilot.total.likely.calls) == (6, 24)
        client.resume(piloted.campaign_id)

        assert (STATES[client.follow(piloted.campaign_id).campaign.state], len(asked)) == ("completed", 24)


def test_refills_are_projected_apart_and_no_question_is_written(modelled):
    modelled.timeline()
    easy = banks.plain(20, video_id="v1", answer="A")

    run = modelled.harden(easy, solver="once", writer="agent", rounds=2, pilot=8)

    bank, refills = run.campaign.pilot.parts
    assert (bank.likely.calls, refills.low.calls, len(modelled.model.requests)) == (20, 0, 8)
    assert 20 < refills.likely.calls <= refills.high.calls


def test_failed_calls_give_their_cause_and_no_projection(modelled):
    modelled.model.script = lambda request: error(400, "the moon is in the way")

    campaign = modelled.harden(banks.plain(20), pilot=4).campaign

    assert (PAUSE_CAUSES[campaign.pause_cause], campaign.HasField("pilot")) == ("errors", False)
    assert "the moon is in the way" in campaign.state_reason
    with pytest.raises(InvalidInputError, match="would seem to be free"):
        modelled.client.resume(campaign.campaign_id, give_up=True)


def test_an_evaluation_whose_pilot_failed_says_that_a_resume_would_not_help(modelled):
    modelled.model.script = lambda request: error(400, "the moon is in the way")

    report = modelled.client.evaluate(modelled.bank(banks.plain(9)), target="unlucky", solver="agent", pilot=4)

    assert "cancel it" in report.campaign.state_reason


@pytest.mark.parametrize(
    ("given", "cause"), [({"pilot": 1}, "from 2 to 500"), ({"pilot": 5, "captioner": "agent"}, "every video")]
)
def test_a_pilot_that_cannot_work_is_refused_before_any_call(modelled, given, cause):
    counter(modelled, 2)
    with pytest.raises(InvalidInputError, match=cause):
        modelled.harden(banks.plain(9, video_id="v1"), **given)
    assert not modelled.model.preflights


def test_a_dry_run_counts_reasoning_and_what_the_checker_is_shown(modelled):
    counter(modelled, 2)
    bank = modelled.bank(banks.plain(4, video_id="v1"))

    estimate = modelled.client.estimate(bank, **modelled.options(solver="once", preset="strict", checker="thinks"))

    check = next(part.forecast.likely for part in estimate.parts if part.name == "key check")
    assert check.output_tokens > 1000 * (check.calls - 1) and check.input_tokens > 5000 * (check.calls - 1) > 0
