"""Gets a structured reply about a clip from a writer, a critic or a checker.

The model explores as the solver does. It is asked in one call when there is nothing more to see, or it may not explore.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.whole_clip import KINDS, Worded, needs_whole_clip
from hardbank.shared.models.agent import actions
from hardbank.shared.models.agent.loop import Action, Agent, Ask, Task, as_text, frames_a_step
from hardbank.shared.models.agent.survey import Survey
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.footage import Footage, as_parts, line_tokens, stretch
from hardbank.shared.models.tokens import IMAGE_TOKENS, estimate_tokens
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Completion, Image, Message, Rehearsal, Tool
from hardbank.v1.materials_pb2 import Node

LEAST_TEXT_TOKENS = 300
_TOKENS_BESIDE_TEXT = 2500  # For the instructions, a draft and its feedback.
_SHARE_FOR_STEPS = 4  # Of the context, which the text leaves free for notes and for what the tools show.
_LIKELY_STEPS = 3
_SUBMIT = "submit"
_EXPLORING = (
    "You have not been shown all of the video. Explore it one step at a time, and hand in your reply with "
    f"`{_SUBMIT}`. Look for yourself, also beyond the parts that you are pointed to: an event may happen again, or be "
    "undone later. In each step, write down what you have just seen that matters, with the times."
)
_SURVEYING = f" A question about {KINDS} needs the whole video: call `survey` until nothing is left."


@dataclass(frozen=True)
class Subject:
    """What a model is asked, and what it is shown to begin with."""

    instructions: str
    parts: tuple[str | Image, ...]
    schema: type[BaseModel]
    max_steps: int
    lines: Sequence[Node] = ()  # Those of the timed text that are in `parts`.
    spans: Sequence[tuple[float, float]] = ()  # The first frames are shared among these.
    also_elsewhere: bool = False  # Half of them are spread over the whole clip instead.
    labels: Mapping[str, str] = field(default_factory=dict)  # What the model calls nodes, by their ids.
    # The one that a reply gives a key to. A critic gives none, and so is not asked to survey.
    question_of: Callable[[BaseModel], Worded | None] | None = None
    interrupts: Callable[[Completion], object] = lambda _: False  # Whether a reply is for the caller, as it is.


class Inquiry:
    """One conversation. It can go on after a reply, and the model then still has what it saw."""

    def __init__(self, subject: Subject, footage: Footage, profile: Profile, *, native: bool) -> None:
        self._subject = subject
        self._footage = footage
        self._profile = profile
        self.survey = Survey(footage, profile)
        self.survey.add((), subject.lines)
        self._frames = frames_a_step(footage, profile, subject.parts)
        self._times = self._first_times()
        self._last: Completion | None = None
        self._step = 0
        self._agent: Agent[Completion] | None = None
        self.out_of_steps = False
        if may_explore(profile, subject.max_steps) and self.survey.left():
            task = Task(
                instructions=f"{subject.instructions}\n\n{_EXPLORING}{_SURVEYING if subject.question_of else ''}",
                parts=subject.parts,
                max_steps=subject.max_steps,
                finish=_finish(subject.schema),
                result_of=self._result,
                correction=f"Call {_SUBMIT} once.",
                skills={},
                survey=self.survey,
                must_wait=self._must_wait,
                first_times=self._times,
                labels=subject.labels,
            )
            self._agent = Agent(task, footage, profile, native=native)

    @property
    def explores(self) -> bool:
        return self._agent is not None

    async def reply(self, ask: Ask, advice: str = "") -> Completion:
        """A reply whose text should fit the schema. `advice` says what to change in the one before."""
        if self._agent:
            outcome = await self._agent.run(ask, advice)
            self.out_of_steps = outcome.ending == "out_of_steps"
            if outcome.ending in ("done", "unfinished_reply"):
                return outcome.result or outcome.reply
            return Completion(ending="finished")  # An action's fields could be taken for a reply's.
        frames = await self._footage.frames_at(self._times, self._profile.frame_side) if self._times else []
        chat = self._chat(as_parts(frames))
        if last := self._last:
            said = Message("assistant", (last.text[-4000:] or "(no reply)",), vendor_state=last.vendor_state)
            chat = replace(chat, messages=(*chat.messages, said, Message("user", (advice,))))
        self._step += 1
        self._last = await ask(self._step, chat, lambda reply: f"It replied: {as_text(reply)[:200]}")
        self.survey.add([*self._times, *(frame.time for frame in frames)], ())
        return self._last

    def cannot_survey(self, asked: Worded) -> str:
        """Why the steps that are left cannot show the model all that this question needs, or ""."""
        if (why := self.survey.out_of_reach(asked)) or not needs_whole_clip(asked):
            return why
        if self._agent:
            if (steps := self._agent.steps_to_survey()) <= self._agent.steps_left:
                return ""
            return f"{self.survey.left()} take {steps} more steps; raise its step limit, frames or survey_seconds"
        after = Survey(self._footage, self._profile)
        after.add(self._times, self._subject.lines)
        return (left := after.left()) and f"one call leaves out {left}; let the model explore, or raise frames"

    def unseen(self, asked: Worded) -> str:
        """Why a key to this question cannot stand on what the model has been shown, or ""."""
        left = needs_whole_clip(asked) and self.survey.left()
        return self.cannot_survey(asked) or (f"{left} were not looked at" if left else "")

    def likely(self, *, surveys: bool) -> tuple[int, int]:
        """The calls and input tokens that a first reply will probably take."""
        if not self._agent:
            return 1, estimate_tokens(self._chat([Image(b"")] * len(self._times)))
        steps = min(self._agent.steps_to_survey() if surveys else _LIKELY_STEPS, self._subject.max_steps)
        return steps, self._agent.likely_tokens(steps)

    def _first_times(self) -> list[float]:
        """The survey's own, if one step can show them all."""
        footage, subject = self._footage, self._subject
        if len(whole := self.survey.times_left()) == self._frames or not self._frames:
            return whole
        pointed = self._frames - subject.also_elsewhere * (self._frames // 2)
        if len(whole) < self._frames or not subject.spans:
            return footage.times(footage.span.start, footage.span.end, self._frames)
        spans = subject.spans[:: -(-len(subject.spans) // pointed)]
        times = [time for each in spans for time in footage.times(*each, pointed // len(spans))]
        return sorted({*times, *footage.times(footage.span.start, footage.span.end, self._frames - len(times))})

    def _chat(self, frames: Sequence[str | Image]) -> Chat:
        span, subject = self._footage.span, self._subject
        shown = "no more than these frames" if frames else "no frames"
        note = [f"Of the video, {stretch(span.start, span.end)}, you are shown {shown}."]
        user = Message("user", (*frames, *note * self._footage.material.has_video, *subject.parts))
        return Chat((Message("system", (subject.instructions,)), user), schema=subject.schema)

    def _result(self, reply: Completion, read: Sequence[Action]) -> Completion | None:
        schema = self._subject.schema
        handed = [each for each in read if isinstance(each, schema)]
        if not reply.tool_calls and isinstance(read[0], MalformedReplyError) and not actions.is_named(reply):
            try:  # The reply itself, with no action around it.
                handed = [bare] if (bare := parse(reply, schema)).model_fields_set else []
            except MalformedReplyError:
                return None
        if len(handed) == 1:
            return reply.model_copy(update={"text": handed[0].model_dump_json()})
        return reply if self._subject.interrupts(reply) else None

    def _must_wait(self, result: Completion) -> bool:
        if self._subject.question_of is None:
            return False
        try:
            asked = self._subject.question_of(parse(result, self._subject.schema))
        except MalformedReplyError:
            return False
        return bool(asked and self.unseen(asked) and not self.cannot_survey(asked))


def may_explore(profile: Profile, max_steps: int) -> bool:
    return profile.mode != "one_call" and max_steps > 1


def text_room(footage: Footage, profile: Profile, max_steps: int, taken: int = 0) -> int:
    """The tokens of timed text that the first request has room for, when the question has `taken` some."""
    frames = frames_a_step(footage, profile, ())
    room = profile.context_tokens - _TOKENS_BESIDE_TEXT - taken - frames * IMAGE_TOKENS
    if may_explore(profile, max_steps) and (frames or sum(map(line_tokens, footage.lines)) > room):
        room -= profile.context_tokens // _SHARE_FOR_STEPS
    return max(min(room, sum(map(line_tokens, footage.nodes))), LEAST_TEXT_TOKENS)


def left_out(footage: Footage, shown: Sequence[Node]) -> str:
    """A sentence on the timed text that a model is not given. Empty when it is given all."""
    given, runs, count = {node.node_id for node in shown}, list[list[Node]]([[]]), 0
    for node in footage.lines:
        if node.node_id not in given:
            runs[-1].append(node)
            count += 1
        elif runs[-1]:
            runs.append([])
    where = ", ".join(stretch(run[0].start, max(node.end for node in run)) for run in runs if run)
    return f"{count} of the {len(footage.lines)} lines of text are left out here, at {where}." if count else ""


def rehearsal(schemas: Sequence[type[BaseModel]], context_tokens: int, *, explores: bool) -> Rehearsal:
    """The first schema is the one to try as a tool."""
    tools = (actions.OVERVIEW, actions.SEARCH, actions.OPEN_NODE, actions.LOOK, actions.SURVEY, _finish(schemas[0]))
    if not explores:
        return Rehearsal(schemas=tuple(schemas), context_tokens=context_tokens)
    return Rehearsal(tools, (actions.json_schema(tools), *schemas[1:]), context_tokens)


def _finish(schema: type[BaseModel]) -> Tool:
    return Tool(_SUBMIT, "Hands in your reply.", schema)
