"""`openai:` solvers, through the real services and a scripted model."""

import re

import pytest

from hardbank.clients.sdk import InvalidInputError, PreconditionError
from hardbank.shared.models.tokens import text_tokens
from hardbank.shared.names import PAUSE_CAUSES, STATES
from tests.support import banks
from tests.support.model_server import Reply, error, in_turn, outage, spent_quota
from tests.support.scripts import act
from tests.support.videos import number_in, write_counter

ABOUT_V1 = banks.plain(1, video_id="v1")


def steps(*actions):
    """An agent that takes these actions in turn. An argument may be a function of the request."""

    def script(request):
        name, arguments = actions[request.step]
        return act(
            request, name, **{key: value(request) if callable(value) else value for key, value in arguments.items()}
        )

    return script


def counter(modelled, seconds=30, name="v1.mp4", **settings):
    """A video whose frame at second t shows the number 2t."""
    modelled.materials.mkdir(exist_ok=True)
    return write_counter(modelled.materials / name, seconds, rate=2, **settings)


class TestOneCall:
    def test_a_text_question_costs_one_call_and_its_tokens_are_counted(self, modelled):
        modelled.model.script = in_turn({"reason": "A is too early", "answer": "B"}, "So the answer is (B).")

        run = modelled.harden(banks.plain(4))

        assert run.counts == {"filtered_too_easy": 1, "passed": 3}
        spent, server = run.report.spend_by_role, modelled.model
        assert (spent["solver"].calls, len(server.requests)) == (4, 4)
        assert (spent["solver"].input_tokens, spent["solver"].output_tokens) == (
            server.input_tokens,
            server.output_tokens,
        )
        assert spent["preflight"].calls == len(server.preflights) > 0

    def test_frames_and_text_come_from_the_clip_and_the_question_comes_last(self, modelled):
        counter(modelled)
        modelled.timeline()

        modelled.harden(banks.plain(1, video_id="v1", clip={"start": 6, "end": 12}), solver="once")

        (request,) = modelled.model.requests
        assert [number_in(jpeg) for jpeg in request.jpegs] == [14, 18, 22]
        assert [label for label, _ in request.captioned_images] == [f"Frame at {time} s:" for time in (7, 9, 11)]
        assert [event for event in banks.EVENTS if event in request.text] == banks.EVENTS[3:6]
        assert request.text.endswith("D. yellow")

    def test_text_beyond_the_context_is_chosen_by_relevance_and_says_so(self, modelled):
        filler = [f"hums the tune numbered {number % 20} over and over" for number in range(2500)]
        modelled.timeline(banks.timeline([*filler[:2000], "paints the box yellow", *filler[2000:]]))

        modelled.harden(ABOUT_V1, solver="once")

        (request,) = modelled.model.requests
        assert "paints the box yellow" in request.text
        assert "most relevant of 2501 lines" in request.text
        assert text_tokens(request.text) <= 32_000

    def test_cut_off_replies_are_counted_tried_with_more_room_and_never_survive(self, modelled):
        def script(request):
            if "box 1" in request.text:
                return Reply("<think>Perhaps the answer is B, unless", "length")
            roomy = request.body.get("max_tokens", request.body.get("max_completion_tokens")) > 4096
            return "A" if roomy else Reply("", "length", reasoning="Let me think.")

        modelled.model.script = script

        run = modelled.harden(banks.plain(2))

        assert run.counts == {"filtered_too_easy": 1, "unanswered": 1}
        assert run.calls.attempts_truncated == 3
        assert "cut off" in run.entries["q1"].verdict.reason

    @pytest.mark.parametrize(
        "reply", ["", "   ", "No video came through.", {"reason": "?", "answer": None}, '{"answer": "']
    )
    def test_a_reply_without_a_choice_is_neither_easy_nor_hard(self, modelled, reply):
        modelled.model.script = lambda request: reply

        assert modelled.harden(banks.plain(3)).counts == {"unanswered": 3}


def test_a_users_prompts_are_sent_and_are_part_of_the_fingerprint(modelled):
    prompt = modelled.server_folder / "prompts/solver/one_call.md"
    prompt.parent.mkdir(parents=True, exist_ok=True)
    for text in ("Be brave.", "Be brave.", "Be careful."):
        prompt.write_text(text)
        modelled.harden(banks.plain(1), solver="edited", fresh=False)

    assert [request.text.partition(".")[0] for request in modelled.model.requests] == ["Be brave", "Be careful"]
    prompt.rename(misnamed := prompt.with_stem("onecall"))
    with pytest.raises(InvalidInputError, match='Did you mean "solver/one_call"'):
        modelled.harden(banks.plain(1), solver="edited")
    misnamed.unlink()


