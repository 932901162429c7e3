"""Reminders and expiry of a stopped campaign, as rules over a given time."""

from datetime import UTC, datetime, timedelta

import pytest

from hardbank.services.orchestrator.campaign import expiry, lifecycle
from hardbank.shared.names import STATES
from hardbank.v1 import campaign_pb2, review_pb2
from hardbank.v1.verdict_pb2 import URGENCY_CRITICAL, URGENCY_NORMAL

START = datetime(2030, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


def stopped(state=campaign_pb2.CAMPAIGN_STATE_PAUSED, lifetime=30 * DAY, **fields):
    campaign = campaign_pb2.Campaign(campaign_id="c-1", state=state, checkpoint_lifetime=lifetime, **fields)
    expiry.update_times(campaign, START)
    return campaign


def reminders(campaign, days):
    sent = {}
    for day in days:
        if tier := expiry.reminder_due(campaign, [3, 7, 14], START + day * DAY):
            campaign.reminded_days = sent[day] = tier
            expiry.update_times(campaign, START + day * DAY)
    return sent


def test_each_tier_reminds_once_and_downtime_sends_only_the_highest():
    assert reminders(stopped(), range(30)) == {3: 3, 7: 7, 14: 14}
    assert reminders(stopped(), [2, 9, 10]) == {9: 7}


def test_running_again_restarts_the_clocks():
    campaign = stopped()
    reminders(campaign, [20])
    assert [expiry.is_expired(campaign, START + days * DAY) for days in (29, 30)] == [False, True]

    for state in (campaign_pb2.CAMPAIGN_STATE_RUNNING, campaign_pb2.CAMPAIGN_STATE_WAITING_FOR_REVIEW):
        campaign.state = state
        expiry.update_times(campaign, START + 20 * DAY)

    assert not expiry.is_expired(campaign, START + 49 * DAY)
    assert reminders(campaign, range(20, 25)) == {23: 3}


@pytest.mark.parametrize("state", STATES, ids=STATES.get)
def test_only_an_unfinished_stopped_campaign_expires_and_a_failed_one_reminds_nobody(state):
    campaign, later = stopped(state), START + 30 * DAY

    assert expiry.is_expired(campaign, later) == (STATES[state] in ("paused", "waiting_for_review", "failed"))
    assert expiry.reminder_due(campaign, [3], later) == 3 * (STATES[state] in ("paused", "waiting_for_review"))


def test_with_no_lifetime_it_never_expires():
    assert not expiry.is_expired(stopped(lifetime=None), START + 10_000 * DAY)


def test_it_expires_once_and_says_since_when_it_was_stopped():
    campaign, later = stopped(), START + 31 * DAY

    lifecycle.expire(campaign)
    expiry.update_times(campaign, later)

    assert (STATES[campaign.state], expiry.is_expired(campaign, later)) == ("expired", False)
    assert "since 2030-01-01" in campaign.state_reason


def count(number, urgency=URGENCY_NORMAL, purpose=review_pb2.REVIEW_PURPOSE_HOLD, state=review_pb2.REVIEW_STATE_OPEN):
    return review_pb2.ReviewCount(count=number, urgency=urgency, purpose=purpose, state=state)


PAUSED = {"pause_cause": campaign_pb2.PAUSE_CAUSE_BUDGET}
WAITING = {"state": campaign_pb2.CAMPAIGN_STATE_WAITING_FOR_REVIEW, "lifetime": None}
HOLD_NOTHING_UP = [count(5, purpose=review_pb2.REVIEW_PURPOSE_AUDIT), count(5, state=review_pb2.REVIEW_STATE_DECIDED)]


@pytest.mark.parametrize(
    ("fields", "counts", "waits_for"),
    [
        (PAUSED, [], "someone to resume it (pause cause: budget). It expires on 2030-01-31."),
        (
            PAUSED | {"lifetime": None},
            [count(1)],
            "someone to resume it (pause cause: budget) and 1 review (1 normal).",
        ),
        (WAITING, [count(2), count(1, URGENCY_CRITICAL), *HOLD_NOTHING_UP], "3 reviews (1 critical, 2 normal)."),
        (WAITING, HOLD_NOTHING_UP, "a server to go on with it."),
    ],
)
def test_a_reminder_says_what_it_waits_for_and_never_quotes_a_model(fields, counts, waits_for):
    reminder = expiry.reminder(stopped(state_reason="The model said: secret", **fields), 3, counts, START + 4 * DAY)

    assert reminder["summary"] == f"Campaign c-1 has waited 4 days for {waits_for}"
    assert (reminder["days"], reminder["tier"], "secret" in str(reminder)) == (4, 3, False)
