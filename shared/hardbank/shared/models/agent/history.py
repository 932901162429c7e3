"""The agent's history as messages.

It only grows, so that each request starts with the one before and a vendor's cache can serve that part. When it no
longer fits, all of it gives way to one summary. No reply of the model's is left then, since some vendors refuse one
without its reasoning, and others refuse reasoning that followed another history.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from hardbank.shared.models.agent.explorer import Observation
from hardbank.shared.models.tokens import estimate_tokens, text_tokens
from hardbank.shared.models.types import Chat, Completion, Image, Message

_SHORT = 240  # Characters.
_NOTE_REQUEST = (
    "The frames so far may have to leave after this step, to make room. In this reply, write down all that they show "
    "which matters, with the times, and also take your next action. What you write stays."
)
_TEXT_TOO = "The same goes for the text that the survey has shown."
_WITHHELD = "There is no room to show this yet. Ask for it again."


class Room(NamedTuple):
    """An amount of a request."""

    tokens: int
    images: int

    def holds(self, chat: Chat, more: "Room | None" = None) -> bool:
        tokens, images = more or (0, 0)
        return chat.count_images() + images <= self.images and estimate_tokens(chat) + tokens <= self.tokens


@dataclass(frozen=True)
class Turn:
    """One reply and what came of it: one observation for each tool call, or a single one."""

    reply: Completion
    observations: tuple[Observation, ...]

    @property
    def pictures(self) -> tuple[str | Image, ...]:
        return tuple(part for seen in self.observations for part in seen.pictures)

    @property
    def needs_notes(self) -> bool:
        return any(seen.pictures or seen.lines for seen in self.observations)


@dataclass(frozen=True)
class History:
    """The request of one step. `after` gives that of the next."""

    opening: Chat  # A system message and the task.
    max_steps: int
    one_step: Room  # The most that a step can add.
    turns: tuple[Turn, ...] = ()
    messages: tuple[Message, ...] = ()
    has_unnoted_frames: bool = False
    has_lost_notes: bool = False  # Frames left before the model could note them, or what it wrote was shortened.

    @classmethod
    def start(
        cls, opening: Chat, max_steps: int, one_step: Room, room: Room | None = None, frames: Sequence[str | Image] = ()
    ) -> Self:
        """`frames` are shown with the task, and can leave as any others can."""
        system, task = opening.messages
        messages = (system, replace(task, parts=(*task.parts, *frames)))
        return cls(opening, max_steps, one_step, messages=messages, has_unnoted_frames=bool(frames))._closed(room)

    @property
    def chat(self) -> Chat:
        """With cache points where it ends, and where the request before it ended."""
        messages = list(self.messages)
        ends = [at - 1 for at, message in enumerate(messages) if message.role == "assistant"][-1:]
        for at in ends if self._is_last else [*ends, -1]:
            messages[at] = replace(messages[at], cached_parts=len(messages[at].parts))
        return replace(self.opening, messages=tuple(messages))

    def after(self, turn: Turn, room: Room) -> "History":
        """Frames leave only when the turn does not fit, and never before the model was asked to note them.

        The exceptions are the last step, and a room so small that not even the request to do so fits.
        """
        if room.holds((grown := self._with(turn)._closed(room)).chat):
            return grown
        if self.has_unnoted_frames and not grown._is_last:
            withheld = Turn(turn.reply, (Observation(_WITHHELD),) * len(turn.observations))
            if room.holds((waiting := self._with(withheld)._closed(Room(0, 0))).chat):
                return waiting
        return self._cut(turn, room)._closed(room)

    @property
    def _is_last(self) -> bool:
        return len(self.turns) + 1 == self.max_steps

    def _with(self, turn: Turn) -> Self:
        return replace(
            self,
            turns=(*self.turns, turn),
            messages=(*self.messages, *_messages(turn)),
            has_unnoted_frames=self.has_unnoted_frames or turn.needs_notes,
        )

    def _closed(self, room: Room | None = None) -> Self:
        """Adds the step's number, and asks for notes if the next step might not fit."""
        asks = bool(room and self.has_unnoted_frames and not room.holds(self.chat, self.one_step))
        closing = f"Step {len(self.turns) + 1} of {self.max_steps}."
        if self._is_last:
            closing = "This is your last step. Answer now."
        elif asks:
            paged = any(seen.lines for turn in self.turns for seen in turn.observations)
            closing = f"{_NOTE_REQUEST}{f' {_TEXT_TOO}' * paged}\n{closing}"
        # Some chat templates refuse two user messages in a row, or a user message straight after a tool's.
        *earlier, last = self.messages
        messages = (*earlier, replace(last, parts=(*last.parts, closing)))
        return replace(self, messages=messages, has_unnoted_frames=self.has_unnoted_frames and not asks)

    def _cut(self, turn: Turn, room: Room) -> "History":
        """The task, a summary of the earlier turns and the whole of this one, with half of the rest left free."""
        system, task = self.opening.messages
        latest = (_line(len(self.turns) + 1, turn.reply.transcript, turn.observations), *turn.pictures)

        def with_summary(*summary: str) -> "History":
            user = replace(task, parts=(*task.parts, "\n".join(["Your earlier steps, in short:", *summary]), *latest))
            turns = (*self.turns, turn)
            return replace(self, turns=turns, messages=(system, user), has_unnoted_frames=turn.needs_notes)

        free = room.tokens - estimate_tokens(with_summary().chat) - text_tokens(_NOTE_REQUEST)
        summary = _summary(self.turns, free)
        kept = "\n".join(summary)
        lost = self.has_unnoted_frames or any(_flat(each.reply.transcript) not in kept for each in self.turns)
        return replace(with_summary(*summary), has_lost_notes=self.has_lost_notes or lost)


