"""The Review service, through real gRPC."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import pytest

from hardbank.clients.sdk import InvalidInputError, NotFoundError, PreconditionError, StaleError
from hardbank.shared.domain.reviews import ACTIONS, STATES, URGENCIES
from hardbank.v1 import review_pb2 as pb
from hardbank.v1.question_pb2 import Question
from tests.support.processes import COMMAND
from tests.support.reviews import doubted, unique


def edited(review, **changes):
    question = review.entry.question
    return Question(**{"question": question.question, "options": question.options, "answer": question.answer} | changes)


def test_a_request_holds_its_question_and_has_a_deadline_by_urgency(client):
    mirror = {"question": "Which is it not?", "options": ["red", "green"], "answer": "B"}
    fields = {"mirror": mirror, "evidence": [{"start": 1, "end": 2, "text": "A red box."}]}
    made = [doubted(client, urgency=urgency, fields=fields) for urgency in URGENCIES.values()]

    assert [(each.due_time.seconds - each.create_time.seconds) / 3600 for each in made] == [24, 4, 1]
    read = client.reviews.get(made[0].review_id)
    assert (read.mirror.answer, read.entry.question.evidence[0].text) == ("B", "A red box.")
    assert (read.reason, STATES[read.state], read.overdue) == ("Two options may be right.", "open", False)


def test_the_same_open_request_is_never_made_twice_but_can_grow_more_urgent(client):
    question = Question(**unique()[0])
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda n: client.reviews.request(question, f"Doubt {n}").review_id, range(8)))

    urgent = client.reviews.request(question, "Unsafe", urgency="critical")
    again = client.reviews.request(question, "No hurry")

    assert ids == {urgent.review_id} == {again.review_id}
    assert URGENCIES[again.urgency] == "critical"
    assert again.due_time.seconds - again.create_time.seconds < 2 * 3600


def test_the_queue_is_by_urgency_then_priority_then_age_on_every_page(client, stubs):
    name = uuid.uuid4().hex
    asked = [("normal", 0), ("critical", -(2**31)), ("normal", 2**31 - 1), ("high", 0), ("normal", 0), ("normal", -1)]
    ids = [doubted(client, question_id=name, urgency=urgency, priority=n).review_id for urgency, n in asked]

    listed, request = [], pb.ListReviewsRequest(question_id=name, page_size=2)
    for _ in range(3):
        page = stubs.review.ListReviews(request)
        listed += [each.review_id for each in page.reviews]
        request.page_token = page.next_page_token

    assert (listed, request.page_token) == ([ids[at] for at in (1, 3, 2, 0, 4, 5)], "")
    client.reviews.complete(ids[0], "reject")
    assert [each.review_id for each in client.reviews.list(question_id=name, urgency="high")] == [ids[3]]
    assert [each.review_id for each in client.reviews.list(question_id=name, state="decided")] == [ids[0]]
    assert len(list(client.reviews.list(question_id=name))) == 5
    assert not list(client.reviews.list(question_id=name, overdue=True))
    for at in (1, 4):
        client.reviews.complete(ids[at], "approve")
    request = pb.ListReviewsRequest(question_id=name, by_decision=True, page_size=2)
    request.page_token = (first := stubs.review.ListReviews(request)).next_page_token
    listed = [*first.reviews, *stubs.review.ListReviews(request).reviews]
    assert [each.review_id for each in listed] == [ids[4], ids[1], ids[0]]


def test_the_queue_can_be_by_urgency_then_deadline(client, stubs, harden):
    name = uuid.uuid4().hex
    run = harden(unique(1, question_id=name))
    audit = client.reviews.request(name, "A sample.", campaign_id=run.id, purpose="audit").review_id
    asked = [("normal", 0), ("normal", 9), ("critical", -9), ("high", 0)]
    ids = [doubted(client, question_id=name, urgency=urgency, priority=n).review_id for urgency, n in asked]

    listed, request = [], pb.ListReviewsRequest(question_id=name, by_deadline=True, page_size=2)
    for _ in range(3):
        page = stubs.review.ListReviews(request)
        listed += [each.review_id for each in page.reviews]
        request.page_token = page.next_page_token

    assert listed == [ids[2], ids[3], ids[0], ids[1], audit]


def test_twenty_concurrent_decisions_record_exactly_one(client, harden):
    run = harden(unique(2))
    review = client.reviews.request("q1", "Is it green?", campaign_id=run.id)
    together = threading.Barrier(20)

    def decide(number):
        together.wait()
        try:
            return client.reviews.complete(review.review_id, ("approve", "reject")[number % 2], reviewer=f"r{number}")
        except PreconditionError as error:
            return error

    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(decide, range(20)))

    (won,) = (each for each in results if isinstance(each, pb.Review))
    told = {(each.reason, str(each).rpartition(" by ")[2]) for each in results if each is not won}
    assert told == {("ALREADY_DECIDED", won.decision.reviewer)}
    assert client.reviews.get(review.review_id).decision == won.decision
    spans = [each for each in client.explain(run.id, "q1").decisions if each.service == "review"]
    assert [each.name for each in spans] == ["review_requested", "review_completed"]
    assert {each.trace_id for each in spans} == {run.campaign.trace_id}


def test_a_repeated_call_returns_its_decision_and_a_stale_etag_is_refused(client, stubs):
    review = doubted(client)
    claimed = client.reviews.claim(review.review_id, reviewer="ada")
    request = pb.CompleteReviewRequest(
        review_id=review.review_id, action=pb.REVIEW_ACTION_APPROVE, reviewer="ada", request_id=uuid.uuid4().hex
    )

    with pytest.raises(StaleError) as refusal:
        client.reviews.complete(review.review_id, "approve", reviewer="ada", etag=review.etag)
    assert refusal.value.__cause__.code() == grpc.StatusCode.ABORTED
    request.etag = claimed.etag
    assert stubs.review.CompleteReview(request) == stubs.review.CompleteReview(request)


def test_a_claim_keeps_others_off_until_it_is_released_or_runs_out(client):
    review_id = doubted(client).review_id
    client.reviews.claim(review_id, reviewer="ada")

    assert client.reviews.release(review_id, reviewer="bo").claimed_by == "ada"
    with pytest.raises(PreconditionError, match="claimed by ada"):
        client.reviews.claim(review_id, reviewer="bo")
    with pytest.raises(PreconditionError, match="claimed by ada"):
        client.reviews.complete(review_id, "reject", reviewer="bo")
    with pytest.raises(InvalidInputError, match="24 hours"):
        client.reviews.claim(review_id, reviewer="ada", duration=timedelta.max // 1000)
    client.reviews.release(review_id, reviewer="ada")
    client.reviews.claim(review_id, reviewer="cy", duration=timedelta(microseconds=1))

    decision = client.reviews.complete(review_id, "reject", reviewer="bo", notes="No.", answer=[]).decision
    assert (ACTIONS[decision.action], decision.reviewer, decision.notes) == ("reject", "bo", "No.")
    assert decision.HasField("answer")


@pytest.mark.parametrize(
    ("action", "changes", "extra", "cause"),
    [
        ("modify", {"answer": "Z"}, {}, "names none"),
        ("reject", None, {"answer": ["E"]}, "names no option"),
        ("aprove", None, {}, 'Did you mean "approve"'),
    ],
)
def test_a_bad_decision_is_refused_and_leaves_the_request_open(client, action, changes, extra, cause):
    review = doubted(client)
    question = None if changes is None else edited(review, **changes)

    with pytest.raises(InvalidInputError, match=cause):
        client.reviews.complete(review.review_id, action, question=question, **extra)
    assert client.reviews.get(review.review_id) == review


def test_a_question_with_no_usable_key_must_be_mended_and_keeps_its_other_fields(client):
    review = doubted(client, fields={"answer": "", "video_id": "v1"})

    with pytest.raises(InvalidInputError, match="it has no key"):
        client.reviews.complete(review.review_id, "approve")
    done = client.reviews.complete(review.review_id, "modify", question=edited(review, answer="C", video_id="v2"))

    assert (done.decision.question.answer, done.decision.question.video_id) == ("C", "v1")
    assert done.entry == review.entry


def test_bad_requests_are_refused(client, stubs):
    question = Question(**unique()[0])

    with pytest.raises(InvalidInputError, match="needs a reason"):
        client.reviews.request(question, " ")
    with pytest.raises(InvalidInputError, match="campaign_id with a question_id"):
        client.reviews.request("q0", "Why?")
    with pytest.raises(NotFoundError, match="no question"):
        client.reviews.request("q0", "Why?", campaign_id="c-none")
    with pytest.raises(PreconditionError, match="pending_review"):
        client.reviews.request(question, "Why?", purpose="hold")
    with pytest.raises(NotFoundError, match="no review"):
        client.reviews.get("r-none")
    with pytest.raises(grpc.RpcError, match="reviewer's name"):
        stubs.review.CompleteReview(pb.CompleteReviewRequest(review_id=doubted(client).review_id, action=1))


def test_the_commands_list_show_and_complete(client, hardbank, server):
    name = uuid.uuid4().hex
    review_id = doubted(client, question_id=name, fields={"options": ["red", "\x1b[2Jgreen", "blue"]}).review_id
    hardbank.env["HARDBANK_SERVER"] = server

    (listed,) = hardbank("review", "list", "--question", name, "--json").json
    assert list(listed.items())[:4] == [
        ("review_id", review_id),
        ("question_id", name),
        ("urgency", "normal"),
        ("reason", "Two options may be right."),
    ]
    edit = ("--option", "A=", "--option", "D=pink", "--answer", "blue", "--reviewer", "ada")
    done = hardbank("review", "complete", review_id, "--action", "modify", *edit, "--json").json
    assert (done["new_version"]["options"][1:], done["new_version"]["answer"]) == (["B. blue", "C. pink"], "B")
    shown = hardbank("review", "show", review_id).stdout
    assert "modified by ada" in shown
    assert "\x1b" not in shown
    assert "already modified by ada" in hardbank("review", "complete", review_id, "--action", "reject", expect=2).stderr


@pytest.mark.slow
def test_stepping_decides_skips_and_passes_over_what_others_hold(client, harden, hardbank, server):
    run = harden(unique(5))
    ids = [client.reviews.request(f"q{n}", "Check it.", campaign_id=run.id).review_id for n in range(5)]
    client.reviews.claim(ids[1], reviewer="bo")
    bad_edit, edit = ["m", *[""] * 5, "Z"], ["m", "Which tint?", "", "", "", "-", "B", ""]
    typed = ["", "a", "Sound.", "s", *bad_edit, *edit]
    keys = hardbank.folder / "keys"
    keys.write_text("\n".join(typed) + "\n")

    command = f"'{COMMAND}' review step --campaign {run.id} --reviewer ada --server {server} < keys"
    result = hardbank.start("-c", command, command="sh").finish(expect=0)

    after = [client.reviews.get(review_id) for review_id in ids]
    assert [ACTIONS.get(each.decision.action) for each in after] == ["approve", None, None, "modify", None]
    assert [each.claimed_by for each in after] == ["", "bo", "", "", ""]
    new = after[3].decision.question
    assert (after[0].decision.notes, new.question, len(new.options), new.answer) == ("Sound.", "Which tint?", 3, "B")
    assert "You decided 2 of 5" in result.stdout
    assert "claimed by bo" in result.stderr
