"""Passages, a question's time and the refusal of what cannot be shown, through the real services."""

import pytest

from hardbank.clients.sdk import InvalidInputError
from hardbank.shared.config.bank_mapping import BankMapping
from tests.support import banks, scripts
from tests.support.videos import number_in, write_counter

STORY = "The van came at noon. Every box in it was green."
MIRRORED = {
    "question": "Which colour came before noon?",
    "options": banks.COLOURS,
    "answer": "B",
    "story": STORY,
    "mirror": {"question": "Which colour came after noon?", "options": banks.COLOURS, "answer": "C"},
}


def test_an_agent_gets_the_passage_in_every_view_but_the_blind_one(harden, agent):
    agent.script = lambda request: {"answer": None if request["view"] == "blind" else "red"}
    harden([MIRRORED], preset="strict", checker=f"{agent.url}checker", rounds=1)
    shown = {(each["view"], each["question"]) for each in agent.requests}
    assert ("blind", MIRRORED["question"]) in shown
    assert {("full", f"{STORY}\n\n{each['question']}") for each in (MIRRORED, MIRRORED["mirror"])} <= shown
    assert not any(view == "blind" and STORY in text for view, text in shown)


def test_a_model_and_the_checker_read_the_passage_and_the_blind_gate_runs(modelled):
    modelled.model.script = lambda request: "B" if "right_options" in str(request.body) else "A"
    modelled.harden(banks.plain(2, story=STORY)[1:], preset="strict", checker="once")
    texts = [request.text for request in modelled.model.requests]
    assert STORY not in texts[0]
    assert f"Passage:\n{STORY}\n\nQuestion: " in texts[-1]
    assert "right_options" in str(modelled.model.requests[-1].body)


def test_a_model_writes_a_mirror_from_the_passage_and_the_local_writer_declines(modelled):
    modelled.model.script = scripts.roles(solver=lambda request: "A", mirror=lambda request: MIRRORED["mirror"])
    record = {name: value for name, value in MIRRORED.items() if name != "mirror"}
    run = modelled.harden([record], writer="agent")
    assert (run.counts, run.campaign.writer.metered) == ({"filtered_no_flip": 1}, True)
    assert {each.schema for each in modelled.model.requests} == {"Choice", "MirrorReply", "CriticReply"}
    assert all(STORY in each.text for each in modelled.model.requests)
    assert modelled.harden([record]).counts == {"flip_skipped": 1}


def test_a_question_that_shows_more_is_asked_afresh_under_the_same_id(modelled):
    records = [{"question": "Which colour is the box?", "options": banks.COLOURS, "answer": "B", "story": STORY}]
    without = modelled.harden(records, fresh=False, bank_format=BankMapping(fields={"passage": ""}))
    shown = modelled.harden(records, fresh=False)
    assert [STORY in request.text for request in modelled.model.requests] == [False, True]
    assert list(without.entries) == list(shown.entries)


@pytest.mark.slow
def test_the_local_solver_answers_from_the_passage(harden):
    options = ["a violin", "a tractor", "a lobster"]
    stories = {"B": "It rained. The farmer drove his tractor.", "C": "It rained. The cook boiled a lobster."}
    records = [{"question": "What is it?", "options": options, "answer": k, "story": v} for k, v in stories.items()]
    assert harden(records, solver="local", rounds=1).counts == {"filtered_too_easy": 2}


def test_nothing_after_a_question_s_time_is_shown(modelled):
    modelled.materials.mkdir()
    write_counter(modelled.materials / "v1.mp4", 12, rate=2)
    modelled.harden(banks.plain(1, video_id="v1", time_stamp="00:00:03"), solver="once")
    (request,) = modelled.model.requests
    assert [number_in(jpeg) for jpeg in request.jpegs] == [1, 3, 5]


@pytest.mark.parametrize("fields", [{"audio_path": "7.wav"}, pytest.param({"video_id": "v1"}, marks=pytest.mark.slow)])
def test_every_kind_of_campaign_is_refused_before_any_call_unless_asked_anyway(modelled, fields):
    bank, client = modelled.bank(banks.plain(2, **fields)), modelled.client
    starts = [
        lambda **more: client.start(bank, solver="agent", fresh=True, **more),
        lambda **more: client.evaluations.start(bank, target=f"needs {fields}", solver="agent", analyst="none", **more),
        lambda **more: client.calibrations.start(bank, solver=["agent"], fresh=True, **more),
    ]
    for start in starts:
        with pytest.raises(InvalidInputError, match="--ask-anyway"):
            start()
    assert not (modelled.model.requests or modelled.model.preflights)
    for start in starts:
        report = client.follow(start(ask_anyway=True).campaign_id)
        assert any("miss may" in warning for warning in report.campaign.warnings)
    assert len(modelled.model.requests) == 6


def test_a_task_type_matches_in_any_case_and_a_bad_row_is_never_kept(harden):
    types = ["Order", "order ", "Count"]
    records = [each | {"task_type": name} for each, name in zip(banks.plain(4)[1:], types, strict=True)]
    run = harden([*records, {"question": ""}], task_types=[" ORDER"], keep_ungated=True, rounds=1)
    assert run.counts == {"passed": 2, "not_gated": 1, "invalid": 1}
    assert not any("No question has" in warning for warning in run.report.campaign.warnings)
