"""A few short calls that find a wrong setting before a campaign pays for it."""

import io
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from hardbank.shared.errors import PreconditionError
from hardbank.shared.models.client import ModelClient
from hardbank.shared.models.cut_prompts import LARGER_CONTEXT, TAG
from hardbank.shared.models.errors import (
    ContextOverflowError,
    ImagesRefusedError,
    ModelError,
    ModelHaltedError,
    RequestRefusedError,
)
from hardbank.shared.models.meter import Meter
from hardbank.shared.models.types import Chat, Completion, Image, Message, Rehearsal, Tool

MARKER = "4729"

_ASK_FOR_MARKER = "What number is written in the first image? Reply with the number alone."
_ASK_FOR_TOOL = "Call the tool report, with ready set to true."
_MAX_TRIES = 2
_ROOM_TO_THINK = 1024
_ONLY_COUNTING = 16  # The output limit of a call whose reply is not read.
_MOST_CONTEXT = 32_000  # A longer prompt would cost too much. Later calls are checked as they come.
_NOISE = 2  # Tokens by which two prompts of the same content may differ.


class Ready(BaseModel):
    ready: bool


@dataclass
class Abilities:
    tools: bool = False  # Whether native tool calls were asked about, and work.
    warnings: list[str] = field(default_factory=list)
    sent: dict[str, Any] = field(default_factory=dict)  # The sampling settings that the server is sent.
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


async def preflight(
    client: ModelClient,
    *,
    images: int,
    tools: bool,
    timeout: float,
    frame_size: tuple[int, int] = (512, 288),
    rehearsal: Rehearsal = Rehearsal(),  # noqa: B008
    meter: Meter = Meter(),  # noqa: B008
) -> Abilities:
    """`images` is the most frames that one request will hold. Raises PreconditionError, saying what to change."""
    probe = _Probe(client, timeout, frame_size, meter)
    try:
        await probe.check_text()
        if images:
            await probe.check_images(images)
        if tools:
            await probe.check_tools(rehearsal.tools, with_frame=bool(images))
        for schema in () if probe.found.tools else rehearsal.schemas:
            await probe.check_second_turn(schema)
        if rehearsal.context_tokens:
            await probe.check_context(min(rehearsal.context_tokens, _MOST_CONTEXT))
    except (ModelHaltedError, RequestRefusedError) as error:
        raise PreconditionError(str(error), reason=error.reason) from None
    except ModelError as error:
        advice = "Check the base URL, and that the server is up"
        raise PreconditionError(f"{error}. {advice}", reason="MODEL_UNREACHABLE") from None
    for change in client.provider.adaptations:
        probe.warn(change)
    probe.found.sent = {name: value for name, value in probe.found.sent.items() if name not in client.provider.left_out}
    return probe.found


