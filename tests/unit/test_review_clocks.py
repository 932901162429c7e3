"""Deadlines, reminders and expiry as rules over a given time."""

from datetime import UTC, datetime, timedelta

from hardbank.services.orchestrator.campaign import expiry
from hardbank.services.review import rules
from hardbank.v1 import campaign_pb2, review_pb2
from hardbank.v1.verdict_pb2 import URGENCY_CRITICAL, URGENCY_HIGH, URGENCY_NORMAL

START = datetime(2030, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
DEADLINES = {URGENCY_NORMAL: 24 * HOUR, URGENCY_HIGH: 4 * HOUR, URGENCY_CRITICAL: HOUR}


def paused():
    campaign = campaign_pb2.Campaign(state=campaign_pb2.CAMPAIGN_STATE_PAUSED, checkpoint_lifetime=30 * DAY)
    expiry.keep_time(campaign, START)
    return campaign


def reminders(campaign, days):
    sent = {}
    for day in days:
        if tier := expiry.reminder_due(campaign, [3, 7, 14], START + day * DAY):
            campaign.reminded_days = sent[day] = tier
            expiry.keep_time(campaign, START + day * DAY)
    return sent


def test_an_overdue_request_escalates_step_by_step_and_stays_open():
    review = review_pb2.Review(urgency=URGENCY_NORMAL)
    rules.begin(review, DEADLINES, START)
    steps = []
    while review.HasField("escalate_time"):
        now = review.escalate_time.ToDatetime(UTC)
        rules.escalate(review, DEADLINES, now)
        steps.append(((now - START) / HOUR, review.urgency))

    assert steps == [(24, URGENCY_HIGH), (28, URGENCY_CRITICAL), (29, URGENCY_CRITICAL)]
    assert review.state == review_pb2.REVIEW_STATE_OPEN
    assert [rules.as_of(review, START + hours * HOUR).overdue for hours in (23, 24)] == [False, True]


def test_an_audit_has_no_deadline():
    review = review_pb2.Review(urgency=URGENCY_NORMAL, purpose=review_pb2.REVIEW_PURPOSE_AUDIT)
    rules.begin(review, DEADLINES, START)

    assert not review.HasField("escalate_time")
    assert not rules.as_of(review, START + 100 * DAY).overdue


def test_each_tier_reminds_once_and_downtime_sends_only_the_highest():
    assert reminders(paused(), range(30)) == {3: 3, 7: 7, 14: 14}
    assert reminders(paused(), [2, 9, 10]) == {9: 7}


def test_running_again_restarts_the_clocks():
    campaign = paused()
    reminders(campaign, [20])
    assert [expiry.is_expired(campaign, START + days * DAY) for days in (29, 30)] == [False, True]

    for state in (campaign_pb2.CAMPAIGN_STATE_RUNNING, campaign_pb2.CAMPAIGN_STATE_WAITING_FOR_REVIEW):
        campaign.state = state
        expiry.keep_time(campaign, START + 20 * DAY)

    assert not expiry.is_expired(campaign, START + 49 * DAY)
    assert reminders(campaign, range(20, 25)) == {23: 3}
