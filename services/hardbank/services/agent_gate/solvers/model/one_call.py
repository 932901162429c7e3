"""Asks a model once for its answer."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import pydantic

from hardbank.services.agent_gate.solvers.base import answered, unreadable
from hardbank.services.agent_gate.solvers.model import whole_video
from hardbank.services.agent_gate.solvers.model.attempt_context import AttemptContext, unfinished
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.domain.replies import read_answer, read_choice
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.footage import as_line, as_parts, line_tokens, stretch
from hardbank.shared.models.tokens import IMAGE_TOKENS, estimate_tokens
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Completion, Image, Message
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.verdict_pb2 import Attempt

_LEAST_TEXT_TOKENS = 256


class _Said(pydantic.BaseModel):
    """The reply as it is read: looser than the schema, which not every server enforces."""

    answer: str | None


async def answer(context: AttemptContext) -> Attempt:
    """Shows it sampled frames, the timed text, and last of all the question."""
    chat = _chat(context, *await _material(context))
    completion = await context.ask(1, chat, lambda reply: f"{context.model.name} replied in one call.")
    if completion.ending != "finished":
        return unfinished(completion)
    return await off_loop(completion.length, _read, completion, context.request.options)


def likely_tokens(context: AttemptContext) -> int:
    text = sum(map(line_tokens, context.footage.lines)) if context.footage else 0
    video = whole_video.likely_tokens(context.model, context.footage) if context.footage and context.shows_video else 0
    return _tokens_without_text(context) + video + min(text, _text_room(context))


def needs_search(context: AttemptContext) -> bool:
    return context.footage is not None and sum(map(line_tokens, context.footage.lines)) > _text_room(context)


async def _material(context: AttemptContext) -> tuple[list[str | Image], list[str]]:
    """What all the questions about the clip are shown, and then what was chosen for this one."""
    footage, request = context.footage, context.request
    if footage is None:
        return [], []
    span = footage.span
    parts: list[str | Image] = [f"The video, {stretch(span.start, span.end)}."]
    if context.frames and not context.shows_video:
        parts += as_parts(await footage.frames(span.start, span.end, context.frames, context.model.profile.frame_side))
    lines = await footage.excerpt(_text_room(context), [request.question, *request.options])
    text = [_timed_text(lines, len(footage.lines))] if lines else []
    return ([*parts, *text], []) if len(lines) == len(footage.lines) else (parts, text)


def _timed_text(lines: Sequence[Node], in_all: int) -> str:
    heading = "Timed text" if len(lines) == in_all else f"Timed text (the {len(lines)} most relevant of {in_all} lines)"
    return "\n".join([f"{heading}:", *map(as_line, lines)])


def _chat(context: AttemptContext, shared: Sequence[str | Image] = (), chosen: Sequence[str] = ()) -> Chat:
    cached = len(shared) + (context.shares_passage and not chosen) if context.job.worth_caching else 0
    messages = (
        Message("system", (context.prompts["one_call"],)),
        Message("user", (*shared, *chosen, *context.question), cached_parts=cached),
    )
    return Chat(messages, schema=_schema(len(context.request.options)), cache_key=context.request.material_id)


def _tokens_without_text(context: AttemptContext) -> int:
    return estimate_tokens(_chat(context)) + (0 if context.shows_video else context.frames * IMAGE_TOKENS)


def _text_room(context: AttemptContext) -> int:
    return max(context.model.profile.context_tokens - _tokens_without_text(context), _LEAST_TEXT_TOKENS)


@cache
def _schema(option_count: int) -> type[pydantic.BaseModel]:
    letter: Any = Literal[tuple(LETTERS[:option_count])]
    return pydantic.create_model("Choice", reason=(str, ...), answer=(letter | None, ...))


def _read(completion: Completion, options: Sequence[str]) -> Attempt:
    choice = _choice(completion, options)
    return unreadable(completion.text) if choice is None else answered(choice, completion.text)


def _choice(completion: Completion, options: Sequence[str]) -> int | None:
    try:
        said = parse(completion, _Said).answer
    except MalformedReplyError:
        return read_choice(completion.text, options)
    return read_answer(said, options) if said else None
