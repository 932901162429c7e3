"""A hardening round, through the real services. Its rules have tables in tests/unit."""

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.names import ORIGINS, STATES, VERDICTS
from tests.support import banks


def verdict_of(run, question_id):
    return VERDICTS[run.entries[question_id].verdict.kind]


def flips(request):
    return "C" if request["question_id"].endswith("_mirror") else "A"


def test_right_answers_are_dropped_and_misses_kept_sorted_by_id(harden):
    run = harden(banks.plain(12))

    assert run.counts == {"filtered_too_easy": 3, "passed": 9}
    assert [q.question_id for q in run.final] == ["q1", "q10", "q11", "q2", "q3", "q5", "q6", "q7", "q9"]
    assert run.report.rounds[0].accuracy == 0.25
    assert STATES[run.campaign.state] == "completed"
    assert "3 short of its target of 12" in run.campaign.warnings[-1]


def test_the_solver_sees_neither_the_key_nor_the_source_nodes(harden, agent):
    secret = {"source_nodes": ["n7"], "evidence": [{"start": 1, "end": 2, "text": "it is green"}], "note": "B it is"}
    harden(banks.plain(1, video_id="v1", clip={"start": 0, "end": 9.5}, **secret), max_steps=7)

    (request,) = agent.requests
    assert request.pop("attempt_id")
    assert request == {
        "question_id": "q0",
        "video_id": "v1",
        "question": "Which colour is box 0?",
        "options": banks.COLOURS,
        "view": "full",
        "max_steps": 7,
        "clip": {"start": 0, "end": 9.5},
    }


def test_invalid_questions_cost_no_call_and_name_their_row(harden, agent):
    records = banks.plain(6)
    records[1]["answer"] = "NA"
    records[2]["options"] = ["red"]
    records[3] |= {"options": ["red", "green", "blue"], "answer": "D"}
    records[4] |= {"options": ["red", "red", "blue"], "answer": "A"}
    records[5] |= {"options": ["red", "green", "red"], "answer": "B"}

    run = harden(records)

    assert [verdict_of(run, f"q{n}") for n in range(1, 6)] == ["invalid"] * 4 + ["passed"]
    assert run.entries["q3"].verdict.reason.startswith("Row 4 ")
    assert set(agent.asked) == {"q0", "q5"}
    assert any("repeat a distractor" in warning and "q5" in warning for warning in run.campaign.warnings)


@pytest.mark.parametrize(("keep", "final"), [(False, ["q1"]), (True, ["q1", "q2", "q3"])])
def test_only_the_filtered_task_types_are_gated(harden, agent, keep, final):
    records = [record | {"task_type": "act" if n < 2 else "count"} for n, record in enumerate(banks.plain(4))]

    run = harden(records, task_types=["act"], keep_ungated=keep)

    assert run.counts == {"filtered_too_easy": 1, "passed": 1, "not_gated": 2}
    assert set(agent.asked) == {"q0", "q1"}
    assert [question.question_id for question in run.final] == final
    assert "1 short of its target of 2" in run.campaign.warnings[-1]


def test_a_filter_that_matches_nothing_lists_the_types(harden, agent):
    with pytest.raises(InvalidInputError, match=r"Action Recognition \(2\)"):
        harden(banks.plain(2, task_type="Action Recognition"), task_types=["Counting"])
    assert not agent.requests


def test_the_limit_counts_gated_questions(harden):
    records = [record | {"task_type": "ab"[n % 2]} for n, record in enumerate(banks.plain(10))]

    assert harden(records, task_types=["b"], limit=2).counts == {"not_gated": 2, "passed": 2}


def test_accuracy_above_the_threshold_warns(harden):
    run = harden(banks.plain(4), config={"adversarial_filter": {"difficulty_warn_threshold": 0.2}})

    assert any("too easy" in warning for warning in run.campaign.warnings)


def test_a_changed_answer_on_the_mirror_passes_and_only_the_mirror_is_asked_again(harden, agent):
    agent.script = flips

    run = harden([banks.with_mirror(banks.temporal("t"))])

    assert run.counts == {"passed": 1}
    assert agent.asked == {"t": 1, "t_mirror": 1}
    assert run.entries["t"].verdict.pair_id
    assert [question.question_id for question in run.final] == ["t"]


def test_always_saying_a_is_caught_although_the_mirror_is_reshuffled(harden, agent):
    record = banks.temporal("t")

    run = harden([banks.with_mirror(record, options=record["options"][::-1], answer="B")])

    assert run.counts == {"filtered_no_flip": 1}
    assert agent.requests[1]["options"] == record["options"]
    assert run.entries["t"].verdict.mirror.answer == "C"


@pytest.mark.slow
def test_always_saying_a_is_caught_by_written_mirrors(harden):
    run = harden([banks.temporal(f"t{n}", n) for n in (1, 4, 7)], timelines={"v1": banks.timeline()}, rounds=1)

    assert run.counts == {"filtered_no_flip": 3}
    assert run.calls.mirrors_written == 3


