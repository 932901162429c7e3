"""What a row of reviews makes of a stored question."""

import pytest

from hardbank.shared.domain.corrections import correct
from hardbank.v1.question_pb2 import Question
from hardbank.v1.review_pb2 import Review
from tests.support import banks


def keyed(key):
    return Question(**banks.plain(1, answer=key)[0])


def review(second, text):
    """From "flag A reject" or "audit A B", which changes the key from A to B."""
    purpose, seen, outcome = text.split()
    action = "modify" if len(outcome) == 1 else outcome
    decision = {"action": f"REVIEW_ACTION_{action.upper()}", "create_time": {"seconds": second}}
    decision["question"] = keyed(outcome) if action == "modify" else None
    return Review(purpose=f"REVIEW_PURPOSE_{purpose.upper()}", entry={"question": keyed(seen)}, decision=decision)


@pytest.mark.parametrize(
    ("reviews", "outcome"),
    [
        (["flag A approve"], "same"),
        (["audit A reject"], "gone"),
        (["flag B reject"], "same"),
        (["flag A B", "flag B C"], "C"),
        (["flag A B", "flag B reject"], "gone"),
        (["flag A B", "flag B approve"], "B"),
        (["flag A B", "flag A C"], "C"),
        (["flag A B", "flag B A"], "same"),
        (["flag A reject", "flag A approve"], "same"),
        (["flag A reject", "audit A approve"], "gone"),
        (["flag B reject", "flag A B"], "B"),
    ],
)
def test_the_last_decision_on_each_form_holds(reviews, outcome):
    found = correct(keyed("A"), [review(second, text) for second, text in enumerate(reviews)][::-1])

    assert ("same" if found is None else found.question.answer if found.question else "gone") == outcome
