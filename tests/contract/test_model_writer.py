"""The model writer and its critique loop, through the real services and a scripted model."""

import json
from collections import Counter

import pytest

from hardbank.shared.domain.axes import SUB_PATTERNS
from hardbank.shared.domain.questions import key_text
from hardbank.shared.models.tokens import text_tokens
from hardbank.shared.names import DECISION_KINDS, DECISION_STATUSES, PAUSE_CAUSES, STATES, VERDICTS
from tests.support import banks, scripts
from tests.support.model_server import Reply, error, in_turn
from tests.support.scripts import asking, draft, marks, roles
from tests.support.videos import write_counter

LONG = banks.timeline([f"lifts the crate marked k{number}x" for number in range(90)])


def easy(count, task_type="Action Recognition"):
    return banks.plain(count, video_id="v1", task_type=task_type, answer="A")


def misses(request):
    """A solver that gets the input right, and answers nothing that is written."""
    return "A" if "Which colour" in request.text else {"answer": None}


@pytest.fixture
def refill(modelled):
    """Loses every question of the bank, and has them written again."""

    def run(records=None, *, writer="agent", rounds=2, cues=None, **scripted):
        modelled.timeline(cues)
        modelled.model.script = roles(**{"solver": misses} | scripted)
        return modelled.harden(records or easy(1), solver="once", writer=writer, rounds=rounds)

    return run


def fates(run):
    return [VERDICTS[entry.verdict.kind] for entry in run.written]


def trail(modelled, run, name):
    return [
        step
        for step in modelled.client.campaign_trail(run.id)
        if step.name == name and step.round == run.written[0].round
    ]


class TestMirrors:
    def run(self, modelled, **scripted):
        modelled.timeline()
        modelled.model.script = roles(**scripted)
        return modelled.harden([banks.temporal("t")], solver="once", writer="agent")

    def test_a_written_mirror_is_checked_and_then_asked(self, modelled):
        run = self.run(modelled)

        assert run.counts == {"filtered_no_flip": 1}
        assert [request.schema for request in modelled.model.requests] == [
            "Choice",
            "MirrorReply",
            "CriticReply",
            "Choice",
        ]
        assert run.entries["t"].verdict.mirror.question == "What does she do right after she washes a cup?"

    @pytest.mark.parametrize(
        ("reply", "why"),
        [
            (lambda request: {"decline_reason": "nothing follows it"}, "nothing follows it"),
            (lambda request: "Sure! Here you go", "malformed"),
            (lambda request: Reply('{"question": "What does she do right after', "length"), "cut off"),
            (lambda request: scripts.mirror(request, answer="B"), "same as the original's"),
            (lambda request: scripts.mirror(request, answer="D"), 'order of events, "feeds the cat" is right'),
            (
                lambda request: scripts.mirror(request, question="Who arrives after the rain?"),
                "changes more of the wording",
            ),
        ],
    )
    def test_a_mirror_that_is_declined_or_fails_is_never_asked(self, modelled, reply, why):
        run = self.run(modelled, mirror=reply)

        assert run.counts == {"flip_skipped": 1}
        assert why in run.entries["t"].verdict.reason
        assert (len(asking(modelled.model, "Choice")), asking(modelled.model, "CriticReply")) == (1, [])

    def test_a_failed_writer_leaves_the_question_undecided(self, modelled):
        assert self.run(modelled, critic=lambda request: error(400, "bad request")).counts == {"undecided": 1}

    def test_a_writers_failure_on_one_mirror_stops_no_other_question(self, modelled):
        modelled.timeline()
        modelled.model.script = roles(mirror=lambda request: error(400, "bad request"))
        records = [banks.temporal(f"t{anchor}", anchor) for anchor in range(1, 7)]

        run = modelled.harden(records, solver="once", writer="agent", concurrency=1)

        assert all("the writer failed" in entry.verdict.reason for entry in run.entries.values())
        modelled.client.resume(run.id, give_up=True)
        assert modelled.client.follow(run.id).overall.verdicts["unanswered"] == 6


@pytest.mark.slow
def test_every_sub_pattern_is_written_with_evidence_and_unused_nodes(modelled, refill):
    modelled.materials.mkdir()
    write_counter(modelled.materials / "v1.mp4", 180, rate=1)

    run = refill(easy(6), cues=LONG)

    questions = [entry.question for entry in run.written]
    assert sorted(question.sub_pattern for question in questions) == sorted(SUB_PATTERNS)
    assert fates(run) == ["unanswered"] * 6
    cited = Counter(node for question in questions for node in question.source_nodes)
    assert (len(cited), set(cited.values())) == (12, {1})
    assert all(each.evidence and each.written_by == "openai:scripted" for each in questions)
    assert {each.task_type for each in questions} == {"Action Recognition"}
    assert len({each.answer for each in questions}) > 1  # The script always keys A.
    assert {key_text(each) for each in questions} == {
        draft(r)["options"][0] for r in asking(modelled.model, "QuestionReply")
    }
    assert all(request.jpegs for request in asking(modelled.model, "QuestionReply"))
    scored = Counter((each.module, each.checked_by) for each in run.written[0].critique.modules)
    assert set(scored) == {(module, by) for module in scripts.MODULES for by in ("rules", "openai:scripted")}


def test_other_task_types_are_written_in_their_own_style_and_proportion(modelled, refill):
    records = [*easy(3, "Counting"), easy(4, "Object Recognition")[3]]

    run = refill(records, cues=LONG)

    assert Counter(entry.question.task_type for entry in run.written) == {"Counting": 3, "Object Recognition": 1}
    assert not {entry.question.sub_pattern for entry in run.written} & {
        "temporal_reasoning_failure",
        "fine_grained_visual_action",
    }
    assert "Task type: Counting" in asking(modelled.model, "QuestionReply")[0].text


