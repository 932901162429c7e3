"""Reviews and campaigns together, on a server with a scripted model."""

import time

import pytest

from hardbank.clients.sdk import PreconditionError
from hardbank.shared.domain.reviews import URGENCIES, outcomes
from hardbank.shared.names import DECISION_KINDS, STATES, VERDICTS
from hardbank.v1.question_pb2 import Question
from tests.support import banks
from tests.support.console import Visitor
from tests.support.hardened import Hardened
from tests.support.reviews import Drafting, easy, unique
from tests.support.scripts import asking, roles

NONE = dict.fromkeys(("open", "approved", "rejected", "modified", "withdrawn"), 0)


@pytest.fixture
def waiting(modelled):
    """A campaign that lost its questions and waits on the flawed drafts, with their requests."""

    def run(*flaws, size=None, rounds=2):
        drafting = Drafting(*flaws)
        modelled.timeline(drafting.cues)
        modelled.model.script = drafting.script
        options = {"solver": "once", "writer": "agent", "rounds": rounds}
        records = easy(size or len(flaws))
        held = modelled.harden(records, **options)
        assert STATES[held.campaign.state] == "waiting_for_review"
        held.drafting, held.again = drafting, lambda: modelled.harden(records, **options)
        return held, list(modelled.client.reviews.list(campaign_id=held.id))

    return run


def woken(client, run):
    """The campaign when it next stops, with nobody resuming it."""
    deadline = time.monotonic() + 30  # Well short of the sweep that would make up for a lost call.
    while client.report(run.id).campaign.run == run.campaign.run:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return Hardened(client, client.follow(run.id))


def changed(question, /, **changes):
    return Question(**{"question": question.question, "options": question.options, "answer": question.answer} | changes)


@pytest.mark.slow
def test_only_the_question_waits_and_counts_as_kept_meanwhile(modelled, waiting):
    run, queue = waiting("doubt", "unsafe", size=3, rounds=5)

    assert (run.counts["pending_review"], len(run.final), len(run.campaign.refills)) == (2, 1, 1)
    assert [URGENCIES[review.urgency] for review in queue] == ["critical", "normal"]
    assert all(review.entry.critique.modules and review.entry.question.evidence for review in queue)
    assert [review.reason for review in queue] == [
        run.entries[review.entry.question.question_id].verdict.reason for review in queue
    ]

    modelled.client.reviews.complete(queue[0].review_id, "approve")
    again = modelled.resume(run)

    assert (STATES[again.campaign.state], len(again.final)) == ("waiting_for_review", 2)
    assert outcomes(again.report.reviews)["hold"] == {**NONE, "open": 1, "approved": 1}


@pytest.mark.slow
def test_rejections_get_one_closing_refill_and_hold_in_later_campaigns(modelled, waiting):
    run, (first,) = waiting("doubt", "doubt", size=1, rounds=5)

    modelled.client.reviews.complete(first.review_id, "reject")
    closing = woken(modelled.client, run)
    (second,) = modelled.client.reviews.list(campaign_id=run.id)
    modelled.client.reviews.complete(second.review_id, "reject", reviewer="ada")
    done = woken(modelled.client, closing)

    assert (STATES[done.campaign.state], done.counts) == ("completed", {"filtered_too_easy": 1, "rejected": 2})
    assert "it has had its closing refill" in done.campaign.warnings[-1]

    modelled.client.acknowledge(run.id)
    later = run.again()

    assert (STATES[later.campaign.state], later.counts["rejected"], len(later.final)) == ("completed", 2, 1)
    assert not later.report.reviews
    story = modelled.client.explain(later.id, second.entry.question.question_id).decisions
    assert any(DECISION_KINDS[step.kind] == "human_review" and "ada rejected" in step.summary for step in story)


@pytest.mark.slow
def test_an_approved_draft_must_still_pass_the_gates(modelled, waiting):
    run, (review,) = waiting("doubt")
    run.drafting.picks = {key: key for key in run.drafting.picks}

    modelled.client.reviews.complete(review.review_id, "approve")
    done = woken(modelled.client, run)

    assert VERDICTS[done.entries[review.entry.question.question_id].verdict.kind] == "filtered_too_easy"
    assert [entry.round for entry in done.entries.values() if entry.verdict.kept] == [3]


@pytest.mark.slow
def test_a_paused_campaign_is_not_woken_and_a_cancelled_one_withdraws_its_requests(modelled, waiting):
    client = modelled.client
    run, (review,) = waiting("doubt")
    assert STATES[client.pause(run.id).state] == "paused"
    client.reviews.complete(review.review_id, "approve")

    other, (unwanted,) = waiting("doubt")
    client.cancel(other.id)

    assert STATES[client.report(run.id).campaign.state] == "paused"
    assert client.reviews.counts(other.id)["hold"] == {**NONE, "withdrawn": 1}
    with pytest.raises(PreconditionError, match="withdrawn"):
        client.reviews.complete(unwanted.review_id, "approve")
    assert len(modelled.resume(run).final) == 1


