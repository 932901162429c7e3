"""Has a model answer a question by exploring the video."""

import re
from collections.abc import Sequence
from functools import partial

from pydantic import BaseModel, Field

from hardbank.services.agent_gate.solvers.base import answered, no_answer
from hardbank.services.agent_gate.solvers.model.attempt_context import AttemptContext, unfinished
from hardbank.services.agent_gate.solvers.model.skills import Skills
from hardbank.shared.domain.replies import read_answer, read_choice
from hardbank.shared.models.agent.actions import LOOK, OPEN_NODE, OVERVIEW, SEARCH, USE_SKILL, json_schema
from hardbank.shared.models.agent.loop import MISTAKES_IN_A_ROW, Action, Agent, Task, as_text
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.types import Completion, Rehearsal, Tool
from hardbank.v1.decision_pb2 import DECISION_KIND_ROUTE
from hardbank.v1.verdict_pb2 import Attempt

_TRIES_TO_ACT = re.compile(
    r"""["']?\b(?:action|thought|name|tool|function|arguments)["']\s*:|<\|?(?:tool|function)|\[TOOL_CALLS"""
    r"|\b(?:overview|search(?:_video)?|open_node|look|use_skill)\(|^[^\S\n]*Action:",
    re.MULTILINE,
)


class Answer(BaseModel):
    option: str = Field(description="the option's letter")


_ANSWER = Tool("answer", "Gives your final answer.", Answer)


async def answer(context: AttemptContext, skills: Skills) -> Attempt:
    outcome = await _agent(context, skills, _advice(context, skills), native=context.job.native_tools).run(context.ask)
    if outcome.result is not None:
        return answered(outcome.result, as_text(outcome.reply))
    if outcome.ending == "unfinished_reply":
        return unfinished(outcome.reply)
    if outcome.ending == "no_usable_action":
        return no_answer(f"{MISTAKES_IN_A_ROW} replies in a row held no usable action", as_text(outcome.reply))
    return no_answer("it ran out of steps", final=True)


def rehearsal(context_tokens: int) -> Rehearsal:
    tools = (OVERVIEW, SEARCH, OPEN_NODE, LOOK, USE_SKILL, _ANSWER)
    return Rehearsal(tools, (json_schema(tools),), context_tokens)


def likely_tokens(context: AttemptContext, skills: Skills, steps: int) -> int:
    return _agent(context, skills, "", native=False).likely_tokens(steps)


def _agent(context: AttemptContext, skills: Skills, advice: str, *, native: bool) -> Agent[int]:
    assert context.footage is not None
    profile = context.model.profile
    task = Task(
        instructions=context.prompts["agent"],
        advice=advice,
        parts=context.question,
        max_steps=context.request.max_steps,
        finish=_ANSWER,
        result_of=partial(_choice, context.request.options),
        correction="Answer with the letter of exactly one option.",
        skills=skills.advice if profile.skill_mode == "manual" else {},
    )
    return Agent(task, context.footage, profile, native=native)


def _advice(context: AttemptContext, skills: Skills) -> str:
    request, mode = context.request, context.model.profile.skill_mode
    if mode != "auto":
        return f"The skills are: {', '.join(skills.advice)}." if mode == "manual" else ""
    with context.model.audit.decision("pick_skill", DECISION_KIND_ROUTE, task_type=request.task_type) as note:
        skill = skills.route(request.task_type, request.question)
        note.say(f'The agent was given the skill "{skill}".' if skill else "No skill fits it.", skill=skill)
    return skills.advice[skill] if skill else ""


def _choice(options: Sequence[str], reply: Completion, actions: Sequence[Action]) -> int | None:
    if not reply.tool_calls and isinstance(actions[0], MalformedReplyError):
        # What it writes on the way to an action that failed is not its answer.
        return None if _TRIES_TO_ACT.search(reply.text) else read_choice(reply.text, options)
    choices = {read_answer(each.option, options) for each in actions if isinstance(each, Answer)}
    return choices.pop() if len(choices) == 1 else None
