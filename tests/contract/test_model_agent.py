"""The built-in agent, through the real services and a scripted model."""

import re

import pytest

from hardbank.shared.names import DECISION_KINDS
from tests.contract.test_model_solver import ABOUT_V1, counter, steps
from tests.support import banks
from tests.support.model_server import error, in_turn, tool_calls
from tests.support.scripts import act
from tests.support.videos import number_in


@pytest.mark.parametrize("solver", ["agent", "json"])
class TestAgent:
    def test_it_walks_the_tree_looks_and_answers(self, modelled, solver):
        counter(modelled)
        modelled.timeline()
        modelled.model.script = steps(
            ("overview", {}),
            ("open_node", {"node_id": lambda request: re.search(r"segment-\w+", request.last_text)[0]}),
            ("search", {"query": "piano music"}),
            ("look", {"start": 20, "end": 24, "count": 2}),
            ("answer", {"option": "B"}),
        )

        run = modelled.harden(ABOUT_V1, solver=solver)

        requests = modelled.model.requests
        assert bool(requests[0].tools) == (solver == "agent")
        assert "[2-4 s] She washes a cup." in requests[2].last_text
        assert "[22-24 s] She plays the piano." in requests[3].last_text.splitlines()[0]
        assert [number_in(jpeg) for jpeg in requests[4].jpegs] == [42, 46]
        assert (run.entries["q0"].verdict.pick, run.report.spend_by_role["solver"].calls) == ("green", 5)
        story = modelled.client.explain(run.id, "q0").decisions
        assert [step.summary[:6] for step in story if step.name == "solver_step"] == [f"Step {n}" for n in range(1, 6)]

    def test_it_never_gets_beyond_the_clip(self, modelled, solver):
        counter(modelled)
        modelled.timeline()
        modelled.model.script = steps(
            ("search", {"query": "piano music"}),
            ("open_node", {"node_id": lambda request: re.search(r"clip-\w+", request.last_text)[0]}),
            ("overview", {}),
            ("look", {"start": 0, "end": 1000, "count": 99}),
            ("answer", {"option": "B"}),
        )

        modelled.harden(banks.plain(1, video_id="v1", clip={"start": 6, "end": 12}), solver=solver)

        last = modelled.model.requests[-1]
        assert {event for event in banks.EVENTS if f"She {event}" in last.text} == set(banks.EVENTS[3:6])
        assert len(last.jpegs) == 8
        assert all(12 <= number_in(jpeg) < 24 for jpeg in last.jpegs)

    def test_running_out_of_steps_is_no_answer_and_is_not_tried_again(self, modelled, solver):
        modelled.timeline()
        modelled.model.script = lambda request: act(request, "overview")

        run = modelled.harden(ABOUT_V1, solver=solver, max_steps=3)

        assert "ran out of steps" in run.entries["q0"].verdict.reason
        assert (run.counts, len(modelled.model.requests)) == ({"unanswered": 1}, 3)
        assert "last step" in modelled.model.requests[-1].last_text

    def test_a_mistake_is_explained_and_the_agent_goes_on(self, modelled, solver):
        modelled.timeline()
        modelled.model.script = steps(
            ("look", {"start": 0, "end": 1}), ("answer", {"option": "Z"}), ("answer", {"option": "A"})
        )

        assert modelled.harden(ABOUT_V1, solver=solver).counts == {"filtered_too_easy": 1}
        assert 'There is no action "look"' in modelled.model.requests[1].last_text  # Timed text has no frames.
        assert "exactly one option" in modelled.model.requests[2].last_text

    @pytest.mark.parametrize(
        "musing",
        [
            {"thought": "I think the answer is C, but I must search.", "action": "search", "query": None},
            {"thought": "I think the answer is C.", "action": "look", "start": 0, "end": 1},
            'The answer is C. Let me verify that.\n<tool_call>{"name": "search"}</tool_call>',
        ],
    )
    def test_a_guess_on_the_way_to_a_failed_action_is_no_answer(self, modelled, solver, musing):
        modelled.timeline()
        modelled.model.script = in_turn(musing, "The answer is A.")

        assert modelled.harden(ABOUT_V1, solver=solver).counts == {"filtered_too_easy": 1}

    def test_endless_nonsense_does_not_use_up_the_steps(self, modelled, solver):
        modelled.timeline()
        modelled.model.script = lambda request: "Hmm."

        assert modelled.harden(ABOUT_V1, solver=solver).counts == {"unanswered": 1}
        assert len(modelled.model.requests) == 6


def test_a_server_that_drops_tools_gets_json_actions(modelled):
    modelled.timeline()
    modelled.model.drops_tools = True
    modelled.model.script = steps(("answer", {"option": "A"}))

    run = modelled.harden(ABOUT_V1)

    assert modelled.model.requests[0].schema == "Action"
    assert any("silently drops tools" in warning for warning in run.campaign.warnings)


def test_several_tool_calls_in_one_step_each_get_a_result_within_the_frame_limit(modelled):
    counter(modelled)
    look = ("look", {"start": 0, "end": 30, "count": 6})
    modelled.model.script = in_turn(tool_calls(look, look, look, ("overview", "{bad"), ("overview", {})), "A")

    assert modelled.harden(ABOUT_V1).counts == {"filtered_too_easy": 1}
    assert len(modelled.model.requests[1].jpegs) == 8


@pytest.mark.parametrize(
    ("solver", "advised"), [("agent", [True, True]), ("manual", [False, True]), ("unskilled", [False] * 2)]
)
def test_skill_modes(modelled, solver, advised):
    modelled.timeline()
    modelled.model.script = steps(("use_skill", {"name": "counting"}), ("answer", {"option": "A"}))

    run = modelled.harden(banks.plain(1, video_id="v1", task_type="Counting Problem"), solver=solver)

    assert ["count one twice" in request.text for request in modelled.model.requests] == advised
    routes = [step for step in modelled.client.explain(run.id, "q0").decisions if step.name == "pick_skill"]
    assert [DECISION_KINDS[step.kind] for step in routes] == ["route"] * (solver == "agent")


@pytest.mark.parametrize("told", ["by its profile", "by the server"])
def test_a_long_history_is_compacted_and_keeps_the_question_and_the_latest_step(modelled, told):
    modelled.timeline()
    overflow = error(400, "This model's maximum context length is 1500 tokens.", code="context_length_exceeded")
    modelled.model.refuse = lambda request: overflow if request.tokens > 1500 else None

    def script(request):
        step = int(re.search(r"Step (\d+) of 40\.$", request.last_text)[1])
        return act(request, "answer", option="A") if step == 30 else act(request, "search", query=f"thing {step}")

    modelled.model.script = script

    run = modelled.harden(ABOUT_V1, solver="cramped" if told == "by its profile" else "agent")

    assert run.counts == {"filtered_too_easy": 1}
    assert (len(modelled.model.requests) == 30) == (told == "by its profile")
    last = modelled.model.requests[-1]
    assert "Which colour is box 0?" in last.text
    assert "earlier steps, in short" in last.text
    assert "thing 29" in last.text + str(last.messages[-2])


def test_a_pause_in_mid_trajectory_repeats_no_call(modelled):
    modelled.timeline()
    modelled.model.script = lambda r: act(r, "answer", option="A") if r.step == 9 else act(r, "overview")
    paused = modelled.harden(ABOUT_V1, max_calls=7)
    assert 0 < len(modelled.model.requests) < 7

    assert modelled.resume(paused, max_calls=100).counts == {"filtered_too_easy": 1}
    assert [request.step for request in modelled.model.requests] == list(range(10))
