"""Notices when a server shortened a prompt and answered all the same, as Ollama does.

Our estimates only say when to look. A prompt counts as cut on the server's own counts alone: words are added to it, and
the count does not grow by as many. That takes two more calls, so it is kept for prompts near the most that the server
has been seen to hold, and for those whose count is oddly low. The calls have the real output limit, since some servers
cut a prompt to leave room for that.
"""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from hardbank.shared.models.errors import ContextOverflowError, ModelError, RequestRefusedError
from hardbank.shared.models.tokens import IMAGE_TOKENS, estimate_tokens, text_tokens
from hardbank.shared.models.types import Chat, Completion, Message

Ask = Callable[[Chat], Awaitable[Completion]]

TAG = "hardbank preflight"
LARGER_CONTEXT = "give the server a larger context (OLLAMA_CONTEXT_LENGTH, --ctx-size or --max-model-len)"

_WORDS = ("the", "cat", "and", "dog", "sat", "all", "day", "out")  # A token each, or more.
_WORDS_A_TURN = 512
_ADDED_WORDS = 32
_NO_ROOM_TO_REPLY = 16
_SMALLEST_CONTEXT = 2048
_MARGIN = 1.2
_FIRST_DENSITY = 1.5
_LEAST_TO_JUDGE = 1024  # A shorter prompt says little about a tokenizer.
_REMEMBERED_SECONDS = 1800  # A server may be started again with another context.


@dataclass
class _Known:
    since: float = field(default_factory=time.monotonic)
    holds: int = _SMALLEST_CONTEXT  # Tokens that it has counted in one prompt.
    holds_in_all: int = 0  # The same, when no room was kept for a reply.
    is_full: bool = False  # It held no more than that of a longer one, or failed on it.
    cuts: bool = False  # It has been seen to.
    is_exempt: bool = False  # It refuses what is too long, or its counts tell nothing.
    density: float = 0  # The most tokens that it has counted for one of our estimate.
    least_share: float = 0.6  # Of the estimate for the text. A lower count is odd.
    added_tokens: int = 0  # What it counts for the added words.

    def is_untried(self, tokens: int) -> bool:
        return tokens > self.holds and not (self.is_exempt or self.is_full)


