"""A pilot asks a few questions, projects the whole campaign, and leaves it to go on."""

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.names import PAUSE_CAUSES, STATES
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
