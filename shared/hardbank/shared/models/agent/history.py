"""The agent's history as messages, compacted to fit the model's context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hardbank.shared.models.agent.explorer import Observation
from hardbank.shared.models.tokens import estimate_tokens
from hardbank.shared.models.types import Chat, Completion, Image, Message

_NOTE_LENGTH = 240


@dataclass(frozen=True)
class Turn:
    """One reply and what came of it: one observation for each tool call, or a single one."""

    reply: Completion
    observations: tuple[Observation, ...]

    @property
    def images(self) -> int:
        return sum(isinstance(part, Image) for seen in self.observations for part in seen.pictures)


def compacted(opening: Chat, turns: Sequence[Turn], closing: str, *, tokens: int, images: int) -> Chat:
    """The opening's system and user message, the turns, and the closing words.

    The oldest go first: frames give way to a line that says so, then whole turns to short notes, then the notes.
    The question and the latest turn always stay.
    """
    for count, turn in enumerate(turns):
        if sum(later.images for later in turns[count:]) > images and turn is not turns[-1]:
            turns = [*turns[:count], _without_frames(turn), *turns[count + 1 :]]
    chat = opening
    for notes, kept in _ever_shorter(list(turns)):
        chat = _assemble(opening, notes, kept, closing)
        if estimate_tokens(chat) <= tokens:
            break
    return chat


def _ever_shorter(turns: list[Turn]) -> Iterator[tuple[list[str], list[Turn]]]:
    notes: list[str] = []
    yield notes, turns
    for at, turn in enumerate(turns[:-1]):
        if turn.images:
            turns[at] = _without_frames(turn)
            yield notes, turns
    while len(turns) > 1:
        notes.append(_note(len(notes) + 1, turns.pop(0)))
        yield notes, turns
    while notes:
        notes.pop(0)
        yield notes, turns


def _without_frames(turn: Turn) -> Turn:
    seen = [
        Observation(f"{each.text} They are no longer shown.") if each.pictures else each for each in turn.observations
    ]
    return replace(turn, observations=tuple(seen))


def _note(step: int, turn: Turn) -> str:
    did, saw = turn.reply.transcript, " ".join(seen.text for seen in turn.observations)
    return f"Step {step}: {' '.join(did.split())[:_NOTE_LENGTH]} -> {' '.join(saw.split())[:_NOTE_LENGTH]}"


def _assemble(opening: Chat, notes: Sequence[str], turns: Sequence[Turn], closing: str) -> Chat:
    system, question = opening.messages
    if notes:
        question = replace(question, parts=("\n".join(["Your earlier steps, in short:", *notes]), *question.parts))
    messages = [system, question, *(message for turn in turns for message in _messages(turn))]
    # Some chat templates refuse two user messages in a row, or a user message straight after a tool's.
    messages[-1] = replace(messages[-1], parts=(*messages[-1].parts, closing))
    return replace(opening, messages=tuple(messages))


def _messages(turn: Turn) -> Iterator[Message]:
    text, calls = turn.reply.text, tuple(turn.reply.tool_calls)
    yield Message("assistant", (text if text or calls else "(no reply)",), calls, vendor_state=turn.reply.vendor_state)
    pictures = tuple(part for seen in turn.observations for part in seen.pictures)
    if not calls:
        yield Message("user", (turn.observations[0].text, *pictures))
        return
    for call, seen in zip(calls, turn.observations, strict=True):
        yield Message("tool", (seen.text,), tool_call_id=call.id)
    if pictures:
        yield Message("user", pictures)  # Only a user's message may hold images.
