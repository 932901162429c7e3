"""What may happen to a review request, as rules over a given time."""

from datetime import UTC, datetime, timedelta

import pytest

from hardbank.services.review import rules
from hardbank.shared.errors import HardbankError, InvalidInputError
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.verdict_pb2 import URGENCY_CRITICAL, URGENCY_HIGH, URGENCY_NORMAL
from tests.support import banks

START = datetime(2030, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
DEADLINES = {URGENCY_NORMAL: 24 * HOUR, URGENCY_HIGH: 4 * HOUR, URGENCY_CRITICAL: HOUR}
APPROVE, REJECT, MODIFY = pb.REVIEW_ACTION_APPROVE, pb.REVIEW_ACTION_REJECT, pb.REVIEW_ACTION_MODIFY
HOLD, FLAG, AUDIT = pb.REVIEW_PURPOSE_HOLD, pb.REVIEW_PURPOSE_FLAG, pb.REVIEW_PURPOSE_AUDIT
(RECORD,) = banks.plain(1, video_id="v1")


def opened(urgency=URGENCY_NORMAL, question=RECORD, **fields):
    entry = {"question": question, "question_hash": "h"}
    review = pb.Review(review_id="r-1", campaign_id="c-1", etag="1", urgency=urgency, entry=entry, **fields)
    rules.begin(review, DEADLINES, START)
    return review


def decide(review, action=REJECT, reviewer="ada", now=START, **fields):
    return rules.decision_on(review, pb.CompleteReviewRequest(action=action, **fields), reviewer, now)


def refusal(rule, *arguments, **fields):
    """The error's reason, or None when the rule allows it."""
    try:
        rule(*arguments, **fields)
    except HardbankError as error:
        return error.reason
    return None


def hours(timestamp):
    return (timestamp.ToDatetime(UTC) - START) / HOUR


def test_an_overdue_request_escalates_step_by_step_and_stays_open():
    review = pb.Review(urgency=URGENCY_NORMAL)
    rules.begin(review, DEADLINES, START)
    steps = []
    while review.HasField("escalate_time"):
        now = review.escalate_time.ToDatetime(UTC)
        rules.escalate(review, DEADLINES, now)
        steps.append(((now - START) / HOUR, review.urgency))

    assert steps == [(24, URGENCY_HIGH), (28, URGENCY_CRITICAL), (29, URGENCY_CRITICAL)]
    assert review.state == pb.REVIEW_STATE_OPEN
    assert [rules.as_of(review, START + hours * HOUR).overdue for hours in (23, 24)] == [False, True]


def test_an_audit_has_no_deadline():
    review = pb.Review(urgency=URGENCY_NORMAL, purpose=pb.REVIEW_PURPOSE_AUDIT)
    rules.begin(review, DEADLINES, START)

    assert not review.HasField("escalate_time")
    assert not rules.as_of(review, START + 100 * DAY).overdue


@pytest.mark.parametrize(
    ("first", "again", "at_hour", "urgency", "due"),
    [
        (URGENCY_NORMAL, URGENCY_NORMAL, 2, URGENCY_NORMAL, 24),
        (URGENCY_NORMAL, URGENCY_HIGH, 2, URGENCY_HIGH, 6),
        (URGENCY_NORMAL, URGENCY_CRITICAL, 2, URGENCY_CRITICAL, 3),
        (URGENCY_NORMAL, URGENCY_HIGH, 23, URGENCY_HIGH, 24),
        (URGENCY_CRITICAL, URGENCY_NORMAL, 0, URGENCY_CRITICAL, 1),
    ],
)
def test_a_repeated_request_can_bring_the_deadline_forward_and_never_back(first, again, at_hour, urgency, due):
    review = opened(first, priority=5)

    rules.merge(review, pb.Review(urgency=again, priority=1), DEADLINES, START + at_hour * HOUR)

    assert (review.urgency, hours(review.due_time), hours(review.escalate_time)) == (urgency, due, due)
    assert review.priority == 5


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [
        (FLAG, HOLD, (HOLD, "New. Also: Old.", "new")),
        (HOLD, FLAG, (HOLD, "Old.", "h")),
        (HOLD, HOLD, (HOLD, "Old.", "h")),
        (FLAG, FLAG, (FLAG, "Old.", "h")),
    ],
)
def test_a_request_becomes_a_hold_once_a_campaign_waits_on_it(first, again, expected):
    review = opened(purpose=first, reason="Old.")

    rules.merge(review, pb.Review(purpose=again, reason="New.", entry={"question_hash": "new"}), DEADLINES, START)

    assert (review.purpose, review.reason, review.entry.question_hash) == expected


def test_the_queue_is_by_urgency_and_then_priority_with_room_for_age():
    priorities = (2**31 - 1, 1, 0, -1, -(2**31))
    queue = [opened(urgency, priority=each) for urgency in sorted(DEADLINES, reverse=True) for each in priorities]

    ends = [rules.rank(review) + age for review in queue for age in (0, 2**29 - 1)]

    assert ends == sorted(set(ends))
    assert 0 <= ends[0] < ends[-1] < 2**63