def _summary(turns: Sequence[Turn], free: int) -> list[str]:
    """A line a turn. What the tools showed is shortened first, the oldest first, since it can be asked for again.

    What the model wrote is all that remains of the frames, so it may take more than half of what is `free`.
    """
    lines = [_line(step, turn.reply.transcript, turn.observations, gone=True) for step, turn in enumerate(turns, 1)]
    size = sum(map(text_tokens, lines)) + len(lines)
    for written, most in ((None, free // 2), (_SHORT, free), (0, free)):
        for at, turn in enumerate(turns):
            if size <= most:
                break
            seen = [replace(each, text=" ".join(each.text.split())[:_SHORT]) for each in turn.observations]
            shorter = "" if written == 0 else _line(at + 1, turn.reply.transcript[:written], seen, gone=True)
            size += text_tokens(shorter) - text_tokens(lines[at]) - (not shorter)
            lines[at] = shorter
    if left_out := lines.count(""):
        return [f"The first {left_out} are left out.", *lines[left_out:]]
    return lines


def _line(step: int, did: str, observations: Sequence[Observation], *, gone: bool = False) -> str:
    saw = (seen.text + " They are no longer shown." * (gone and bool(seen.pictures)) for seen in observations)
    return f"Step {step}: {_flat(did)} -> {' '.join(saw)}"


def _flat(text: str) -> str:
    return " ".join(text.split())


def _messages(turn: Turn) -> Iterator[Message]:
    text, calls = turn.reply.text, tuple(turn.reply.tool_calls)
    yield Message("assistant", (text if text or calls else "(no reply)",), calls, vendor_state=turn.reply.vendor_state)
    if not calls:
        yield Message("user", (turn.observations[0].text, *turn.pictures))
        return
    for call, seen in zip(calls, turn.observations, strict=True):
        yield Message("tool", (seen.text,), tool_call_id=call.id)
    if turn.pictures:
        yield Message("user", turn.pictures)  # Only a user's message may hold images.
