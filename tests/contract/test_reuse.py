"""Finished calls are not paid for twice, and stale ones never count."""

import pytest

from hardbank.shared.domain.replies import READING
from hardbank.shared.domain.reuse import reads_the_same
from hardbank.v1.verdict_pb2 import Attempt
from tests.support import banks


def test_an_agent_without_a_revision_is_asked_again(harden, agent):
    harden(banks.plain(3))
    again = harden(banks.plain(3))

    assert (again.calls.attempts_made, again.calls.attempts_reused, len(agent.requests)) == (3, 0, 6)
    assert len({request["attempt_id"] for request in agent.requests}) == 6


@pytest.mark.slow
def test_under_a_revision_attempts_mirrors_and_new_questions_are_reused(harden, agent):
    def run(**options):
        records = [banks.temporal("t1"), banks.temporal("t2", 4)]
        return harden(records, timelines={"v1": banks.timeline()}, solver_revision="1", **options)

    first = run()
    asked = len(agent.requests)
    again = run(concurrency=3)

    assert again.id != first.id
    assert first.campaign.refills[0].written
    assert (again.calls.attempts_made, again.calls.attempts_reused, len(agent.requests)) == (0, asked, asked)
    assert (again.calls.writer_calls_made, again.calls.mirrors_written) == (0, first.calls.mirrors_written)
    assert again.entries == first.entries

    fresh = run(fresh=True)

    assert (fresh.calls.attempts_made, fresh.calls.attempts_reused, fresh.calls.writer_calls_reused) == (asked, 0, 0)


@pytest.mark.parametrize("change", [{"solver_revision": "2"}, {"max_steps": 41}])
def test_another_fingerprint_is_judged_afresh(harden, agent, change):
    harden(banks.plain(2), solver_revision="1")
    agent.script = lambda request: "B"

    again = harden(banks.plain(2), **{"solver_revision": "1"} | change)

    assert [question.question_id for question in again.final] == ["q0"]
    assert again.calls.attempts_reused == 0


@pytest.mark.parametrize(
    "edit",
    [
        {"question": "Which colour is the lid?"},
        {"options": ["green", "red", "blue", "yellow"]},
        {"video_id": "v2"},
        {"clip": {"start": 0, "end": 5}},
    ],
)
def test_only_a_changed_question_is_asked_again(harden, agent, edit):
    records = banks.plain(3, video_id="v1")
    first = harden(records, solver_revision="1")
    records[1] |= edit

    again = harden(records, solver_revision="1")

    assert agent.asked == {"q0": 1, "q1": 2, "q2": 1}
    assert again.entries["q1"].question_hash != first.entries["q1"].question_hash


@pytest.mark.slow
def test_changed_material_is_asked_again(harden, agent):
    for events in (banks.EVENTS, banks.EVENTS, banks.EVENTS[::-1]):
        harden(banks.plain(1, video_id="v1"), timelines={"v1": banks.timeline(events)}, solver_revision="1", rounds=1)

    assert len(agent.requests) == 2


def test_a_corrected_key_changes_the_verdict_and_costs_no_call(harden, agent):
    records = banks.plain(2)
    harden(records, solver_revision="1")
    records[1]["answer"] = "A"

    assert harden(records, solver_revision="1").counts == {"filtered_too_easy": 2}
    assert len(agent.requests) == 2


def test_an_empty_reply_is_not_reused(harden, agent):
    agent.script = lambda request: {"reply": ""} if request["question_id"] == "q0" else {"reply": "I cannot say."}
    assert harden(banks.plain(2), solver_revision="1").counts == {"unanswered": 2}
    agent.script = lambda request: "A"

    assert harden(banks.plain(2), solver_revision="1").counts == {"filtered_too_easy": 1, "unanswered": 1}
    assert agent.asked == {"q0": 3, "q1": 2}


@pytest.mark.parametrize("solver", ["once", "agent"])
def test_a_models_empty_reply_is_not_reused(modelled, solver):
    modelled.timeline()
    modelled.model.script = lambda request: ""
    assert modelled.harden(banks.plain(1, video_id="v1"), solver=solver).counts == {"unanswered": 1}
    modelled.model.script = lambda request: "<lab:think>The answer is B.</lab:think>A<|eot|>"

    again = modelled.harden(banks.plain(1, video_id="v1"), solver=solver, fresh=False)

    assert again.counts == {"filtered_too_easy": 1}


@pytest.mark.slow
def test_a_writers_empty_replies_are_not_reused(modelled):
    modelled.timeline()
    modelled.model.script = lambda request: "" if request.schema == "MirrorReply" else "A"

    for _ in range(2):
        calls = modelled.harden([banks.temporal("t1")], solver="once", writer="no-retries", fresh=False).calls
        assert (calls.writer_calls_made, calls.mirrors_declined) == (1, 1)


@pytest.mark.parametrize(
    ("attempt", "holds"),
    [
        (Attempt(choice=0, reply="<lab:think>The answer is A.</lab:think>B"), False),
        (Attempt(reply="B<|eos|>"), False),
        (Attempt(choice=1, reply="<think>The answer is A.</think>B"), True),
        (Attempt(choice=1, reply='answer {"pick": "B"}'), True),
        (Attempt(choice=1, reply='<call>{"pick": "B"}</call>', reading=READING), True),
    ],
)
def test_an_attempt_that_earlier_rules_misread_is_not_reused(attempt, holds):
    assert reads_the_same(attempt, ["red", "blue"]) == holds
