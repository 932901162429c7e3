"""The writer, the critic and the checker as they explore, through the real services and a scripted model."""

import re

import grpc
import pytest

from hardbank.clients.cli.campaigns.following import exit_code
from hardbank.shared.domain.questions import key_text
from hardbank.v1.mirror_gen_pb2 import WriteMirrorRequest
from hardbank.v1.mirror_gen_pb2_grpc import MirrorGenServiceStub
from tests.support import banks, lamp, lamp_model, scripts
from tests.support.model_server import Reply, error
from tests.support.scripts import asking, roles

# Eight frames miss the second red light, and the last one.
LIT = [(1, 5, "red"), (13, 17, "red"), (24, 28, "green"), (40, 44, "blue"), (57, 60, "yellow")]
COLOURS = ["blue", "red", "yellow", "green"]
FIRST = {"question_id": "first", "question": "Which colour is shown first?", "options": COLOURS, "answer": "B"}
COUNT = {"question": "How many times does the lamp turn red?", "options": ["four times", "once", "twice"]}
SAID = {"question": "How many times does she say hello?", "options": ["never", "once", "twice"], "answer": "C"}
TALK = banks.timeline([f"says {'hello' if at in (3, 190) else f'the word w{at}x'}" for at in range(200)])


def about_the_lamp(modelled, records, script, **given):
    lamp.render(modelled.materials / "v1.mp4", LIT, 60)
    modelled.model.script = lambda request: "A" if request.schema == "Choice" else script(request)
    return modelled.harden([each | {"video_id": "v1"} for each in records], solver="once", **given)


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["few-images", "json"])
def test_a_model_that_would_answer_at_once_is_shown_the_whole_clip_first(modelled, profile):
    counts = [COUNT | {"question_id": name, "answer": key} for name, key in (("wrong", "B"), ("right", "C"))]

    run = about_the_lamp(modelled, [FIRST, *counts], lamp_model.hasty, writer=profile, checker=profile)

    assert key_text(run.entries["first"].verdict.mirror) == "yellow"
    assert run.entries["right"].verdict.kept
    assert 'it picked "twice"' in run.entries["wrong"].verdict.reason
    checks = asking(modelled.model, "Check")
    assert not any(re.search("Its answer|Key:", request.text) for request in checks)
    assert all(bool(request.tools) == (profile != "json") for request in checks)
    assert all("A step shows at most 8 frames" in request.text for request in checks)
    told = {request.schema for request in modelled.model.requests if "call `survey` until" in request.text}
    assert told == {"MirrorReply", "Check"} and asking(modelled.model, "CriticReply")


@pytest.mark.parametrize(("profile", "why"), [("few-steps", "raise its step limit"), ("once", "one call leaves out")])
def test_what_cannot_be_surveyed_gets_no_key_and_costs_no_call(modelled, profile, why):
    run = about_the_lamp(modelled, [FIRST], lamp_model.hasty, writer=profile, checker=profile)

    assert run.counts == {"pending_review": 1}
    assert why in run.entries["first"].verdict.reason
    assert [request.schema for request in modelled.model.requests] == ["Choice"]
    assert any("needs the whole clip surveyed" in warning for warning in run.campaign.warnings)


def test_a_checker_that_goes_without_the_video_confirms_no_count(modelled, agent):
    agent.script, modelled.model.script = lambda request: "A", lambda request: {"right_options": ["twice"]}
    record = COUNT | {"answer": "C", "video_id": "v1", "evidence": [{"start": 1, "end": 5, "text": "It is twice."}]}

    run = modelled.harden([record], solver=agent.url, checker="agent", ask_anyway=True)

    assert (run.counts, modelled.model.requests) == ({"pending_review": 1}, [])


@pytest.mark.slow
def test_a_checker_that_has_seen_all_and_cannot_tell_surveys_once_a_try(modelled):
    run = about_the_lamp(modelled, [COUNT | {"answer": "C"}], lambda _: {"right_options": None}, checker="json")

    assert run.counts == {"pending_review": 1}
    assert sum(request.step == 0 for request in asking(modelled.model, "Check")) == 2


def test_a_new_counting_question_fails_its_critique_if_the_clip_cannot_be_surveyed(modelled):
    easy = banks.plain(1, task_type="Counting", answer="A")

    run = about_the_lamp(modelled, easy, lamp_model.hasty, writer="few-steps", rounds=2)

    assert "needs the whole clip surveyed" in run.written[0].verdict.reason
    assert "ask nothing about first, last" in asking(modelled.model, "QuestionReply")[0].text
    assert (run.final, asking(modelled.model, "CriticReply")) == ([], [])


