"""Each kind of solver, through the real services."""

import asyncio
import threading

import pytest

from hardbank.clients.sdk import InvalidInputError, running_solver
from hardbank.shared.names import DECISION_STATUSES, STATES, VERDICTS
from hardbank.v1.model_pb2 import Usage
from hardbank.v1.solver_pb2 import AnswerResponse
from tests.support import banks
from tests.support.agent import Raw

ONE_TRY = {"hardbank": {"max_tries": 1}}


def picks(run):
    return [entry.verdict.pick for entry in run.entries.values()]


def test_an_http_agent_answers_by_letter_text_or_free_text(harden, agent):
    replies = ["b", "blue", {"reply": "Because it shines, I pick (D)."}, {"answer": ["A"]}, {"answer": ["A", "B"]}]
    agent.script = lambda request: replies[int(request["question_id"][1:])]

    assert picks(harden(banks.plain(5))) == ["green", "blue", "yellow", "red", ""]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Raw(body=b"<html>Gateway</html>"), "not JSON"),
        ({"result": "A"}, 'neither "answer" nor "reply"'),
        ({"answer": None, "error": "out of memory"}, "reports an error"),
        ({"answer": 1}, "must be a letter"),
        (Raw(302, headers={"Location": "/elsewhere"}), "HTTP 302"),
        (Raw(404, b"no such video"), "HTTP 404 no such video"),
        (Raw(body=b" " * 2**21), "larger than 1 MiB"),
    ],
)
def test_a_broken_reply_is_an_error_that_is_not_retried(harden, agent, reply, cause):
    agent.script = lambda request: reply

    run = harden(banks.plain(1))

    assert run.counts == {"undecided": 1}
    assert cause in run.entries["q0"].verdict.reason
    assert len(agent.requests) == 1


def test_a_passing_failure_is_retried_under_the_same_attempt_id(harden, agent, client):
    replies = [Raw(503), Raw(429, headers={"Retry-After": "0.01"}), "B"]
    agent.script = lambda request: replies.pop(0)

    run = harden(banks.plain(1))

    assert run.counts == {"passed": 1}
    assert len({request["attempt_id"] for request in agent.requests}) == 1
    calls = [step for step in client.explain(run.id, "q0").decisions if step.name == "ask_solver"]
    assert [DECISION_STATUSES[call.status] for call in calls] == ["retry", "retry", "ok"]


def test_a_time_out_is_never_a_wrong_answer(harden, agent):
    agent.hold_after(0)

    run = harden(banks.plain(2), timeout=0.1, config=ONE_TRY)

    assert run.counts == {"undecided": 2}
    assert "no reply within 0.1 s" in run.entries["q1"].verdict.reason
    assert not run.report.overall.HasField("accuracy")


@pytest.mark.slow
def test_concurrency_is_bounded_across_shards(harden, agent):
    agent.hold_after(0)
    threading.Thread(target=lambda: (agent.wait_for(5), agent.release())).start()

    harden(banks.plain(450), concurrency=5)

    assert agent.most_at_once == 5


@pytest.mark.slow
def test_a_slow_question_holds_up_no_other(harden, agent):
    records = [*banks.plain(700), banks.with_mirror(banks.temporal("last"))]

    def script(request):
        if request["question_id"] == "q0":
            agent.wait_for(len(records) + 1)  # Every other call, the last question's mirror included.
        return "A"

    agent.script = script

    assert STATES[harden(records, config=ONE_TRY).campaign.state] == "completed"


