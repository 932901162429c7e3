"""The writer's `request_human_review` tool, through the real services and a scripted model."""

import pytest

from hardbank.shared.domain.reviews import URGENCIES
from hardbank.shared.names import VERDICTS
from tests.support import banks, scripts
from tests.support.model_server import tool_call
from tests.support.scripts import asking, draft, roles

PLEA = {"reason": "The cup may be a mug", "urgency": "high"}


def written(modelled, writer):
    modelled.timeline()
    modelled.model.script = roles(question=writer)
    run = modelled.harden(banks.plain(1, video_id="v1"), solver="once", writer="agent", rounds=2)
    return run.written[0]


def natively_and_then_the_draft(request):
    return draft(request) if "A person will look" in request.last_text else tool_call("request_human_review", **PLEA)


@pytest.mark.parametrize(
    "writer", [lambda request: draft(request, request_human_review=PLEA), natively_and_then_the_draft]
)
def test_a_draft_goes_to_a_person_when_its_writer_asks(modelled, writer):
    entry = written(modelled, writer)

    assert (VERDICTS[entry.verdict.kind], entry.critique.score) == ("pending_review", 1)
    assert PLEA["reason"] in entry.verdict.reason
    assert URGENCIES[entry.critique.review_urgency] == "high"
    assert "request_human_review" in asking(modelled.model, "QuestionReply")[0].text


def test_it_can_ask_about_a_draft_that_it_cannot_mend(modelled):
    def writer(request):
        told_off = "these problems" in request.last_text
        return tool_call("request_human_review", **PLEA) if told_off else draft(request, evidence=[])

    entry = written(modelled, writer)

    assert VERDICTS[entry.verdict.kind] == "pending_review"
    assert "grounding" in entry.verdict.reason
    assert PLEA["reason"] in entry.verdict.reason


@pytest.mark.parametrize("filler", [False, {"reason": "None."}])
def test_a_field_that_is_merely_filled_in_asks_for_nobody(modelled, filler):
    entry = written(modelled, lambda request: draft(request, request_human_review=filler))

    assert entry.verdict.grade
    assert not entry.critique.review_reason


@pytest.mark.parametrize(
    ("mirror", "fate"),
    [
        (lambda request: {"decline_reason": "its key is wrong", "request_human_review": PLEA}, "pending_review"),
        (lambda request: scripts.mirror(request, request_human_review=PLEA), "filtered_no_flip"),
    ],
)
def test_a_doubt_raised_over_a_mirror_holds_its_original_if_that_would_be_kept(modelled, mirror, fate):
    modelled.timeline()
    modelled.model.script = roles(mirror=mirror)

    assert modelled.harden([banks.temporal("t")], solver="once", writer="agent").counts == {fate: 1}