def test_problems_go_back_briefly_and_a_mended_draft_passes(modelled, refill):
    wordy = marks(leakage=0.5) | {"quality": {"score": 0.6, "problems": ["far too vague " * 200] * 30}}

    run = refill(critic=in_turn(wordy, marks(quality=0.7)))

    feedback = asking(modelled.model, "QuestionReply")[1].last_text
    assert "leakage: poor leakage" in feedback
    assert text_tokens(feedback) < 500
    assert (fates(run), run.written[0].critique.tries) == (["unanswered"], 2)
    assert [DECISION_STATUSES[step.status] for step in trail(modelled, run, "critique")] == ["retry", "ok"]


@pytest.mark.parametrize(
    ("critic", "fate", "drafts"),
    [
        (marks(consistency=0.69), "low_confidence", 3),
        (marks(grounding=0.39), "pending_review", 3),
        (marks(safety=0.6), "pending_review", 1),
        ("Looks great to me!", "low_confidence", 1),
        ({"structure": {"score": 1}}, "low_confidence", 1),
    ],
)
def test_a_draft_that_does_not_pass_is_never_asked_or_kept(modelled, refill, critic, fate, drafts):
    run = refill(critic=lambda request: critic)

    assert (fates(run), run.final) == ([fate], [])
    assert len(asking(modelled.model, "QuestionReply")) == len(trail(modelled, run, "critique")) == drafts
    assert len(asking(modelled.model, "Choice")) == 1


def test_retrying_can_be_switched_off_but_checking_cannot(modelled, refill):
    run = refill(writer="no-retries", critic=lambda request: marks(quality=0.5))

    assert fates(run) == ["low_confidence"]
    assert len(asking(modelled.model, "QuestionReply")) == len(asking(modelled.model, "CriticReply")) == 1


@pytest.mark.parametrize(
    ("change", "module", "fate"),
    [
        ({"options": ["left", "left", "up", "down"], "answer": "C"}, "structure", "low_confidence"),
        ({"options": ["left", "up"]}, "structure", "low_confidence"),
        ({"answer": "E"}, "structure", "low_confidence"),
        ({"evidence": []}, "grounding", "low_confidence"),
        ({"evidence": [{"node": "n99", "quote": ""}]}, "grounding", "pending_review"),
        ({"evidence": [{"node": "n1", "quote": "A dragon lands nearby"}]}, "grounding", "pending_review"),
        ({"question": "Which sign matters after she meets Gerald?"}, "grounding", "low_confidence"),
        ({"question": "Which sign matters most to her?"}, "consistency", "low_confidence"),
        (
            {"question": "After the tall lamp, what is lit?", "options": ["tall lamp", "b", "c", "d"]},
            "leakage",
            "low_confidence",
        ),
        ({"question": "Which sign matters after node n3?"}, "quality", "low_confidence"),
        ({"question": "Which sign matters after she mails jo@example.com?"}, "safety", "pending_review"),
        ({"question": "Which sign matters after the idiot trips?"}, "safety", "pending_review"),
    ],
)
def test_each_modules_rules_run_before_any_model_is_asked(modelled, refill, change, module, fate):
    run = refill(question=lambda request: draft(request, **change))

    assert fates(run) == [fate]
    assert module in [each.module for each in run.written[0].critique.modules if each.score < 0.7]
    assert not asking(modelled.model, "CriticReply")


def test_an_earlier_question_or_its_mirror_is_not_written_again(modelled, refill):
    known = banks.temporal("t", task_type="Action Recognition", answer="A")
    repeat = {"question": known["question"].replace("before", "after"), "options": known["options"], "answer": "C"}

    run = refill([known], solver=lambda request: "A", question=lambda request: draft(request, **repeat))

    assert "repeats or mirrors the earlier question" in run.written[0].verdict.reason


def test_a_malformed_reply_never_stops_a_round(modelled, refill):
    def writer(request):
        return (
            "I would love to help!" if scripts.sub_pattern(request) == "temporal_reasoning_failure" else draft(request)
        )

    run = refill(easy(4), cues=LONG, question=writer)

    assert (STATES[run.campaign.state], len(run.written)) == ("completed", 4)


def test_a_writer_outage_pauses_the_refill_and_its_finished_calls_are_kept(modelled, refill):
    run = refill(easy(2), critic=in_turn(marks(), error(400, "bad request")))
    assert PAUSE_CAUSES[run.campaign.pause_cause] == "errors"
    modelled.model.script = roles(solver=misses)

    assert len(modelled.resume(run).written) == 2
    assert (len(asking(modelled.model, "QuestionReply")), len(asking(modelled.model, "CriticReply"))) == (2, 3)


@pytest.mark.slow
def test_later_rounds_favour_the_sub_patterns_that_survived(modelled, refill):
    keys = {}

    def writer(request):
        written = draft(request)
        keys[written["question"]] = written["options"][scripts.sub_pattern(request) == "semantic_rigidity"]
        return written

    def solver(request):
        return {"answer": next((pick for question, pick in keys.items() if question in request.text), "A")}

    run = refill(easy(10), cues=LONG, rounds=3, question=writer, solver=solver)

    second, third = (Counter(e.question.sub_pattern for e in run.written if e.round == n) for n in (2, 3))
    assert set(second.values()) == {2}
    assert third["semantic_rigidity"] > 2 * max(count for name, count in third.items() if name != "semantic_rigidity")
    last = [step for step in modelled.client.campaign_trail(run.id) if step.round == run.written[-1].round]
    (learned,) = (step for step in last if DECISION_KINDS[step.kind] == "learning")
    assert json.loads(learned.output_json)["weights"]["semantic_rigidity"] == 0.75