@pytest.mark.slow
def test_each_change_of_settings_or_video_makes_fresh_calls_and_a_rerun_makes_none(modelled):
    def calls(records=ABOUT_V1, solver="once"):
        before = len(modelled.model.requests)
        modelled.harden(records, solver=solver, fresh=False)
        return len(modelled.model.requests) - before

    counter(modelled)
    assert calls() == 1
    modelled.model.preflights.clear()
    assert (calls(), modelled.model.preflights) == (0, [])
    assert [calls(solver=name) for name in ("once-more-frames", "once-warm", "once-other-model")] == [1, 1, 1]
    assert calls([ABOUT_V1[0] | {"options": banks.COLOURS[::-1]}]) == 1
    counter(modelled, 31)
    assert calls() == 1


def test_broken_and_missing_videos_are_listed_first_and_never_asked_about(modelled):
    counter(modelled)
    broken = counter(modelled, 2, "broken.mp4")
    broken.write_bytes(broken.read_bytes()[:200])
    videos = ["v1", "broken", "broken", "broken", "absent"]
    records = [record | {"video_id": video} for record, video in zip(banks.plain(5), videos, strict=True)]

    run = modelled.harden(records, solver="once")

    assert run.counts == {"filtered_too_easy": 1, "undecided": 4}
    assert all("broken.mp4" in run.entries[f"q{n}"].verdict.reason for n in (1, 2, 3))
    assert len(modelled.model.requests) == 1
    listed = " ".join(modelled.client.estimate(modelled.bank(records), **modelled.options()).warnings)
    assert "broken.mp4" in listed
    assert "absent" in listed


def test_a_model_that_is_shown_neither_text_nor_frames_is_not_left_to_guess(modelled):
    counter(modelled)

    assert modelled.harden(ABOUT_V1, solver="blind").counts == {"undecided": 1}
    assert not modelled.model.requests


class TestFaults:
    @pytest.mark.parametrize("finish_reason", ["abort", "error"])
    def test_a_generation_that_the_server_gave_up_is_an_error(self, modelled, finish_reason):
        modelled.model.script = lambda request: Reply("", finish_reason)

        assert modelled.harden(banks.plain(1)).counts == {"undecided": 1}

    def test_failed_calls_are_errors_and_only_they_are_asked_again(self, modelled):
        modelled.model.script = lambda request: outage() if re.search("box [123]", request.text) else "A"
        run = modelled.harden(banks.plain(10))
        assert (run.counts["undecided"], run.report.overall.answered, len(modelled.model.requests)) == (3, 7, 7 + 3 * 3)
        modelled.model.requests.clear()
        modelled.model.script = lambda request: "A"

        assert modelled.harden(banks.plain(10)).id == run.id
        assert len(modelled.model.requests) == 3

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("reply", "cause"), [(spent_quota(), "quota"), (error(401, "Revoked: sk-scripted"), "key")]
    )
    def test_a_spent_quota_or_a_bad_key_pauses_at_once_and_keeps_finished_work(self, modelled, reply, cause):
        modelled.model.script = in_turn("A", "A", "A", reply)

        run = modelled.harden(banks.plain(50), concurrency=2)

        assert (STATES[run.campaign.state], PAUSE_CAUSES[run.campaign.pause_cause]) == ("paused", "provider")
        assert cause in run.campaign.state_reason
        assert "sk-scripted" not in str(run.campaign)
        assert (run.report.overall.answered, len(run.final)) == (3, 2)
        assert len(modelled.model.requests) <= 3 + 2 + 2
        modelled.model.script = lambda request: "A"
        spend = modelled.resume(run).report.spend_by_role["solver"]
        assert (spend.calls, spend.calls - spend.failed_calls) == (len(modelled.model.requests), 50)

    @pytest.mark.parametrize(
        ("setting", "value", "cause"), [("key", "another", "OPENAI_API_KEY"), ("models", ["x"], "scripted")]
    )
    def test_the_preflight_refuses_a_wrong_key_or_model(self, modelled, setting, value, cause):
        setattr(modelled.model, setting, value)

        with pytest.raises(PreconditionError, match=cause):
            modelled.harden(banks.plain(1))
        assert not modelled.model.requests

    def test_the_preflight_refuses_a_model_without_images_only_when_there_are_frames(self, modelled):
        modelled.model.refuse = lambda request: error(400, "image input is not supported") if request.jpegs else None
        modelled.timeline()
        assert modelled.harden(ABOUT_V1).counts == {"filtered_too_easy": 1}
        counter(modelled)

        with pytest.raises(PreconditionError, match="vision model"):
            modelled.harden(ABOUT_V1)


