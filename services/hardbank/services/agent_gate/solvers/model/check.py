"""Asks a model, as a checker, which options the evidence supports. It may find none, or several."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from hardbank.services.agent_gate.solvers.base import no_answer, read_several
from hardbank.services.agent_gate.solvers.model.attempt_context import AttemptContext, unfinished
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.domain.replies import read_choice
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.footage import as_parts, stretch
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Image, Message
from hardbank.v1.materials_pb2 import Frame
from hardbank.v1.question_pb2 import Evidence
from hardbank.v1.verdict_pb2 import Attempt


class Check(BaseModel):
    reason: str = ""
    right_options: list[str] | None = Field(description="the letters of all that are right; null if you cannot tell")


async def answer(context: AttemptContext) -> Attempt:
    request = context.request
    shown: list[str | Image] = as_parts(await _frames(context, request.evidence))
    if request.evidence:
        shown.append(
            "\n".join(["Evidence:", *(f"[{stretch(e.start, e.end)}] {e.text}".rstrip() for e in request.evidence)])
        )
    system = Message("system", (context.prompts["check"],))
    chat = Chat((system, Message("user", (*shown, context.question))), schema=Check)
    completion = await context.ask(1, chat, lambda reply: f"{context.model.name} looked at the evidence.")
    if completion.ending != "finished":
        return unfinished(completion)
    try:
        named = parse(completion, Check).right_options
    except MalformedReplyError:
        choice = read_choice(completion.text, request.options)
        named = None if choice is None else [LETTERS[choice]]
    if named is None:
        return no_answer("it cannot tell", completion.text)
    return read_several(named, request.options, completion.text)


async def _frames(context: AttemptContext, evidence: Sequence[Evidence]) -> list[Frame]:
    """Frames from the evidence, shared evenly among its spans."""
    if not (context.footage and context.frames and evidence):
        return []
    spans = evidence[:: -(-len(evidence) // context.frames)]
    each, side = context.frames // len(spans), context.model.profile.frame_side
    frames = [frame for span in spans for frame in await context.footage.frames(span.start, span.end, each, side)]
    return sorted({frame.time: frame for frame in frames}.values(), key=lambda frame: frame.time)
