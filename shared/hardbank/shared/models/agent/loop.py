"""The agent that explores a video until it has a result. One step is one call to the model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from hardbank.shared.config.settings import Profile
from hardbank.shared.models.agent import actions
from hardbank.shared.models.agent.explorer import Explorer, Observation
from hardbank.shared.models.agent.history import Turn, compacted
from hardbank.shared.models.errors import ContextOverflowError, MalformedReplyError
from hardbank.shared.models.footage import Footage, stretch
from hardbank.shared.models.tokens import IMAGE_TOKENS, estimate_tokens, text_tokens
from hardbank.shared.models.types import Chat, Completion, Image, Message, Tool

T = TypeVar("T")
Action = BaseModel | MalformedReplyError
# Gives a step's reply, from the call store or from the model. The function describes a reply for the audit trail.
Ask = Callable[[int, Chat, Callable[[Completion], str]], Awaitable[Completion]]

MISTAKES_IN_A_ROW = 3
_ACTIONS_PER_STEP = 4
_SHARE_OF_ONE_OBSERVATION = 8


@dataclass(frozen=True)
class Task(Generic[T]):
    """What the agent is to find out, and how it hands that in."""

    instructions: str  # The system prompt.
    parts: tuple[str | Image, ...]
    max_steps: int
    finish: Tool
    result_of: Callable[[Completion, Sequence[Action]], T | None]  # None when a reply holds no result.
    correction: str  # What the model is told when it called `finish` and that gave no result.
    skills: dict[str, str]  # The advice that it can ask for, by name.


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """How an exploration ended, with the last reply. Only one that is done has a result."""

    ending: Literal["done", "unfinished_reply", "no_usable_action", "out_of_steps"]
    reply: Completion
    result: T | None = None


class Agent(Generic[T]):
    """With `native` the model is sent tools. Otherwise it writes its actions as JSON."""

    def __init__(self, task: Task[T], footage: Footage, profile: Profile, *, native: bool) -> None:
        self._task = task
        self._footage = footage
        self._native = native
        self._frames = profile.frames if footage.material.has_video else 0
        self._tokens = profile.context_tokens
        room = profile.context_tokens // _SHARE_OF_ONE_OBSERVATION
        self._explorer = Explorer(footage, task.skills, profile.frame_side, room)
        offered = {
            actions.OVERVIEW: True,
            actions.SEARCH: bool(footage.lines),
            actions.OPEN_NODE: True,
            actions.LOOK: bool(self._frames),
            actions.USE_SKILL: bool(task.skills),
            task.finish: True,
        }
        self._tools: tuple[Tool, ...] = tuple(tool for tool, on_offer in offered.items() if on_offer)

    async def run(self, ask: Ask) -> Outcome[T]:
        """After a crash it runs again from step 1, over the stored replies, and so calls only for the rest."""
        opening, reply = self._opening(), Completion(ending="unfinished")
        turns: list[Turn] = []
        mistakes = 0
        for step in range(1, self._task.max_steps + 1):
            reply = await self._ask(ask, step, opening, turns)
            if reply.ending != "finished":
                return Outcome("unfinished_reply", reply)
            read = self._read(reply)
            if (result := self._task.result_of(reply, read)) is not None:
                return Outcome("done", reply, result)
            usable = any(not isinstance(each, (MalformedReplyError, self._task.finish.parameters)) for each in read)
            mistakes = 0 if usable else mistakes + 1
            if mistakes == MISTAKES_IN_A_ROW:
                return Outcome("no_usable_action", reply)
            turns.append(Turn(reply, await self._observe(read)))
        return Outcome("out_of_steps", reply)

    def likely_tokens(self, steps: int) -> int:
        """Each step reads all the earlier ones. Each of those is taken to be an overview's worth, and one a look."""
        opening, seen = estimate_tokens(self._opening()), text_tokens(self._explorer.overview()) + 100
        look = IMAGE_TOKENS * min(self._frames, actions.Look(start=0, end=0).count)
        return sum(min(opening + at * seen + look * (at > steps // 2), self._tokens) for at in range(steps))

    def _opening(self) -> Chat:
        span = self._footage.span
        system = [self._task.instructions, "" if self._native else actions.described(self._tools)]
        video, (first, *rest) = f"The video, {stretch(span.start, span.end)}.", self._task.parts
        messages = (
            Message("system", ("\n\n".join(filter(None, system)),)),
            Message("user", (f"{video}\n{first}", *rest) if isinstance(first, str) else (video, first, *rest)),
        )
        if self._native:
            return Chat(messages, tools=self._tools)
        return Chat(messages, schema=actions.json_schema(self._tools))

    async def _ask(self, ask: Ask, step: int, opening: Chat, turns: Sequence[Turn]) -> Completion:
        """A server that finds the history too long gets a shorter one, as long as there is one."""
        most = self._task.max_steps
        closing = "This is your last step. Answer now." if step == most else f"Step {step} of {most}."

        def fitted() -> Chat:
            return compacted(opening, turns, closing, tokens=self._tokens, images=self._frames)

        chat = fitted()
        while True:
            try:
                return await ask(step, chat, lambda reply: f"Step {step}: {as_text(reply)[:200]}")
            except ContextOverflowError:
                self._tokens = estimate_tokens(chat) * 2 // 3
                if (shorter := fitted()) == chat:
                    raise
                chat = shorter

    def _read(self, completion: Completion) -> list[Action]:
        """One entry for each tool call, or a single one. A model that is sent tools may still write JSON."""
        read: list[Action] = []
        for call in tuple(completion.tool_calls) or (None,):
            try:
                if len(read) >= _ACTIONS_PER_STEP:
                    raise MalformedReplyError(f"Skipped: a step takes at most {_ACTIONS_PER_STEP} actions.")
                read.append(
                    actions.from_tool_call(call, self._tools) if call else actions.from_json(completion, self._tools)
                )
            except MalformedReplyError as error:
                reminder = MalformedReplyError(f"Call a tool. To finish, call {self._task.finish.name}.")
                read.append(reminder if self._native and not call else error)
        return read

    async def _observe(self, read: Sequence[Action]) -> tuple[Observation, ...]:
        observations = []
        frames_left = self._frames
        for action in read:
            if isinstance(action, MalformedReplyError):
                observations.append(Observation(str(action)))
            elif isinstance(action, self._task.finish.parameters):
                observations.append(Observation(self._task.correction))
            elif isinstance(action, actions.Look) and not frames_left:
                observations.append(Observation(f"Skipped: a step shows at most {self._frames} frames."))
            else:
                if isinstance(action, actions.Look):
                    action.count = min(action.count, frames_left)
                    frames_left -= action.count
                observations.append(await self._explorer.do(action))
        return tuple(observations)


def as_text(completion: Completion) -> str:
    """A reply and its tool calls, on one line."""
    return " ".join(completion.transcript.split()) or f"({completion.ending}, with no text)"