class TestAQuestionHeldAtTheEndOfItsGates:
    @pytest.fixture
    def held(self, modelled):
        doubt = {"decline_reason": "its key is wrong", "request_human_review": {"reason": "Wrong key."}}
        modelled.timeline(Drafting().cues)
        modelled.model.script = roles(mirror=lambda request: doubt)
        return lambda **options: modelled.harden([banks.temporal("t")], solver="once", writer="agent", **options)

    @pytest.mark.slow
    def test_one_approval_passes_it_in_every_campaign_that_waits_with_no_new_call(self, modelled, held):
        runs = [held(), held(target_size=1)]
        calls = len(modelled.model.requests)
        (review,) = modelled.client.reviews.list(campaign_id=runs[0].id)
        assert review.entry.verdict.pick == "rides a horse"

        modelled.client.reviews.complete(review.review_id, "approve")

        assert [woken(modelled.client, run).counts for run in runs] == [{"passed": 1}] * 2
        assert len(modelled.model.requests) == calls
        assert held(target_size=2).counts == {"passed": 1}

    @pytest.mark.slow
    def test_a_corrected_key_is_graded_again_from_the_stored_attempt(self, modelled, held):
        run = held()
        (review,) = modelled.client.reviews.list(campaign_id=run.id)

        modelled.client.reviews.complete(
            review.review_id, "modify", question=changed(review.entry.question, answer="A")
        )
        story = modelled.client.explain(woken(modelled.client, run).id, "t")

        assert (VERDICTS[story.entry.verdict.kind], story.entry.edits) == ("filtered_too_easy", 1)
        assert story.earlier == [run.entries["t"]]
        assert len([each for each in asking(modelled.model, "Choice") if "washes a cup" in each.text]) == 1

    @pytest.mark.slow
    def test_an_edit_that_is_undone_is_asked_about_again(self, modelled, held, console):
        run = held()
        for answer in "CB":
            (review,) = modelled.client.reviews.list(campaign_id=run.id)
            edit = changed(review.entry.question, answer=answer)
            modelled.client.reviews.complete(review.review_id, "modify", question=edit)
            run = woken(modelled.client, run)

        assert (run.counts, run.entries["t"].edits) == ({"pending_review": 1}, 2)
        assert modelled.client.reviews.counts(run.id)["hold"] == {**NONE, "modified": 2, "open": 1}
        (again,) = modelled.client.reviews.list(campaign_id=run.id)
        assert again.edited_by == modelled.client.reviews.reviewer
        visitor = Visitor(console)
        assert "You edited this question earlier" in visitor.get(f"/reviews/{again.review_id}").text
        assert "back after your edit" in visitor.get("/reviews", campaign=run.id).text


@pytest.mark.slow
def test_a_flag_holds_in_later_campaigns_and_an_audit_changes_nothing(client, harden, agent):
    records = unique(4, answer="B")
    run = harden(records)
    for question_id, purpose in {"q0": "audit", "q1": "flag", "q2": "flag"}.items():
        review = client.reviews.request(question_id, "Look.", campaign_id=run.id, purpose=purpose)
        edit = changed(review.entry.question, question="Which hue?") if question_id == "q2" else None
        client.reviews.complete(review.review_id, "modify" if edit else "reject", question=edit)
    agent.requests.clear()

    later = harden(records)

    assert client.reviews.request("q0", "Again.", campaign_id=run.id, purpose="audit").HasField("decision")
    assert outcomes(client.report(run.id).reviews) == {
        "hold": NONE,
        "flag": {**NONE, "rejected": 1, "modified": 1},
        "audit": {**NONE, "rejected": 1},
    }
    assert client.report(run.id).overall.kept == 4
    assert [(each.question_id, each.question == "Which hue?") for each in later.final] == [
        ("q0", False),
        ("q2", True),
        ("q3", False),
    ]
    assert "q1" not in agent.asked


def test_a_flag_counts_in_its_own_campaign_while_that_is_unfinished(client, agent, tmp_path):
    agent.hold_after(1)
    bank = banks.write(tmp_path / "bank.json", unique(3, answer="B"))
    campaign_id = client.start(bank, solver=agent.url, concurrency=1).campaign_id
    agent.wait_for(2)
    rejected, undecided, _ = (client.reviews.request(f"q{n}", "Look.", campaign_id=campaign_id) for n in range(3))
    client.reviews.complete(rejected.review_id, "reject")
    agent.release()

    run = Hardened(client, client.follow(campaign_id))

    assert (STATES[run.campaign.state], run.counts) == ("completed", {"rejected": 1, "passed": 2})
    assert not client.reviews.get(undecided.review_id).HasField("decision")


def test_a_recorded_answer_does_not_count_for_a_reworded_question(client, harden, tmp_path):
    records = unique(2, answer="B")
    for record, change in zip(records, [{"question": "Which hue?"}, {"answer": "C"}], strict=True):
        review = client.reviews.request(Question(**record), "Look.")
        client.reviews.complete(review.review_id, "modify", question=changed(review.entry.question, **change))

    run = harden(records, solver=f"recorded:{banks.write(tmp_path / 'picks.json', {'q0': 'C', 'q1': 'C'})}")

    assert [VERDICTS[entry.verdict.kind] for entry in run.entries.values()] == ["unanswered", "filtered_too_easy"]
