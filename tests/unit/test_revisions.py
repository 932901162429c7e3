"""What a person's decision makes of a question and its verdict."""

import pytest

from hardbank.services.orchestrator.harden.revisions import revised
from hardbank.shared.domain.reviews import ACTIONS
from hardbank.shared.names import VERDICTS
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.review_pb2 import ReviewDecision
from tests.support import banks

KIND, ACTION = ({name: value for value, name in names.items()} for names in (VERDICTS, ACTIONS))
RECORD = banks.with_mirror(banks.temporal("t", task_type="order", evidence=[{"start": 0, "end": 2, "text": "old"}]))
RECORDED = {"predictions_id": "p-1"}

# The verdict after approve, reject and modify. None changes nothing.
OUTCOMES = dict.fromkeys(KIND, (None, "rejected", "undecided")) | {
    "pending_review": ("undecided", "rejected", "undecided"),
    "rejected": ("undecided", None, "undecided"),
    "not_gated": (None, None, None),
}


def entry(kind, review_ids=(), **verdict):
    verdict = {"kind": KIND[kind], **verdict}
    return pb.Entry(question=RECORD, question_hash="old", verdict=verdict, review_ids=review_ids, critique={})


def decision(action, **changes):
    question = RECORD | (changes or {"answer": "A"}) if action == "modify" else None
    return ReviewDecision(review_id="r-1", action=ACTION[action], reviewer="Ada", question=question)


def verdict_after(before, decided, **campaign):
    after = revised(Campaign(**campaign), before, decided)
    return after and VERDICTS[after.verdict.kind]


@pytest.mark.parametrize(("kind", "expected"), OUTCOMES.items())
def test_each_decision_on_each_verdict(kind, expected):
    before = entry(kind)

    assert tuple(verdict_after(before, decision(action)) for action in ("approve", "reject", "modify")) == expected
    assert before == entry(kind)


@pytest.mark.parametrize(
    ("held", "expected", "kept"),
    [
        pytest.param(entry("pending_review"), "undecided", False, id="a draft must still pass the gates"),
        pytest.param(entry("pending_review", grade=pb.GRADE_WRONG), "passed", True, id="held after its gates"),
        pytest.param(entry("pending_review", ["r-1"]), "passed", True, id="held again after this approval"),
        pytest.param(entry("rejected", grade=pb.GRADE_WRONG), "undecided", False, id="a rejection that is undone"),
    ],
)
def test_an_approval_never_skips_the_gates(held, expected, kept):
    after = revised(Campaign(), held, decision("approve"))

    assert (VERDICTS[after.verdict.kind], after.verdict.kept, after.review_ids[-1]) == (expected, kept, "r-1")
    assert after.verdict.reason.startswith("Ada approved it.")


def test_a_rejection_takes_a_question_out_of_the_bank_and_keeps_its_pick():
    after = revised(Campaign(), entry("passed", kept=True, pick="rides a horse"), decision("reject"))

    assert (after.verdict.kept, after.verdict.pick, after.verdict.reason) == (
        False,
        "rides a horse",
        "Ada rejected it.",
    )


def test_an_ungated_question_in_the_bank_can_be_rejected_or_edited_and_stays_ungated():
    copied = entry("not_gated", kept=True)

    edited = revised(Campaign(), copied, decision("modify"))

    assert (edited.verdict, edited.question.answer) == (copied.verdict, "A")
    assert [verdict_after(copied, decision(action)) for action in ("approve", "reject")] == [None, "rejected"]


def test_an_edit_changes_the_content_but_not_the_id_or_labels_and_drops_what_described_the_old_version():
    content = {"question": "What does she do first?", "options": ["x", "y"], "answer": "A"}
    twin = decision("modify", **content, question_id="twin", task_type="other", video_id="v9", mirror=None, evidence=[])

    after = revised(Campaign(), entry("passed", kept=True, pick="rides a horse", grade=pb.GRADE_WRONG), twin)

    assert [after.question] == banks.messages([{"question_id": "t", "video_id": "v1", "task_type": "order", **content}])
    assert (after.axis.name, after.edits, after.review_ids, after.HasField("critique")) == (
        "first/last",
        1,
        ["r-1"],
        False,
    )
    assert after.question_hash not in ("", "old")
    assert (after.verdict.kept, after.verdict.pick, after.verdict.grade) == (False, "", 0)
    assert "Version 2 goes through the gates" in after.verdict.reason


def test_an_edit_keeps_the_mirror_and_evidence_that_it_brings_and_can_remove_the_axis():
    before, edit = entry("passed"), decision("modify", question="Which is it?")
    before.axis.name = "before/after"

    after = revised(Campaign(), before, edit)

    assert (after.question, after.HasField("axis")) == (edit.question, False)


def test_an_edit_is_applied_only_once():
    assert verdict_after(entry("passed", ["r-1", "r-2"]), decision("modify")) is None


@pytest.mark.parametrize("campaign", [{"solver": RECORDED}, {"panel": [{}, RECORDED]}])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"answer": "C"}, "undecided"),
        ({"question": "Which?"}, "unanswered"),
        ({"options": RECORD["options"][::-1]}, "unanswered"),
    ],
)
def test_a_recorded_answer_holds_for_a_new_key_but_not_for_new_wording(campaign, change, expected):
    assert verdict_after(entry("passed"), decision("modify", **change), **campaign) == expected
