"""The one client for OpenAI-compatible endpoints, and the only layer that retries a model call."""

import asyncio
import json
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import aiohttp
from yarl import URL

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.address import Address, locate
from hardbank.shared.models.dialect import Dialect
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import ContextOverflowError, ImagesRefusedError
from hardbank.shared.models.failures import Cause, Failure, classify
from hardbank.shared.models.request import request_body
from hardbank.shared.models.response import read_completion
from hardbank.shared.models.retries import Tries, as_error
from hardbank.shared.models.throttle import Throttle
from hardbank.shared.models.tokens import estimate_tokens
from hardbank.shared.models.types import Chat, Completion
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.export import Exporter
from hardbank.shared.telemetry.gen_ai import ChatSpans

_log = logging.getLogger(__name__)
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_SETTINGS = set(EndpointSettings.model_fields)


class ModelClient:
    """One model under one set of settings. Get it from ModelClients."""

    def __init__(
        self,
        model: str,
        settings: EndpointSettings,
        address: Address,
        session: aiohttp.ClientSession,
        throttle: Throttle,
        spans: ChatSpans | None,
    ) -> None:
        self.model = model
        self.settings = settings
        self._address = address
        self._session = session
        self._throttle = throttle
        self._spans = spans
        self._url = URL(address.url)
        self._headers = address.headers()
        self._dialect = Dialect.first(settings, address.host)

    @property
    def adaptations(self) -> tuple[str, ...]:
        """What is sent otherwise than the settings say, and why."""
        return self._dialect.changes

    async def chat(
        self, chat: Chat, *, timeout: float, max_tries: int, on_retry: Callable[[str], None] | None = None
    ) -> Completion:
        """Raises ModelError or ModelHaltedError. `timeout` is for each try, and `on_retry` is told why one follows."""
        if not self._spans:
            return await self._chat(chat, timeout, max_tries, on_retry)
        with self._spans.chat(chat) as span:
            completion = await self._chat(chat, timeout, max_tries, span.noting_retries(on_retry))
            span.answered(completion)
            return completion

    async def _chat(
        self, chat: Chat, timeout: float, max_tries: int, on_retry: Callable[[str], None] | None
    ) -> Completion:
        if (most := self.settings.max_images) is not None and (images := chat.count_images()) > most:
            raise ImagesRefusedError(f"a request to {self.model} has {images} images, and its max_images is {most}")
        max_wait = self.settings.max_wait_seconds
        tries = Tries(max_tries, max_wait, self._throttle)
        while await self._throttle.enter(tries.since, max_wait):
            dialect = self._dialect
            outcome = await self._take_turn(chat, dialect, timeout)
            if isinstance(outcome, Completion):
                return outcome
            adapted = outcome.cause is Cause.FIELD and self._adapt(dialect, outcome.field)
            if (wait := 0 if adapted else tries.wait_after(outcome)) is None:
                raise as_error(outcome, self.model, self._address)
            if on_retry:
                on_retry(self._address.quoted(outcome.said))
            await asyncio.sleep(wait)
        raise as_error(Failure(Cause.THROTTLED, f"no call succeeded for {max_wait:g} s"), self.model, self._address)

    def _adapt(self, used: Dialect, refused: str) -> bool:
        """Whether the next request will differ. Of calls that meet one refusal together, only the first adapts."""
        if used is self._dialect and (adapted := used.without(refused)):
            self._dialect = adapted
            _log.info("%s: %s", self.model, adapted.changes[-1])
        return used is not self._dialect

    async def _take_turn(self, chat: Chat, dialect: Dialect, timeout: float) -> Completion | Failure:
        try:
            sent = dialect.sampling(chat, chat.max_output_tokens or self.settings.max_output_tokens)
            outcome = await self._send(chat, sent, timeout)
            if isinstance(outcome, Completion):
                self._throttle.succeeded()
            elif outcome.cause is Cause.THROTTLED:
                if (pause := outcome.retry_after or 0) > self.settings.max_wait_seconds:
                    return replace(outcome, cause=Cause.QUOTA, said=f"asked to wait {pause:.0f} s: {outcome.said}")
                self._throttle.throttled(pause)
            return outcome
        finally:
            self._throttle.leave()

    async def _send(self, chat: Chat, sent: dict[str, Any], timeout: float) -> Completion | Failure:
        request = self._request(chat, sent)
        try:
            async with (
                asyncio.timeout(timeout),
                self._session.post(
                    self._url, data=request, headers=self._headers, allow_redirects=False, proxy=self._address.proxy
                ) as response,
            ):
                body = await _bounded_body(response)
        except TimeoutError:
            return Failure(Cause.OUTAGE, f"no reply within {timeout:g} s")
        except aiohttp.ClientError as error:
            return Failure(Cause.OUTAGE, str(error) or type(error).__name__)
        if body is None:
            return Failure(Cause.REFUSED, f"its reply is larger than {_MAX_REPLY_BYTES >> 20} MiB")
        if response.status == 200 and (completion := read_completion(_decoded(body), chat, sent)):
            completion.model = completion.model or self.model
            return completion
        held = [name for name, count in (("images", chat.count_images()), ("tools", len(chat.tools))) if count]
        failure = classify(response.status, response.headers, body, [*sent, *held])
        return self._filtered(chat, sent) if failure.cause is Cause.FILTERED else failure

    def _request(self, chat: Chat, sent: dict[str, Any]) -> bytes:
        request = request_body(self.model, chat, sent, self.settings.image_detail)
        if (most := self.settings.max_request_mb) and (size := len(request) / 1e6) > most:
            raise ContextOverflowError(f"a request to {self.model} has {size:.3g} MB, and max_request_mb is {most:g}")
        return request

    def _filtered(self, chat: Chat, sent: dict[str, Any]) -> Completion:
        """A filter's refusal of the prompt would recur on every resume, so it is a reply and no outage."""
        tokens = estimate_tokens(chat)
        return Completion(ending="refused", input_tokens=tokens, usage_estimated=True, model=self.model, sent=sent)


