"""Has a model say which options are right, from its own look at the material. It is never shown the key."""

from functools import partial

from pydantic import BaseModel, Field

from hardbank.services.agent_gate.solvers.base import no_answer, read_several, unsurveyed
from hardbank.services.agent_gate.solvers.model.attempt_context import AttemptContext, unfinished
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.domain.replies import read_choice
from hardbank.shared.domain.whole_clip import needs_whole_clip
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.agent.inquiry import LEAST_TEXT_TOKENS, Inquiry, Subject, left_out, text_room
from hardbank.shared.models.errors import ContextOverflowError, MalformedReplyError
from hardbank.shared.models.footage import as_line, stretch
from hardbank.shared.models.tokens import estimate_tokens
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Completion, Message
from hardbank.v1.verdict_pb2 import Attempt

_CANNOT_TELL = "it cannot tell"


class Check(BaseModel):
    reason: str = ""
    right_options: list[str] | None = Field(description="the letters of all that are right; null if you cannot tell")


async def check(context: AttemptContext) -> Attempt:
    """It may find no option right, or several. A server that finds the request too long gets less of the text."""
    if context.footage is None:
        return await _without_video(context)
    tokens, variant = _text_room(context), ""
    while True:
        try:
            return await _with_video(context, await _inquiry(context, tokens), variant)
        except ContextOverflowError:
            if (tokens := tokens // 3) < LEAST_TEXT_TOKENS // 3:
                raise
            variant = f"/{tokens}"


async def likely(context: AttemptContext) -> tuple[int, int, bool]:
    """The calls and input tokens of one try about a video, and whether it explores."""
    inquiry = await _inquiry(context, _text_room(context))
    if inquiry.cannot_survey(context.request):
        return 0, 0, False
    return *inquiry.likely(surveys=needs_whole_clip(context.request)), inquiry.explores


async def _without_video(context: AttemptContext) -> Attempt:
    cited = [f"[{stretch(part.start, part.end)}] {part.text}".rstrip() for part in context.request.evidence]
    shown = ["\n".join(["Evidence:", *cited])] if cited else []
    system = Message("system", (context.prompts["check"],))
    chat = Chat((system, Message("user", (*shown, *context.question))), schema=Check)
    completion = await context.ask(1, chat, lambda reply: f"{context.model.name} looked at the evidence.")
    return await off_loop(completion.length, _read, completion, context)


async def _with_video(context: AttemptContext, inquiry: Inquiry, variant: str) -> Attempt:
    if why := inquiry.cannot_survey(context.request):
        return unsurveyed(why)
    if inquiry.explores:
        context.go_direct()
    completion = await inquiry.reply(partial(context.ask, variant=variant))
    if inquiry.out_of_steps:
        return no_answer("it ran out of steps", final=True)
    attempt = await off_loop(completion.length, _read, completion, context)
    if attempt.HasField("choice") and (why := inquiry.unseen(context.request)):
        return unsurveyed(why, completion.text)
    if attempt.detail == _CANNOT_TELL and inquiry.explores and not inquiry.survey.left():
        attempt.final = True  # Asking again would repeat the whole survey.
    return attempt


async def _inquiry(context: AttemptContext, tokens: int) -> Inquiry:
    """Of the request's evidence it gets only the times, since an author's quotation may spell out the key."""
    footage, request, profile = context.footage, context.request, context.model.profile
    assert footage is not None
    lines = await footage.excerpt(tokens, [request.question, *request.options], request.evidence)
    text = [*map(as_line, lines), left_out(footage, lines) or "That is all of the timed text."]
    shown = ["\n".join(["Evidence:", *text])] if footage.lines else []
    subject = Subject(
        context.prompts["check"],
        (*shown, *context.question),
        Check,
        profile.checker_steps,
        lines=lines,
        spans=[(part.start, part.end) for part in request.evidence],
        also_elsewhere=True,
        question_of=lambda _: request,
    )
    return Inquiry(subject, footage, profile, native=context.job.native_tools)


def _text_room(context: AttemptContext) -> int:
    assert context.footage is not None
    profile, taken = context.model.profile, estimate_tokens(Chat((Message("user", context.question),)))
    return text_room(context.footage, profile, profile.checker_steps, taken)


def _read(completion: Completion, context: AttemptContext) -> Attempt:
    options = context.request.options
    if completion.ending != "finished":
        return unfinished(completion)
    try:
        named = parse(completion, Check).right_options
    except MalformedReplyError:
        choice = read_choice(completion.text, options)
        named = None if choice is None else [LETTERS[choice]]
    if named is None:
        return no_answer(_CANNOT_TELL, completion.text)
    return read_several(named, options, completion.text)