def claimed(reviewer, at=START):
    review = opened()
    rules.claim(review, reviewer, HOUR, at)
    return review


def closed(decision):
    review = claimed("bo")
    rules.close(review, decision)
    return review


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        pytest.param(opened, None, id="open"),
        pytest.param(lambda: claimed("ada"), None, id="her own claim"),
        pytest.param(lambda: claimed("bo"), "CLAIMED", id="another's claim"),
        pytest.param(lambda: claimed("bo", START - HOUR), None, id="a claim that has run out"),
        pytest.param(lambda: closed(decide(opened())), "ALREADY_DECIDED", id="decided"),
        pytest.param(lambda: closed(None), "WITHDRAWN", id="withdrawn"),
    ],
)
def test_only_an_open_request_that_nobody_else_holds_can_be_claimed_or_decided(make, expected):
    assert refusal(rules.claim, make(), "ada", HOUR, START) == expected
    assert refusal(decide, make()) == expected


@pytest.mark.parametrize(
    ("duration", "expected"),
    [(-HOUR, "BAD_DURATION"), (timedelta(), "BAD_DURATION"), (DAY, None), (DAY + HOUR, "BAD_DURATION")],
)
def test_a_claim_lasts_at_most_a_day(duration, expected):
    assert refusal(rules.claim, opened(), "ada", duration, START) == expected


@pytest.mark.parametrize(("reviewer", "holder"), [("ada", ""), ("bo", "ada")])
def test_only_its_holder_releases_a_claim(reviewer, holder):
    review = claimed("ada")

    rules.release(review, reviewer)

    assert (review.claimed_by, review.HasField("claim_expire_time")) == (holder, bool(holder))


@pytest.mark.parametrize("decision", [None, pb.ReviewDecision(action=APPROVE)], ids=["withdrawn", "decided"])
def test_a_closed_request_is_unclaimed_and_never_overdue(decision):
    review = closed(decision)

    assert (review.claimed_by, review.HasField("escalate_time")) == ("", False)
    assert review.HasField("decision") == (decision is not None)
    assert not rules.as_of(review, START + 9 * DAY).overdue


@pytest.mark.parametrize(("etag", "expected"), [("", None), ("1", None), ("0", "STALE_ETAG")])
def test_a_decision_on_an_older_reading_is_refused(etag, expected):
    assert refusal(decide, opened(), etag=etag) == expected


def test_a_decision_says_who_decided_what_and_when():
    decision = decide(opened(), notes=" Two are right. ", answer={"letters": ["A", "D"]}, now=START + HOUR)

    assert decision == pb.ReviewDecision(
        review_id="r-1",
        campaign_id="c-1",
        question_hash="h",
        action=REJECT,
        reviewer="ada",
        notes="Two are right.",
        answer={"letters": ["A", "D"]},
        create_time=START + HOUR,
    )


@pytest.mark.parametrize(
    ("action", "fields", "cause"),
    [
        (0, {}, "must be approve, reject or modify"),
        (MODIFY, {}, "needs the changed question"),
        (APPROVE, {"question": RECORD | {"answer": "B"}}, "no other action takes one"),
        (REJECT, {"question": RECORD | {"answer": "B"}}, "no other action takes one"),
        (MODIFY, {"question": RECORD}, "changes nothing"),
        (MODIFY, {"question": RECORD | {"video_id": "v2"}}, "changes nothing"),
        (MODIFY, {"question": RECORD | {"answer": "Z"}}, "names none"),
        (MODIFY, {"question": RECORD | {"question": " "}}, "no text"),
        (MODIFY, {"question": RECORD | {"mirror": {"question": "Not?", "options": "a", "answer": "A"}}}, "mirror"),
        (REJECT, {"notes": "x" * 4001}, "4,000 characters"),
        (REJECT, {"answer": {"letters": ["E"]}}, "names no option"),
    ],
)
def test_a_bad_decision_is_refused_with_its_cause(action, fields, cause):
    review = opened()

    with pytest.raises(InvalidInputError, match=cause):
        decide(review, action, **fields)
    assert review == opened()


def test_the_longest_notes_and_an_answer_of_every_option_are_allowed():
    assert refusal(decide, opened(), notes="x" * 4000, answer={"letters": list("ABCD")}) is None


def test_a_question_with_no_key_cannot_be_approved():
    review = opened(question=RECORD | {"answer": ""})

    assert [refusal(decide, review, action) for action in (APPROVE, REJECT)] == ["BAD_QUESTION", None]


def test_an_edit_replaces_the_content_and_keeps_the_other_fields():
    review = opened(question=banks.with_mirror(RECORD) | {"evidence": [{"text": "A red box."}]})
    content = {"question": "Which hue?", "options": ["pink", "grey"], "answer": "B"}

    decision = decide(review, MODIFY, question=content | {"question_id": "other", "video_id": "v2"})

    assert [decision.question] == banks.messages([RECORD | content])