class ModelClients:
    """One service's clients, over one pool of connections."""

    _session: aiohttp.ClientSession

    def __init__(self, exporter: Exporter, service: str) -> None:
        self._exporter = exporter
        self._service = service
        self._clients: dict[tuple[str, str, str], ModelClient] = {}
        self._throttles: dict[tuple[str, Address], Throttle] = {}

    async def __aenter__(self) -> Self:
        # Callers bound the concurrency and the time, and a cookie would let one call colour the next.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._clients.clear()
        await self._session.close()

    def get(self, model: str, settings: EndpointSettings) -> ModelClient:
        """Equal settings give the same client, so what one call learns of the server serves all."""
        key = (model, settings.url(), settings.model_dump_json(include=_SETTINGS))
        if key not in self._clients:
            self._clients[key] = self._new(model, settings)
        return self._clients[key]

    def _new(self, model: str, settings: EndpointSettings) -> ModelClient:
        if not model.strip():
            raise InvalidInputError("the model has no name. Write openai:MODEL", reason="UNKNOWN_MODEL")
        address = locate(settings)
        # A rate limit is on the model and the key, whatever the settings.
        throttle = self._throttles.setdefault((model, address), Throttle())
        active = self._exporter.active or metrics.are_served()
        spans = ChatSpans(self._exporter, self._service, model, address.host, address.port) if active else None
        return ModelClient(model, settings, address, self._session, throttle, spans)


async def _bounded_body(response: aiohttp.ClientResponse) -> bytes | None:
    chunks, size = [], 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        if (size := size + len(chunk)) > _MAX_REPLY_BYTES:
            return None
    return b"".join(chunks)


def _decoded(body: bytes) -> Any:
    try:
        # A limit on tokens can cut a character in half.
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
