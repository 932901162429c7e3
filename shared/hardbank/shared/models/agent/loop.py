"""The agent that explores a video until it has a result. One step is one call to the model."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from hardbank.shared.config.settings import Profile
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.agent import actions
from hardbank.shared.models.agent.explorer import Explorer, Observation
from hardbank.shared.models.agent.history import History, Room, Turn
from hardbank.shared.models.agent.survey import Survey
from hardbank.shared.models.errors import ContextOverflowError, ImagesRefusedError, MalformedReplyError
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
_TOKENS_TO_ASK_FOR_NOTES = 400
_FRAME_TOKENS = IMAGE_TOKENS + 10  # With its label.
_NOT_YET = "That cannot be handed in until you have seen the whole video. Here is the next part."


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
    advice: str = ""  # It ends the system prompt, since it differs from task to task.
    survey: Survey | None = None  # Told of all that the model is shown. With it comes the `survey` tool.
    must_wait: Callable[[T], bool] = lambda _: False  # Whether the survey has to go on before this result counts.
    first_times: Sequence[float] = ()  # Of frames to show with the task.
    labels: Mapping[str, str] = field(default_factory=dict)  # What the model calls nodes, by their ids.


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
        self._frames = frames_a_step(footage, profile, task.parts)
        own = sum(isinstance(part, Image) for part in task.parts)
        most_images = profile.context_tokens if profile.max_images is None else profile.max_images
        self._room = Room(profile.context_tokens, most_images)
        self._images_taken = own + self._frames  # The preflight has tried this many.
        self._page = room = profile.context_tokens // _SHARE_OF_ONE_OBSERVATION
        self._explorer = Explorer(footage, task.skills, profile.frame_side, room, task.labels)
        self._one_step = Room(room + self._frames * _FRAME_TOKENS, self._frames)
        offered = {
            actions.OVERVIEW: True,
            actions.SEARCH: bool(footage.lines),
            actions.OPEN_NODE: True,
            actions.LOOK: bool(self._frames),
            actions.SURVEY: task.survey is not None,
            actions.USE_SKILL: bool(task.skills),
            task.finish: True,
        }
        self._tools: tuple[Tool, ...] = tuple(tool for tool, on_offer in offered.items() if on_offer)
        self._step, self._last_step = 0, task.max_steps
        self._history: History | None = None
        self._reply = Completion(ending="unfinished")

    @property
    def steps_left(self) -> int:
        return self._last_step - self._step

    async def run(self, ask: Ask, advice: str = "") -> Outcome[T]:
        """After a crash it runs again from step 1, over the stored replies, and so calls only for the rest.

        A further run goes on from the last outcome, which `advice` answers. It has at least one step.
        """
        task, mistakes = self._task, 0
        if self._history is None:
            shown, turn = await self._explorer.show(task.first_times), None
            self._history = History.start(self._opening(), task.max_steps, self._one_step, self._room, shown.pictures)
        else:
            shown, turn = (
                Observation(""),
                Turn(self._reply, (Observation(advice),) * (len(self._reply.tool_calls) or 1)),
            )
            self._last_step = max(self._last_step, self._step + 1)
            self._history = replace(self._history, max_steps=self._last_step)
        while self.steps_left:
            self._step += 1
            self._history, reply = await self._ask(ask, self._step, self._history, turn)
            self._reply = reply if reply.ending == "finished" else Completion(ending=reply.ending)
            if task.survey:  # The history's own turn, since it may have withheld what the tools showed.
                for seen in self._history.turns[-1].observations if turn else (shown,):
                    task.survey.add(seen.times, seen.lines)
                task.survey.forgotten = self._history.has_lost_notes
            if reply.ending != "finished":
                return Outcome("unfinished_reply", reply)
            read = await off_loop(reply.length, self._read, reply)
            if (result := await off_loop(reply.length, task.result_of, reply, read)) is not None:
                if not task.must_wait(result):
                    return Outcome("done", reply, result)
                more = await self._survey(self._frames)
                skipped = (Observation("Skipped."),) * (len(read) - 1)
                turn, mistakes = Turn(reply, (replace(more, text=f"{_NOT_YET}\n{more.text}"), *skipped)), 0
                continue
            usable = any(not isinstance(each, (MalformedReplyError, task.finish.parameters)) for each in read)
            mistakes = 0 if usable else mistakes + 1
            if mistakes == MISTAKES_IN_A_ROW:
                return Outcome("no_usable_action", reply)
            turn = Turn(reply, await self._observe(read))
        return Outcome("out_of_steps", self._reply)

    def steps_to_survey(self) -> int:
        """The steps that it takes to be shown the rest of the clip. The reply to the last can be the result."""
        assert self._task.survey is not None
        survey, first = self._task.survey, self._step == 0
        frames = len(survey.times_left(self._task.first_times if first else ()))
        return first + max(-(-frames // (self._frames or 1)), len(survey.pages_left(self._page)))

    def likely_tokens(self, steps: int) -> int:
        """Each step reads all the earlier ones. Each of those is taken to be an overview's worth, and one a look.

        With a survey, each shows all the frames that it may or else a page of text, and a full history starts anew.
        """
        opening, seen = estimate_tokens(self._opening()), text_tokens(self._explorer.overview()) + 100
        if self._task.survey:
            step = 100 + (self._frames * _FRAME_TOKENS or self._page)
            kept = max(min((self._room.tokens - opening) // step, self._room.images // (self._frames or 1)), 1)
            return sum(opening + (at % kept + bool(self._frames)) * step for at in range(steps))
        look = IMAGE_TOKENS * min(self._frames, actions.Look(start=0, end=0).count)
        return sum(min(opening + at * seen + look * (at > steps // 2), self._room.tokens) for at in range(steps))

    def _opening(self) -> Chat:
        span = self._footage.span
        system = [self._task.instructions, "" if self._native else actions.described(self._tools)]
        system += [f"A step shows at most {self._frames} frames." if self._frames else "", self._task.advice]
        video, (first, *rest) = f"The video, {stretch(span.start, span.end)}.", self._task.parts
        messages = (
            Message("system", ("\n\n".join(filter(None, system)),)),
            Message("user", (f"{video}\n{first}", *rest) if isinstance(first, str) else (video, first, *rest)),
        )
        chat = Chat(messages, cache_key=self._footage.material.material_id)
        return (
            replace(chat, tools=self._tools) if self._native else replace(chat, schema=actions.json_schema(self._tools))
        )

    async def _ask(self, ask: Ask, step: int, before: History, turn: Turn | None) -> tuple[History, Completion]:
        """A server that finds the request too large gets a smaller one, as long as there is one."""

        def fitted() -> History:
            return before.after(turn, self._room) if turn else before

        history = fitted()
        while True:
            chat = replace(history.chat, memo=json.dumps(self._room))
            try:
                reply = await ask(step, chat, lambda reply: f"Step {step}: {as_text(reply)[:200]}")
            except (ContextOverflowError, ImagesRefusedError) as error:
                if isinstance(error, ImagesRefusedError):
                    self._room = self._room._replace(images=self._images_taken)
                else:
                    taken, refused = estimate_tokens(before.chat) + _TOKENS_TO_ASK_FOR_NOTES, estimate_tokens(chat)
                    is_news = taken < min(refused, self._room.tokens)
                    self._room = self._room._replace(tokens=taken if is_news else refused * 2 // 3)
                if (smaller := fitted()) == history:
                    raise
                history = smaller
                continue
            if reply.memo not in ("", chat.memo):  # It is on record, and the server had refused a larger request.
                self._room = Room(*json.loads(reply.memo))
                history = fitted()
            self._images_taken = max(self._images_taken, history.chat.count_images())
            return history, reply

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
        frames_left, surveyed = self._frames, False
        for action in read:
            if isinstance(action, MalformedReplyError):
                observations.append(Observation(str(action)))
            elif isinstance(action, self._task.finish.parameters):
                observations.append(Observation(self._task.correction))
            elif isinstance(action, actions.SurveyNext):
                again = Observation("Skipped: a step takes one survey.")
                observations.append(again if surveyed else await self._survey(frames_left))
                frames_left, surveyed = 0, True
            elif isinstance(action, actions.Look) and not frames_left:
                observations.append(Observation(f"Skipped: a step shows at most {self._frames} frames."))
            else:
                if isinstance(action, actions.Look):
                    action.count = min(action.count, frames_left)
                    frames_left -= action.count
                observations.append(await self._explorer.do(action))
        return tuple(observations)

    async def _survey(self, frames: int) -> Observation:
        assert self._task.survey is not None
        times, pages = self._task.survey.times_left(), self._task.survey.pages_left(self._page)
        shown = await self._explorer.show(times[:frames], pages[0] if pages else ())
        rest = "More is left to survey." if times[frames:] or pages[1:] else "Nothing is left to survey."
        return replace(shown, text=f"{shown.text}\n{rest}".strip())


def frames_a_step(footage: Footage, profile: Profile, parts: Sequence[str | Image]) -> int:
    """The most frames that can be shown at once, beside the images among a task's `parts`."""
    frames = profile.frames if footage.material.has_video else 0
    if profile.max_images is None:
        return frames
    return min(frames, max(profile.max_images - sum(isinstance(part, Image) for part in parts), 1))


def as_text(completion: Completion) -> str:
    """A reply and its tool calls, on one line."""
    return " ".join(completion.transcript.split()) or f"({completion.ending}, with no text)"