class CutPrompts:
    """What is known of one server's context."""

    def __init__(self) -> None:
        self._known = _Known()
        self._measuring = asyncio.Lock()

    async def measure(self, tokens: int, ask: Ask, *, in_turns: bool = True) -> int | None:
        """Sends a prompt of this size. Gives the count if the server kept only a part, and raises if it refuses."""
        known, turns = self._known, max(tokens // _WORDS_A_TURN, 1)
        try:
            reply = await _ask_filler(turns, ask, in_turns=in_turns)
        except RequestRefusedError:
            known.is_exempt = True
            raise
        except ModelError:
            known.is_full = True  # It may be too slow for so much, and is not sent that again.
            raise
        if reply.usage_estimated:
            known.is_exempt = True
            return None
        known.is_full = reply.input_tokens < 0.9 * turns * _WORDS_A_TURN
        known.holds = reply.input_tokens if known.is_full else max(known.holds, reply.input_tokens)
        known.cuts = known.is_full and await self._counts_words(known, ask)
        return reply.input_tokens if known.cuts else None

    async def is_cut(self, chat: Chat, reply: Completion, ask: Ask) -> bool:
        if time.monotonic() - self._known.since > _REMEMBERED_SECONDS:
            self._known = _Known()
        known, estimate = self._known, estimate_tokens(chat)
        text = estimate - IMAGE_TOKENS * chat.count_images()
        estimate += sum(text_tokens(message.vendor_state) for message in chat.messages)  # Some servers read it in.
        counted, written = (0, 0) if reply.usage_estimated else (reply.input_tokens, reply.output_tokens)
        most = int(_MARGIN * max(counted, (known.density or _FIRST_DENSITY) * estimate))
        is_odd = text > _LEAST_TO_JUDGE and 0 < counted < known.least_share * text
        await self._look_as_far_as(max(most, counted + written), ask)
        known.holds = max(known.holds, counted)
        try:
            if (is_odd or most > known.holds) and await self._loses_words(known, chat, ask):
                if most > known.holds:
                    return True
                # It holds less than it did, or it is a gateway whose servers count differently.
                self._known = _Known(holds=0)
                await self._look_as_far_as(most, ask)
                if (known := self._known).is_full or known.is_untried(most):
                    return True
            if await self._outgrew(known, counted + written, ask):
                return True
        except RequestRefusedError:
            if known.cuts:
                raise
            return False  # It refused a longer prompt, so it would have refused this one.
        if is_odd:  # It leaves cached tokens out of its count, or has a tokenizer that suits the language.
            known.least_share = counted / text / _MARGIN
        if counted and estimate > _LEAST_TO_JUDGE:
            known.density = max(known.density, counted / estimate, 1)
        return False

    async def _look_as_far_as(self, tokens: int, ask: Ask) -> None:
        if self._known.is_untried(tokens):
            async with self._measuring:
                if self._known.is_untried(tokens):
                    with suppress(ModelError):
                        await self.measure(2 * tokens, ask)

    async def _outgrew(self, known: _Known, with_reply: int, ask: Ask) -> bool:
        """Whether the reply ran past the context, so that the prompt was dropped while the model wrote."""
        least = with_reply - _WORDS_A_TURN  # Filler is cut by whole turns.
        if not known.cuts or known.is_exempt or least <= max(known.holds, known.holds_in_all):
            return False
        filler = await _ask_filler(2 * with_reply // _WORDS_A_TURN, ask, _NO_ROOM_TO_REPLY)
        known.holds_in_all = filler.input_tokens
        return least > filler.input_tokens

    async def _loses_words(self, known: _Known, chat: Chat, ask: Ask) -> bool:
        """Servers drop the start of a prompt, all that follows its first message, or its middle."""
        if known.is_exempt or not await self._counts_words(known, ask):
            return False
        ours = [at for at, message in enumerate(chat.messages) if message.role in ("user", "tool")]
        places = {*ours[:2], ours[len(ours) // 2]}
        growth = await _growth(chat, places, ask)
        return growth is not None and growth < (len(places) - 0.5) * known.added_tokens

    async def _counts_words(self, known: _Known, ask: Ask) -> bool:
        if not known.added_tokens:
            known.added_tokens = await _growth(Chat((Message("user", ("Reply with OK.",)),)), {0}, ask) or 0
            known.is_exempt |= known.added_tokens < _ADDED_WORDS // 2
        return not known.is_exempt


async def _ask_filler(
    count: int, ask: Ask, max_output_tokens: int | None = None, *, in_turns: bool = True
) -> Completion:
    """Sends so many turns. A server that drops whole messages shows how much it holds only when there are many."""
    closing = "Reply with OK."
    if in_turns:
        half = (_words(_WORDS_A_TURN // 2),)
        turns = (Message("user", half), Message("assistant", half)) * count
        try:
            return await ask(_probe(Chat((*turns, Message("user", (closing,)))), max_output_tokens))
        except ContextOverflowError:
            raise
        except RequestRefusedError:
            pass  # It takes no turn that its model did not write.
    return await ask(_probe(Chat((Message("user", (_words(count * _WORDS_A_TURN), closing)),)), max_output_tokens))


async def _growth(chat: Chat, places: set[int], ask: Ask) -> int | None:
    """By how much the server's count grows when these messages start with the added words."""
    longer = tuple(
        replace(message, parts=(_words(_ADDED_WORDS), *message.parts)) if at in places else message
        for at, message in enumerate(chat.messages)
    )
    before, after = [await ask(_probe(each, chat.max_output_tokens)) for each in (chat, replace(chat, messages=longer))]
    return None if before.usage_estimated or after.usage_estimated else after.input_tokens - before.input_tokens


def _probe(chat: Chat, max_output_tokens: int | None) -> Chat:
    """It starts with a new number, which defeats prompt caches. Some servers leave their hits out of the count."""
    tag = f"{random.randrange(10**8, 10**9)}: this is a {TAG} check."
    first, *rest = messages = [replace(message, cached_parts=0) for message in chat.messages]
    system, rest = (first.parts, rest) if first.role == "system" else ((), messages)
    tools = (*(replace(tool, description=f"{tag} {tool.description}") for tool in chat.tools[:1]), *chat.tools[1:])
    return Chat((Message("system", (tag, *system)), *rest), tools, chat.schema, max_output_tokens)


def _words(count: int) -> str:
    return " ".join(itertools.islice(itertools.cycle(_WORDS), count))