@pytest.mark.slow
def test_a_writer_can_stop_between_steps_and_goes_on_without_paying_again(modelled):
    run = about_the_lamp(modelled, [FIRST], lamp_model.careful, writer="json")
    entry, whole = run.entries["first"], [each.body for each in modelled.model.requests if each.schema != "Choice"]
    other = modelled.harden(banks.plain(1), solver="once")
    commission = {"campaign_id": other.id, "writer": {"spec": "json"}, "fresh": True, "stop_after": {"nanos": 1}}
    request = WriteMirrorRequest(
        commission=commission, question=entry.question, axis=entry.axis, material_id=entry.material_id
    )
    modelled.model.requests.clear()

    with grpc.insecure_channel(modelled.address) as channel:
        drafts = [MirrorGenServiceStub(channel).WriteMirror(request).draft for _ in whole]

    assert [draft.unfinished for draft in drafts] == [True] * (len(whole) - 1) + [False]
    assert drafts[-1].mirror == entry.verdict.mirror
    assert [each.body for each in modelled.model.requests] == whole and len(whole) > 3


def counts_hello(request):
    """Notes each line that says hello, and answers at every step."""
    times = {*re.findall(r"\[(\d+)-\d+ s\] She says hello", request.text), *re.findall(r"hello@(\d+)", request.text)}
    return {"reason": " ".join(f"hello@{time}" for time in times), "right_options": [SAID["options"][len(times)]]}


@pytest.mark.parametrize(("profile", "context"), [("agent", None), ("short-sighted", None), ("small-server", 1500)])
def test_a_checker_reads_all_of_the_text_at_once_or_in_pages(modelled, profile, context):
    modelled.timeline(TALK)
    modelled.model.script = roles(solver=lambda request: "A" if request.schema == "Choice" else counts_hello(request))
    too_long = error(400, "This model's maximum context length is 1500 tokens", code="context_length_exceeded")
    modelled.model.refuse = lambda request: (
        too_long if context and request.step == 0 and "all of the timed" in request.text else None
    )

    run = modelled.harden([SAID | {"video_id": "v1"}], solver="once", checker=profile)

    checks = asking(modelled.model, "Check")
    assert run.counts == {"passed": 1}
    assert all(any(cue["text"] in request.text for request in checks) for cue in TALK)
    assert ("lines of text are left out here" in checks[-1].text) == (profile != "agent")


def test_the_users_own_checker_gets_all_of_the_text_and_not_the_authors_words(modelled, agent):
    modelled.timeline(TALK)
    agent.script = lambda request: "twice" if request["view"] == "evidence" else "A"
    record = SAID | {"video_id": "v1", "evidence": [{"start": 5000, "end": 5001, "text": "It is twice."}]}

    modelled.harden([record], solver=agent.url, checker=f"{agent.url}checker")

    checked = agent.requests[-1]
    assert [part["text"] for part in checked["evidence"]] == [cue["text"] for cue in TALK]
    assert (checked["needs_whole_clip"], checked["lines_left_out"]) == (True, 0)


@pytest.mark.parametrize(("thinks", "fate"), [(5000, "filtered_no_flip"), (50_000, "flip_skipped")])
def test_a_writer_that_is_cut_off_gets_more_room_once_and_is_then_reported(modelled, thinks, fate):
    def with_room(script):
        return lambda request: script(request) if request.body["max_tokens"] > thinks else Reply("", "length")

    modelled.timeline()
    modelled.model.script = roles(mirror=with_room(scripts.mirror), critic=with_room(lambda _: scripts.marks()))

    run = modelled.harden([banks.temporal("t")], solver="once", writer="agent")

    assert run.counts == {fate: 1}
    assert [request.body["max_tokens"] for request in asking(modelled.model, "MirrorReply")] == [4096, 16384]
    assert any("Raise max_output_tokens" in each for each in run.campaign.warnings) == (fate == "flip_skipped")
    assert exit_code(run.campaign) == (3 if fate == "flip_skipped" else 0)


def test_a_refill_that_is_only_ever_cut_off_pauses_until_it_is_given_up(modelled):
    modelled.timeline()
    modelled.model.script = lambda request: "A" if request.schema == "Choice" else Reply("", "length")

    run = modelled.harden(banks.plain(1, video_id="v1"), solver="once", writer="agent", rounds=2)
    paid = len(modelled.model.requests)
    ended = modelled.resume(run, give_up=True)

    assert (exit_code(run.campaign), exit_code(ended.campaign), len(modelled.model.requests)) == (3, 0, paid)
    assert "Raise max_output_tokens" in run.campaign.state_reason


@pytest.mark.slow
def test_the_estimate_counts_the_steps_of_a_survey(modelled):
    lamp.render(modelled.materials / "v1.mp4", LIT, 600)
    bank = modelled.bank([FIRST | {"video_id": "v1", "question_id": f"q{at}"} for at in range(2)])

    estimate = modelled.client.estimate(bank, **modelled.options(solver="once", writer="agent", checker="agent"))

    calls = {part.name: part.forecast.likely.calls for part in estimate.parts}
    steps = 600 // 5 // 8  # One of the two questions is expected to be missed.
    assert calls["key check"] == 2 * 2 * steps  # Two tries at its key, and two at its mirror's.
    assert steps <= calls["mirrors"] <= 2 * steps
    assert not modelled.model.requests
