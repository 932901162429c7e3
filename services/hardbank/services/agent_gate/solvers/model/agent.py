"""The tree-search agent. One step is one call to the model."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from hardbank.services.agent_gate.solvers.base import answered, no_answer
from hardbank.services.agent_gate.solvers.model import actions
from hardbank.services.agent_gate.solvers.model.attempt_context import AttemptContext, unfinished
from hardbank.services.agent_gate.solvers.model.explorer import Explorer, Observation
from hardbank.services.agent_gate.solvers.model.history import Turn, compacted
from hardbank.services.agent_gate.solvers.model.skills import Skills
from hardbank.shared.domain.replies import read_answer, read_choice
from hardbank.shared.models.errors import ContextOverflowError, MalformedReplyError
from hardbank.shared.models.footage import stretch
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.tokens import IMAGE_TOKENS, estimate_tokens, text_tokens
from hardbank.shared.models.types import Chat, Completion, Message, Tool
from hardbank.shared.telemetry.audit import Audit
from hardbank.v1.decision_pb2 import DECISION_KIND_ROUTE
from hardbank.v1.verdict_pb2 import Attempt

_ACTIONS_PER_STEP = 4
_MISTAKES_IN_A_ROW = 3
_SHARE_OF_ONE_OBSERVATION = 8
_TRIES_TO_ACT = re.compile(
    r"""["']?\b(?:action|thought|name|tool|function|arguments)["']\s*:|<\|?(?:tool|function)|\[TOOL_CALLS"""
    r"|\b(?:overview|search|open_node|look|use_skill)\(|^\s*Action:",
    re.MULTILINE,
)

_Read = BaseModel | MalformedReplyError