def test_an_address_with_a_password_is_refused_without_showing_it(harden, agent):
    with pytest.raises(InvalidInputError, match="api_key_env") as refusal:
        harden(banks.plain(1), solver=agent.url.replace("//", "//me:hunter2@"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
class TestServedFunction:
    def test_it_answers_declines_and_fails(self, harden, protocol):
        def solve(request):
            if request.question_id == "q3":
                raise RuntimeError("the GPU fell over")
            paid = AnswerResponse(reply="Answer: B", usage=Usage(input_tokens=7, output_tokens=2))
            return {"q0": request.options[0], "q1": paid, "q2": None}[request.question_id]

        with running_solver(solve, protocol=protocol) as address:
            run = harden(banks.plain(4), solver=address, config=ONE_TRY)

        assert run.counts == {"filtered_too_easy": 2, "unanswered": 1, "undecided": 1}
        assert "the GPU fell over" in run.entries["q3"].verdict.reason
        assert (run.report.spend.input_tokens, run.report.spend.output_tokens) == (7, 2)

    def test_it_may_be_async(self, harden, protocol):
        async def solve(request):
            await asyncio.sleep(0)
            return "B"

        with running_solver(solve, protocol=protocol) as address:
            assert picks(harden(banks.plain(2), solver=address)) == ["green", "green"]


class TestRecorded:
    def test_every_form_of_prediction_is_read_and_none_is_guessed(self, harden, tmp_path):
        said = {"q0": "C", "q1": 3, "q2": "green", "q3": "I think the answer is (A).", "q4": 9, "q5": -1, "q6": None}

        run = harden(banks.plain(8), solver=f"recorded:{banks.write(tmp_path / 'said.json', said)}")

        assert picks(run) == ["blue", "yellow", "green", "red", "", "", "", ""]
        assert run.counts["unanswered"] == 4
        assert run.calls.attempts_made + run.calls.attempts_reused == 8

    def test_it_is_replayed_many_at_a_time_unless_told_otherwise_or_an_agent_takes_part(self, harden, tmp_path, agent):
        solver = f"recorded:{banks.write(tmp_path / 'said.json', {'q0': 'B'})}"

        runs = [
            harden(banks.plain(1), solver=solver, **more) for more in ({}, {"concurrency": 3}, {"holdout": agent.url})
        ]

        assert [run.campaign.limits.concurrency for run in runs] == [512, 3, 8]

    def test_it_gets_no_mirror_and_one_round(self, harden, tmp_path):
        solver = f"recorded:{banks.write(tmp_path / 'said.json', {'t': 'A', 'u': 'B'})}"

        run = harden([banks.temporal("t"), banks.temporal("u", 4)], solver=solver, timelines={"v1": banks.timeline()})

        assert run.counts == {"flip_skipped": 1, "filtered_too_easy": 1}
        assert run.calls.writer_calls_made + run.calls.writer_calls_reused == 0
        assert "recorded solver cannot answer new questions" in run.campaign.warnings[-1]

    def test_a_recorded_answer_to_the_banks_own_mirror_is_used(self, harden, tmp_path):
        solver = f"recorded:{banks.write(tmp_path / 'said.json', {'t': 'A', 't_mirror': 'A'})}"

        assert harden([banks.with_mirror(banks.temporal("t"))], solver=solver).counts == {"filtered_no_flip": 1}

    def test_predictions_for_another_bank_are_refused(self, harden, tmp_path):
        with pytest.raises(InvalidInputError, match="answer none of the bank's questions"):
            harden(banks.plain(2), solver=f"recorded:{banks.write(tmp_path / 'said.json', {'other': 'A'})}")


class TestLocal:
    def question(self, question_id, **fields):
        options = ["rides a horse", "feeds the cat", "digs a trench", "plays the piano"]
        return {
            "question_id": question_id,
            "question": "What does she do?",
            "options": options,
            "answer": "B",
            **fields,
        }

    def test_it_answers_from_the_clip_and_a_missing_video_is_an_error(self, harden):
        records = [
            self.question("early", video_id="v1", clip={"start": 0, "end": 8}),
            self.question("late", video_id="v1", clip={"start": 20, "end": 24}),
            self.question("beyond", video_id="v1", clip={"start": 90, "end": 99}),
            self.question("missing", video_id="v2"),
            self.question("text", question="Which of these is about a kitten's dinner?"),
        ]

        run = harden(records, solver="local", timelines={"v1": banks.timeline()})

        assert picks(run) == ["feeds the cat", "plays the piano", "", "", "feeds the cat"]
        assert [VERDICTS[run.entries[name].verdict.kind] for name in ("beyond", "missing")] == [
            "unanswered",
            "undecided",
        ]
        assert any(warning.endswith("(1): v2.") for warning in run.campaign.warnings)

    def test_it_is_refused_videos_without_materials(self, harden):
        with pytest.raises(InvalidInputError, match="--materials"):
            harden([self.question("q", video_id="v1")], solver="local")