class TestCaps:
    @pytest.mark.slow
    @pytest.mark.parametrize(("cap", "value"), [("max_calls", 10), ("max_tokens", 2000), ("max_cost", 2.0)])
    def test_a_cap_pauses_resumably_and_overshoots_by_no_more_than_the_calls_in_flight(self, modelled, cap, value):
        run = modelled.harden(banks.plain(60), solver="priced", concurrency=4, **{cap: value})

        def used(spend):
            return {
                "max_calls": spend.calls,
                "max_tokens": spend.input_tokens + spend.output_tokens,
                "max_cost": spend.cost,
            }[cap]

        solver = run.report.spend_by_role["solver"]
        assert PAUSE_CAUSES[run.campaign.pause_cause] == "budget"
        assert value <= used(run.report.spend) <= value + 4 * 1.02 * used(solver) / solver.calls
        assert solver.cost == pytest.approx(modelled.model.input_tokens / 1000 + modelled.model.output_tokens / 500)
        assert STATES[modelled.resume(run).campaign.state] == "paused"

        lifted = modelled.harden(banks.plain(60), solver="priced")
        assert (lifted.id, STATES[lifted.campaign.state], len(modelled.model.requests)) == (run.id, "completed", 60)

    def test_a_cap_on_calls_holds_for_the_users_own_agent(self, harden, agent):
        run = harden(banks.plain(30), concurrency=2, max_calls=5)

        assert PAUSE_CAUSES[run.campaign.pause_cause] == "budget"
        assert 5 <= len(agent.requests) <= 7

    def test_a_cap_on_cost_needs_prices(self, modelled):
        with pytest.raises(InvalidInputError, match="input_price"):
            modelled.harden(banks.plain(1), max_cost=1)
        assert not modelled.model.preflights

    def test_a_dry_run_calls_nothing_and_comes_close(self, modelled):
        bank, options = modelled.bank(banks.plain(40)), modelled.options(solver="priced", fresh=False)

        estimate = modelled.client.estimate(bank, **options)

        assert not modelled.model.requests + modelled.model.preflights
        spent, likely = modelled.client.harden(bank, **options).spend_by_role["solver"], estimate.total.likely
        assert (likely.calls, estimate.total.most_calls, estimate.priced) == (spent.calls, 80, True)
        assert spent.input_tokens <= likely.input_tokens <= 1.5 * spent.input_tokens
        again = modelled.client.estimate(bank, **options)
        assert (again.reusable, again.total.likely.calls) == (40, 0)


class TestCaptions:
    def script(self, request):
        if "Caption this clip" not in request.text:
            return "A"
        first = number_in(request.jpegs[0])
        return Reply("A counter at", "length") if first > 40 else f"A counter passes {first}."

    def test_clips_are_captioned_once_and_the_solver_reads_the_captions(self, modelled):
        counter(modelled, size=(144, 32))
        modelled.model.script = self.script

        run = modelled.harden(ABOUT_V1, solver="once", captioner="agent")

        asked = modelled.model.requests[-1].text
        assert "[0-10 s] A counter passes 2.\n[10-20 s] A counter passes 22.\n" in asked
        assert "A counter at" not in asked
        assert run.report.spend_by_role["captioner"].calls == 3
        assert any("no caption (1): v1 at 20 s" in warning for warning in run.campaign.warnings)
        modelled.model.requests.clear()
        modelled.harden(ABOUT_V1, solver="once", captioner="agent", fresh=False)
        assert not modelled.model.requests

    def test_a_failed_caption_pauses_before_any_question_and_the_rest_are_kept(self, modelled):
        counter(modelled)
        modelled.model.script = in_turn("A counter.", error(400, "bad request"))
        run = modelled.harden(ABOUT_V1, solver="once", captioner="agent", concurrency=1)
        assert (PAUSE_CAUSES[run.campaign.pause_cause], run.entries) == ("errors", {})
        modelled.model.script = self.script

        assert modelled.resume(run).counts == {"filtered_too_easy": 1}
        assert len(modelled.model.requests) == 2 + 2 + 1

    def test_a_captioner_needs_a_video_file(self, modelled):
        modelled.timeline()

        with pytest.raises(InvalidInputError, match="no video file"):
            modelled.harden(ABOUT_V1, captioner="agent")