@pytest.mark.parametrize(
    ("record", "why"),
    [
        (banks.temporal("t"), "no material"),
        (banks.with_mirror(banks.temporal("t"), answer="Z"), "names none"),
    ],
)
def test_without_a_valid_mirror_the_question_stays_and_costs_no_second_call(harden, agent, record, why):
    run = harden([record])

    assert run.counts == {"flip_skipped": 1}
    assert why in run.entries["t"].verdict.reason
    assert len(agent.requests) == len(run.final) == 1


def test_the_sub_pattern_decides_the_axis_and_config_adds_more(harden, agent):
    sideways = {"question": "What is on her left?", "mirror": {"question": "What is on her right?"}}
    sideways["mirror"] |= {"options": banks.temporal("")["options"], "answer": "C"}
    records = [
        banks.with_mirror(banks.temporal("none", sub_pattern="semantic_rigidity")),
        banks.temporal("worded", **sideways),
        banks.temporal("named", sub_pattern="sides", **sideways | {"question": "What is beside her?"}),
    ]
    section = {"axes": {"left/right": [["left", "right"]]}, "sub_patterns": {"sides": "left/right"}}

    run = harden(records, config={"adversarial_filter": section})

    assert {name: verdict_of(run, name) for name in run.entries} == {
        "none": "passed",
        "worded": "filtered_no_flip",
        "named": "filtered_no_flip",
    }


def test_no_answer_is_tried_once_more_and_is_never_a_miss(harden, agent):
    replies = {"q0": [None, "A"], "q1": [{"reply": "No video came through."}] * 2, "q2": [{"out_of_steps": True}]}
    agent.script = lambda request: replies[request["question_id"]].pop(0)

    run = harden(banks.plain(3))

    assert run.counts == {"filtered_too_easy": 1, "unanswered": 2}
    assert agent.asked == {"q0": 2, "q1": 2, "q2": 1}
    assert len({request["attempt_id"] for request in agent.requests}) == 5
    assert (STATES[run.campaign.state], run.final) == ("completed", [])


def test_no_answer_counts_as_a_miss_on_request(harden, agent):
    agent.script = lambda request: None
    records = [*banks.plain(1), banks.with_mirror(banks.temporal("t"))]

    run = harden(records, config={"adversarial_filter": {"count_no_answer_as_wrong": True}})

    assert run.counts == {"passed": 1, "flip_skipped": 1}
    assert run.report.overall.accuracy == 0


class TestRefill:
    def records(self):
        kept = banks.temporal("v1_act_0007", 1, task_type="act")
        easy = [record | {"question_id": f"v1_act_000{n}", "answer": "A"} for n, record in enumerate(banks.plain(2))]
        other = banks.plain(1, question_id="v1_count_0001", video_id="v1", task_type="count")
        return [*(record | {"video_id": "v1", "task_type": "act"} for record in easy), kept, *other]

    def test_new_questions_fill_the_deficit_and_only_they_are_gated_next(self, harden, agent):
        agent.script = lambda request: {"answer": None}
        section = {"count_no_answer_as_wrong": True, "filter_task_types": ["act"], "target_size": 5}

        run = harden(self.records(), timelines={"v1": banks.timeline()}, config={"adversarial_filter": section})

        new = [entry for entry in run.entries.values() if ORIGINS[entry.origin] == "generated"]
        assert [entry.question.question_id for entry in new] == ["v1_act_0008", "v1_act_0009"]
        assert [funnel.questions for funnel in run.report.rounds] == [4, 2]
        assert len(run.final) == 5
        assert set(agent.asked.values()) == {2}
        nodes = [node for entry in new for node in entry.question.source_nodes]
        assert len(nodes) == len(set(nodes)) > 0
        assert all(e.question.evidence and e.question.written_by == "local" and e.round == 2 for e in new)
        assert {entry.question.task_type for entry in new} == {"act"}

    def test_it_says_how_many_could_be_written_and_never_pads(self, harden):
        run = harden(self.records(), timelines={"v1": banks.timeline()}, target_size=100)

        first = run.campaign.refills[0]
        assert 0 < first.written < len(banks.EVENTS) < first.wanted
        assert first.decline_reasons
        assert f"only {first.written} of {first.wanted} were written" in " ".join(run.campaign.warnings)
        assert STATES[run.campaign.state] == "completed"


def test_source_nodes_resolve_in_an_imported_tree_and_others_warn(harden):
    tree = [{"id": "scene", "children": [cue | {"id": f"n{at}"} for at, cue in enumerate(banks.timeline())]}]
    records = [banks.temporal("known", source_nodes=["n1"]), banks.temporal("lost", 4, source_nodes=["x9"])]

    run = harden(records, timelines={"v1": tree}, rounds=1)

    (warning,) = (warning for warning in run.campaign.warnings if "do not resolve" in warning)
    assert warning.endswith("(1): lost.")
