"""Sends a chat through any provider, with a time-out, a throttle and a span. No other layer retries a model call."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import aiohttp

from hardbank.shared.domain.replies import final_text
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models import registry
from hardbank.shared.models.address import Address, locate
from hardbank.shared.models.cut_prompts import LARGER_CONTEXT, CutPrompts
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import ContextOverflowError, ImagesRefusedError, RequestRefusedError
from hardbank.shared.models.failure import Cause, Failure, Reach
from hardbank.shared.models.meter import Meter
from hardbank.shared.models.provider import Provider
from hardbank.shared.models.retries import Tries, as_error
from hardbank.shared.models.throttle import Throttle
from hardbank.shared.models.tokens import estimate_tokens, text_tokens
from hardbank.shared.models.transcription import TranscriptionProvider
from hardbank.shared.models.types import Chat, Completion
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.export import Exporter
from hardbank.shared.telemetry.gen_ai import ChatSpans

if TYPE_CHECKING:
    from hardbank.shared.models.batches.api import Reply
T = TypeVar("T")

_SETTINGS = set(EndpointSettings.model_fields)
_UNMETERED = Meter()
_CUT_SHORT = Failure(Cause.OUTAGE, "the campaign stopped before the reply came", reach=Reach.SERVED)


class ModelClient:
    """One model under one set of settings. Get it from ModelClients."""

    def __init__(self, provider: Provider, throttle: Throttle, spans: ChatSpans | None) -> None:
        self.provider = provider
        self.model = provider.model
        self.settings = provider.settings
        self.cut_prompts = CutPrompts()
        self._throttle = throttle
        self._spans = spans

    async def chat(
        self,
        chat: Chat,
        *,
        timeout: float,
        max_tries: int,
        on_retry: Callable[[str], None] = lambda _: None,
        meter: Meter = _UNMETERED,
    ) -> Completion:
        """Raises ModelError or ModelHaltedError. `timeout` is for each try, and `on_retry` is told why one follows.

        A prompt that the server cut is a ContextOverflowError. `meter` is told of every request.
        """
        completion = await self.unchecked(chat, timeout=timeout, max_tries=max_tries, on_retry=on_retry, meter=meter)
        try:
            if completion.flaw:
                raise RequestRefusedError(f"the model {self.model} at {self.provider.address.shown} {completion.flaw}")
            await self.require_uncut(chat, completion, timeout=timeout, max_tries=max_tries, meter=meter.for_checks)
        except BaseException:
            meter.unused(completion)
            raise
        return completion

    async def require_uncut(
        self, chat: Chat, completion: Completion, *, timeout: float, max_tries: int, meter: Meter
    ) -> None:
        if chat.audio or not self.provider.may_cut_prompts:
            return

        async def ask(probe: Chat) -> Completion:
            meter.unused(reply := await self.unchecked(probe, timeout=timeout, max_tries=max_tries, meter=meter))
            return reply

        if await self.cut_prompts.is_cut(chat, completion, ask):
            raise ContextOverflowError(
                f"the model {self.model} at {self.provider.address.shown} silently cut the prompt, so its reply "
                f"was not used. Lower context_tokens or frames in its profile, or {LARGER_CONTEXT}"
            )

    async def unchecked(
        self,
        chat: Chat,
        *,
        timeout: float,
        max_tries: int,
        on_retry: Callable[[str], None] = lambda _: None,
        meter: Meter = _UNMETERED,
    ) -> Completion:
        """As `chat`, for a caller that judges by itself whether the prompt was cut."""
        if not (spans := self._spans):
            return await self._chat(chat, timeout, max_tries, on_retry, meter)

        def note_retry(why: str) -> None:
            spans.retried(span, why)
            on_retry(why)

        with spans.chat(chat) as span:
            completion = await self._chat(chat, timeout, max_tries, note_retry, meter)
            spans.answered(span, completion)
            return completion

    async def batch_request(self, chat: Chat) -> tuple[bytes, dict[str, Any]]:
        """As Provider.batch_request. Raises ModelError for a chat that may not be sent."""
        self._check_images(chat)
        return await self.provider.batch_request(chat)

    async def batch_reply(
        self, reply: "Reply", sent: dict[str, Any], likely_input_tokens: int, output_limit: int
    ) -> Completion | Failure:
        if isinstance(outcome := _as_reply(await self.provider.batch_reply(reply, sent), output_limit), Failure):
            return outcome
        completion = await off_loop(outcome.length, self._completed, outcome, lambda: likely_input_tokens)
        if self._spans:
            self._spans.count_tokens(completion)
        return completion

    def _check_images(self, chat: Chat) -> None:
        if (most := self.settings.max_images) is not None and (images := chat.count_images()) > most:
            raise ImagesRefusedError(f"a request to {self.model} has {images} images, and its max_images is {most}")

    async def _chat(
        self, chat: Chat, timeout: float, max_tries: int, on_retry: Callable[[str], None], meter: Meter
    ) -> Completion:
        self._check_images(chat)
        max_wait, address = self.settings.max_wait_seconds, self.provider.address
        tries = Tries(max_tries, max_wait, self._throttle)
        while True:
            await meter.before(chat)
            if not await self._throttle.enter(tries.since, max_wait):
                raise as_error(Failure(Cause.THROTTLED, f"no call succeeded for {max_wait:g} s"), self.model, address)
            try:
                outcome = await self._try(chat, timeout)
                if isinstance(outcome, Completion):
                    outcome = await off_loop(outcome.length, self._completed, outcome, lambda: estimate_tokens(chat))
            except asyncio.CancelledError:
                meter.failed(chat, _CUT_SHORT)
                raise
            finally:
                self._throttle.leave()
            if isinstance(outcome, Completion):
                outcome.memo = chat.memo
                meter.answered(chat, outcome)
                return outcome
            meter.failed(chat, outcome)
            if (wait := tries.wait_after(outcome)) is None:
                if not await meter.was_outage(chat, outcome):
                    raise as_error(outcome, self.model, address)
                tries, wait = Tries(max_tries, max_wait, self._throttle), 0
            on_retry(address.quoted(outcome.said))
            await asyncio.sleep(wait)

    async def retried(self, work: Callable[[], Awaitable[T | Failure]], *, timeout: float, max_tries: int) -> T:
        """For requests that are no calls to the model, such as uploads. Their limits are apart from the model's."""
        tries = Tries(max_tries, self.settings.max_wait_seconds, Throttle())
        while True:
            try:
                async with asyncio.timeout(timeout):
                    outcome = await work()
            except TimeoutError:
                outcome = Failure(Cause.OUTAGE, f"no reply within {timeout:g} s")
            if not isinstance(outcome, Failure):
                return outcome
            if (wait := tries.wait_after(outcome)) is None:
                raise as_error(outcome, self.model, self.provider.address)
            await asyncio.sleep(wait)

    async def _try(self, chat: Chat, timeout: float) -> Completion | Failure:
        try:
            async with asyncio.timeout(timeout):
                outcome = await self.provider.send(chat)
        except TimeoutError:
            return Failure(Cause.OUTAGE, f"no reply within {timeout:g} s", reach=Reach.SERVED)
        except aiohttp.ClientError as error:
            reach = Reach.UNSENT if isinstance(error, aiohttp.ClientConnectorError) else Reach.SERVED
            outcome = Failure(Cause.OUTAGE, str(error) or type(error).__name__, reach=reach)
        if isinstance(outcome, Failure) and "CERTIFICATE_VERIFY_FAILED" in outcome.said:
            return replace(outcome, cause=Cause.CERTIFICATE)
        outcome = _as_reply(outcome, chat.max_output_tokens or self.settings.max_output_tokens)
        if isinstance(outcome, Completion):
            self._throttle.succeeded()
        elif outcome.cause is Cause.THROTTLED:
            if (pause := outcome.retry_after or 0) > self.settings.max_wait_seconds:
                return replace(outcome, cause=Cause.QUOTA, said=f"asked to wait {pause:.0f} s: {outcome.said}")
            self._throttle.throttled(pause)
        return outcome

    def _completed(self, completion: Completion, likely_input_tokens: Callable[[], int]) -> Completion:
        """Fills in what the provider left out. Without token counts, a cap would never be reached.

        Reasoning that came within the text is taken out here, for every provider and role.
        """
        completion.model = completion.model or self.model
        if not completion.input_tokens:
            completion.input_tokens, completion.usage_estimated = likely_input_tokens(), True
            completion.output_tokens = completion.output_tokens or text_tokens(completion.text)
        written, completion.text = completion.text.strip(), final_text(completion.text)
        if written and completion.is_empty:
            completion.ending = "unfinished"  # It never got past its reasoning.
        return completion