class _Probe:
    def __init__(self, client: ModelClient, timeout: float, frame_size: tuple[int, int], meter: Meter) -> None:
        self.found = Abilities()
        self._meter = meter
        self._client = client
        self._timeout = timeout
        self._frame_size = frame_size

    def warn(self, text: str) -> None:
        self.found.warnings.append(f"{self._client.model}: {text}")

    async def check_text(self) -> None:
        """With a schema and the full output limit, so that any refused field shows now."""
        chat = _cached(self._chat('Reply with {"ready": true}.', schema=Ready, most=None))
        try:
            reply = await self._send(chat)
        except ContextOverflowError as error:
            raise _refusal(error, f"Lower max_output_tokens, or {LARGER_CONTEXT}") from None
        asked, served = self._client.model.casefold(), reply.model.casefold()
        if asked not in served and served not in asked:
            self.warn(f"the server answers as {reply.model}, which may be another model")
        if reply.ending == "truncated":
            self.warn("even a short reply was cut off. Raise max_output_tokens")
        if reply.usage_estimated:
            self.warn("the server reports no token counts, so spending is estimated, and a cut prompt goes unnoticed")
        self.found.sent = dict(reply.sent)

    async def check_second_turn(self, schema: type[BaseModel]) -> None:
        first = self._chat("Reply in the form that is asked for, with any short values.", schema=schema)
        turns = (_repeated(await self._send(first)), Message("user", ("Once more.",)))
        later = await self._send(_cached(replace(first, messages=(*first.messages, *turns))))
        if later.sent.get("response_format") != self.found.sent.get("response_format"):  # This schema was refused.
            self.found.sent["response_format"] = later.sent.get("response_format", "none")

    async def check_context(self, tokens: int) -> None:
        """Only warns: a prompt that proves too long is shortened or fails, and is never a miss."""
        advice = f"Lower context_tokens, or {LARGER_CONTEXT}"
        try:
            in_turns = self._client.provider.may_cut_prompts
            kept = await self._client.cut_prompts.measure(tokens, self._send, in_turns=in_turns)
        except ModelError as error:
            self.warn(f"a prompt of {tokens:,} tokens failed: {error}. {advice}")
            return
        if kept:
            self.warn(f"the server silently cut a prompt of {tokens:,} tokens to {kept:,}. {advice}")

    async def check_images(self, count: int) -> None:
        """A server is refused only on its own token counts, since a weak model may miss the marker."""
        first = await self._show(1, "Choose a vision model, or start its server with the projector (--mmproj)")
        if MARKER not in first.text and not first.usage_estimated and not await self._grew(first, since=0):
            raise PreconditionError(
                f"the server of {self._client.model} ignores images: the prompt does not grow with one. "
                "Choose a vision model",
                reason=ImagesRefusedError.REASON,
            )
        full = first if count == 1 else await self._show(count, "Send fewer or smaller frames, or raise its limit")
        if MARKER in full.text:
            return
        if full.usage_estimated:
            self.warn(f"it missed a number in the first of {count} frames, and may not be getting them all")
        elif count == 1 or await self._grew(full, since=count - 1):
            self.warn(f"it missed a number in the first of {count} frames, though the server counts them all")
        else:
            raise PreconditionError(
                f"the server of {self._client.model} silently drops the earliest of {count} frames. "
                f"Send fewer frames, or {LARGER_CONTEXT}",
                reason="FRAMES_DROPPED",
            )

    async def check_tools(self, real: tuple[Tool, ...], *, with_frame: bool) -> None:
        """A call, and then its result as the agent gives it."""
        chat = _cached(
            self._chat(_ASK_FOR_TOOL, tools=(Tool("report", "Reports whether you are ready.", Ready), *real))
        )
        try:
            reply = await self._send(chat)
            if reply.tool_calls:
                results = [Message("tool", ("Noted. Say OK.",), tool_call_id=call.id) for call in reply.tool_calls]
                frame = [Message("user", (*self._frames(1), "Say OK."))] if with_frame else []
                await self._send(_cached(replace(chat, messages=(*chat.messages, _repeated(reply), *results, *frame))))
        except RequestRefusedError as error:
            self.warn(f"native tool calls are off: {error}")
            return
        self.found.tools = bool(reply.tool_calls)
        if not self.found.tools:
            dropped = not reply.usage_estimated and not _longer(
                reply, await self._ask(_ASK_FOR_TOOL, most=_ONLY_COUNTING)
            )
            why = "the server silently drops tools" if dropped else "the model made none when told to"
            self.warn(f"native tool calls are off: {why}")

    async def _grew(self, reply: Completion, *, since: int) -> bool:
        """One frame fewer, not a cost for each frame: many models spend less on an image when there are several."""
        return _longer(reply, await self._ask(*self._frames(since), _ASK_FOR_MARKER, most=_ONLY_COUNTING))

    async def _show(self, count: int, advice: str) -> Completion:
        try:
            return await self._ask(*self._frames(count), _ASK_FOR_MARKER)
        except ContextOverflowError as error:
            raise _refusal(
                error, f"{count} frames do not fit. Send fewer or smaller ones, or {LARGER_CONTEXT}"
            ) from None
        except ModelError as error:  # Text worked a moment ago, so also a bare 500 points at the images.
            raise _refusal(error, advice) from None

    def _frames(self, count: int) -> list[Image]:
        return [_frame(number, self._frame_size) for number in range(count)]

    async def _ask(self, *parts: str | Image, most: int = _ROOM_TO_THINK) -> Completion:
        return await self._send(self._chat(*parts, most=most))

    def _chat(
        self,
        *parts: str | Image,
        tools: tuple[Tool, ...] = (),
        schema: type[BaseModel] | None = None,
        most: int | None = _ROOM_TO_THINK,
    ) -> Chat:
        # The number defeats prompt caches, whose hits some servers leave out of their counts.
        system = Message("system", (f"{self.found.calls + 1}: this is a {TAG} check.",))
        return Chat((system, Message("user", parts)), tools, schema, most and self._limit(most))

    def _limit(self, most: int) -> int | None:
        """A model that is asked to reason gets the full limit, since one below its budget for that is refused."""
        settings = self._client.settings
        return None if settings.reasons or settings.reasoning_fields else min(most, settings.max_output_tokens)

    async def _send(self, chat: Chat) -> Completion:
        reply = await self._client.unchecked(chat, timeout=self._timeout, max_tries=_MAX_TRIES, meter=self._meter)
        self._meter.unused(reply)
        self.found.calls += 1
        self.found.input_tokens += reply.input_tokens
        self.found.output_tokens += reply.output_tokens
        return reply


def _cached(chat: Chat) -> Chat:
    *earlier, last = chat.messages
    return replace(chat, messages=(*earlier, replace(last, cached_parts=len(last.parts))), cache_key="preflight")


def _repeated(reply: Completion) -> Message:
    text = reply.text if reply.transcript else "(no reply)"
    state = reply.vendor_state if reply.ending == "finished" else ""
    return Message("assistant", (text,), tuple(reply.tool_calls), vendor_state=state)


def _longer(one: Completion, other: Completion) -> bool:
    return one.input_tokens > other.input_tokens + _NOISE


def _refusal(error: ModelError, advice: str) -> PreconditionError:
    return PreconditionError(f"{error}. {advice}", reason=error.reason)


def _frame(number: int, size: tuple[int, int]) -> Image:
    """The first shows the marker. The others are blank, and differ so that no server takes them for one."""
    import PIL.Image
    from PIL import ImageDraw

    picture = PIL.Image.new("RGB", size, (255 - number * 7 % 128, 255 - number * 11 % 127, 255 - number * 13 % 125))
    if number == 0:
        middle = (size[0] / 2, size[1] / 2)
        ImageDraw.Draw(picture).text(middle, MARKER, "black", anchor="mm", font_size=min(size) / 3)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return Image(encoded.getvalue())