class Agent:
    def __init__(
        self, context: AttemptContext, prompts: Prompts, skills: Skills, audit: Audit, *, native: bool
    ) -> None:
        assert context.footage is not None
        profile = context.model.profile
        self._sitting = context
        self._footage = context.footage
        self._prompts = prompts
        self._skills = skills
        self._audit = audit
        self._native = native
        self._tokens = profile.context_tokens
        room = profile.context_tokens // _SHARE_OF_ONE_OBSERVATION
        self._explorer = Explorer(self._footage, skills.advice, profile.frame_side, room)
        offered = {
            actions.OVERVIEW: True,
            actions.SEARCH: bool(self._footage.lines),
            actions.OPEN_NODE: True,
            actions.LOOK: bool(context.frames),
            actions.USE_SKILL: profile.skill_mode == "manual",
            actions.ANSWER: True,
        }
        self._tools: tuple[Tool, ...] = tuple(tool for tool, on_offer in offered.items() if on_offer)

    async def run(self) -> Attempt:
        """After a crash it runs again from step 1, over the stored replies, and so calls only for the rest."""
        opening = self._opening(self._routed_advice())
        turns: list[Turn] = []
        mistakes = 0
        for step in range(1, self._sitting.request.max_steps + 1):
            completion = await self._ask(step, opening, turns)
            if completion.ending != "finished":
                return unfinished(completion)
            read = self._read(completion)
            if (choice := self._choice(completion, read)) is not None:
                return answered(choice, _said(completion))
            usable = any(not isinstance(each, MalformedReplyError | actions.Answer) for each in read)
            mistakes = 0 if usable else mistakes + 1
            if mistakes == _MISTAKES_IN_A_ROW:
                return no_answer(f"{mistakes} replies in a row held no usable action", _said(completion))
            turns.append(Turn(completion.text, tuple(completion.tool_calls), await self._observe(read)))
        return no_answer("it ran out of steps", final=True)

    def likely_tokens(self, steps: int) -> int:
        """Each step reads all the earlier ones. Each of those is taken to be an overview's worth, and one a look."""
        opening, seen = estimate_tokens(self._opening("")), text_tokens(self._explorer.overview()) + 100
        look = IMAGE_TOKENS * min(self._sitting.frames, actions.Look(start=0, end=0).count)
        return sum(min(opening + at * seen + look * (at > steps // 2), self._tokens) for at in range(steps))

    def _routed_advice(self) -> str:
        request, mode = self._sitting.request, self._sitting.model.profile.skill_mode
        if mode != "auto":
            return f"The skills are: {', '.join(self._skills.advice)}." if mode == "manual" else ""
        with self._audit.decision("pick_skill", DECISION_KIND_ROUTE, task_type=request.task_type) as note:
            skill = self._skills.route(request.task_type, request.question)
            note.say(f'The agent was given the skill "{skill}".' if skill else "No skill fits it.", skill=skill)
        return self._skills.advice[skill] if skill else ""

    def _opening(self, advice: str) -> Chat:
        span = self._footage.span
        system = [self._prompts["agent"], advice, "" if self._native else actions.described(self._tools)]
        messages = (
            Message("system", ("\n\n".join(filter(None, system)),)),
            Message("user", (f"The video, {stretch(span.start, span.end)}.\n{self._sitting.question}",)),
        )
        return (
            Chat(messages, tools=self._tools)
            if self._native
            else Chat(messages, schema=actions.json_schema(self._tools))
        )

    async def _ask(self, step: int, opening: Chat, turns: Sequence[Turn]) -> Completion:
        """A server that finds the history too long gets a shorter one, as long as there is one."""
        most = self._sitting.request.max_steps
        closing = "This is your last step. Answer now." if step == most else f"Step {step} of {most}."

        def fitted() -> Chat:
            return compacted(opening, turns, closing, tokens=self._tokens, images=self._sitting.frames)

        chat = fitted()
        while True:
            try:
                return await self._sitting.ask(step, chat, lambda reply: f"Step {step}: {_said(reply)[:200]}")
            except ContextOverflowError:
                self._tokens = estimate_tokens(chat) * 2 // 3
                if (shorter := fitted()) == chat:
                    raise
                chat = shorter

    def _read(self, completion: Completion) -> list[_Read]:
        """One entry for each tool call, or a single one. A model that is sent tools may still write JSON."""
        read: list[_Read] = []
        for call in tuple(completion.tool_calls) or (None,):
            try:
                if len(read) >= _ACTIONS_PER_STEP:
                    raise MalformedReplyError(f"Skipped: a step takes at most {_ACTIONS_PER_STEP} actions.")
                read.append(
                    actions.from_tool_call(call, self._tools) if call else actions.from_json(completion, self._tools)
                )
            except MalformedReplyError as error:
                in_words = self._native and not call
                read.append(MalformedReplyError("Call a tool. To finish, call answer.") if in_words else error)
        return read

    def _choice(self, completion: Completion, read: Sequence[_Read]) -> int | None:
        options = self._sitting.request.options
        if not completion.tool_calls and isinstance(read[0], MalformedReplyError):
            # What it muses on the way to an action that failed is not its answer.
            return None if _TRIES_TO_ACT.search(completion.text) else read_choice(completion.text, options)
        choices = {read_answer(each.option, options) for each in read if isinstance(each, actions.Answer)}
        return choices.pop() if len(choices) == 1 else None

    async def _observe(self, read: Sequence[_Read]) -> tuple[Observation, ...]:
        observations = []
        frames_left = self._sitting.frames
        for action in read:
            if isinstance(action, MalformedReplyError):
                observations.append(Observation(str(action)))
            elif isinstance(action, actions.Answer):
                observations.append(Observation("Answer with the letter of exactly one option."))
            elif isinstance(action, actions.Look) and not frames_left:
                observations.append(Observation(f"Skipped: a step shows at most {self._sitting.frames} frames."))
            else:
                if isinstance(action, actions.Look):
                    action.count = min(action.count, frames_left)
                    frames_left -= action.count
                observations.append(await self._explorer.do(action))
        return tuple(observations)


def _said(completion: Completion) -> str:
    calls = [f"{call.name} {call.arguments}" for call in completion.tool_calls]
    return " ".join(" ".join([completion.text, *calls]).split()) or f"({completion.ending}, with no text)"