def _as_reply(outcome: Completion | Failure, output_limit: int) -> Completion | Failure:
    """Some errors stand for a reply. As failures they would recur on every resume."""
    if isinstance(outcome, Failure) and outcome.cause is Cause.CUT_OFF:
        return Completion(ending="truncated", output_tokens=output_limit, sent=outcome.sent)
    if isinstance(outcome, Failure) and outcome.cause is Cause.FILTERED:
        return Completion(ending="refused", sent=outcome.sent)
    return outcome


class ModelClients:
    """One service's clients, over one pool of connections."""

    def __init__(self, exporter: Exporter, service: str, session: aiohttp.ClientSession) -> None:
        self._exporter = exporter
        self._service = service
        self._session = session
        self._clients: dict[tuple[str, Address, str], ModelClient] = {}
        self._throttles: dict[tuple[object, ...], Throttle] = {}

    def get(self, spec: str, settings: EndpointSettings, *, transcribes: bool = False) -> ModelClient:
        """Equal settings at one address give the same client, so what one call learns of the server serves all."""
        provider = open_provider(spec, settings, self._session, transcribes=transcribes)
        key = (f"{provider.operation} {spec}", provider.address, settings.model_dump_json(include=_SETTINGS))
        if key not in self._clients:
            address, spans = provider.address, None
            # A rate limit is on the model and the key, whatever the settings.
            throttle = self._throttles.setdefault((spec, address.base_url, address.key, address.headers), Throttle())
            if self._exporter.active or metrics.are_served():
                names = (self._service, provider.telemetry_name, provider.model)
                spans = ChatSpans(self._exporter, *names, address.host, address.port, provider.operation)
            self._clients[key] = ModelClient(provider, throttle, spans)
        return self._clients[key]


def open_provider(
    spec: str, settings: EndpointSettings, session: aiohttp.ClientSession, *, transcribes: bool = False
) -> Provider:
    kind, _, model = spec.partition(":")
    if not model.strip():
        raise InvalidInputError(f"the model has no name. Write {kind}:MODEL", reason="UNKNOWN_MODEL")
    provider = TranscriptionProvider if transcribes else registry.load(kind)
    return provider(model, settings, locate(kind, provider.default_url, settings), session)
