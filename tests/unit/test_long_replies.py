"""A long reply is read in bounded time, beside the event loop, and never from a part of it."""

import asyncio
import sys
import threading

import pydantic
import pytest

from hardbank.services.agent_gate.solvers.base import answered, read_response
from hardbank.shared import limits
from hardbank.shared.domain.reuse import reads_the_same
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.openai.response import read_completion
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Completion
from hardbank.v1.solver_pb2 import AnswerResponse, RightOptions

OPTIONS = ["red", "green"]
TOO_LONG = "its reply is too long to read"


def filler(length):
    return "z" * length


class Said(pydantic.BaseModel):
    answer: str


def test_long_reasoning_does_not_cost_the_answer():
    reply = f"<think>Answer: A. {filler(limits.MAX_FINAL_LENGTH)}</think>Answer: B"
    assert read_response(AnswerResponse(reply=reply), OPTIONS).choice == 1


@pytest.mark.parametrize(
    "response",
    [
        AnswerResponse(reply=f"Answer: A. {filler(limits.MAX_FINAL_LENGTH)}\nAnswer: B"),
        AnswerResponse(reply=f"<think>{filler(limits.MAX_REPLY_LENGTH)}\nAnswer: B"),
        AnswerResponse(right_options=RightOptions(answers=["B"] * 1000)),
    ],
    ids=["final", "whole", "list"],
)
def test_a_reply_past_a_limit_is_no_answer(response):
    attempt = read_response(response, OPTIONS)
    assert not attempt.HasField("choice")
    assert attempt.detail == TOO_LONG


def test_a_models_reply_past_the_limit_is_unfinished():
    choice = {"message": {"content": f"Answer: A. {filler(limits.MAX_REPLY_LENGTH)}"}, "finish_reason": "stop"}
    completion = read_completion({"choices": [choice]}, {"max_tokens": 1})
    assert (completion.ending, completion.text) == ("unfinished", "")


def test_an_old_pick_is_not_confirmed_from_the_stored_end_of_its_reply():
    assert reads_the_same(answered(1, "Answer: B"), OPTIONS)
    assert not reads_the_same(answered(1, f"<think>{filler(limits.MAX_TEXT_LENGTH)}\nAnswer: B"), OPTIONS)


@pytest.mark.parametrize("run", ['[{"', "{a:"])
def test_repairing_json_gives_up_in_time(run):
    tracer = sys.gettrace()
    with pytest.raises(MalformedReplyError, match="not valid JSON"):
        parse(Completion(text='{"answer": "' + run * 10_000, ending="finished"), Said)
    assert sys.gettrace() is tracer


async def test_the_loop_runs_while_a_long_reply_is_read():
    loop_has_run = threading.Event()
    asyncio.get_running_loop().call_soon(loop_has_run.set)
    assert await off_loop(10_000, loop_has_run.wait, 30)
