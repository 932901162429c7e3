import pytest

from hardbank.services.orchestrator.harden.refill_plan import RefillPlan
from hardbank.shared.domain.axes import AxisTable
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import ORIGIN_INPUT, VERDICT_KIND_PASSED, Entry, Verdict


def question(question_id, video_id="v1", task_type="", text="What is it?"):
    return Question(question_id=question_id, video_id=video_id, task_type=task_type, question=text, options="ab")


def plan(questions, kept=(), gated=None):
    entries = [
        Entry(
            question=each,
            origin=ORIGIN_INPUT,
            material_id="m",
            verdict=Verdict(kind=VERDICT_KIND_PASSED * (each.question_id in kept)),
        )
        for each in questions[:gated]
    ]
    return RefillPlan(questions, entries, AxisTable())


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        ([question("v1_9"), question("v1_10"), question("v2_40", "v2")], ["v1_11", "v1_12"]),
        ([question("q7"), question("q30", "v2")], ["q31", "q32"]),
        ([question("v1_Act_0099", task_type="Act")], ["v1_Act_0100", "v1_Act_0101"]),
        ([question("opening", task_type="Act")], ["v1_Act_0001", "v1_Act_0002"]),
    ],
)
def test_new_ids_continue_the_sequence_also_past_a_limit(questions, expected):
    refill, drafts = plan(questions, gated=1), [question(""), question("")]

    for draft in drafts:
        refill.adopt(draft)

    assert [draft.question_id for draft in drafts] == expected


def test_a_draft_takes_the_task_type_of_the_questions_on_its_pole():
    bank = [question("v1_Why_01", task_type="Why"), question("v2_Next_01", "v2", "Next", "What comes after it?")]
    bank.append(question("v2_Previous_01", "v2", "Previous", "What comes before it?"))
    draft = question("", text="What does she do before she sits?")

    plan(bank).adopt(draft)

    assert (draft.task_type, draft.question_id) == ("Previous", "v1_Previous_01")


def test_the_deficit_goes_to_the_videos_that_lost_most_and_can_still_give():
    bank = [question(f"{video}{n}", video) for video in "abc" for n in range(3)]
    refill = plan(bank, kept={"b0", "b1", "c0", "c1", "c2"})

    assert refill.quotas(4, 9) == {"a": 3, "b": 1}
    refill.exhaust("a")
    assert refill.quotas(3, 9) == {"b": 2, "c": 1}
