"""The provider for servers that speak OpenAI's chat completions."""

import json
import logging
import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from hardbank.shared.http import read_body
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.address import Address
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import ContextOverflowError
from hardbank.shared.models.failure import Cause, Failure, Reach
from hardbank.shared.models.openai.dialect import Dialect
from hardbank.shared.models.openai.failures import classify, own_words
from hardbank.shared.models.openai.request import request_body
from hardbank.shared.models.openai.response import declared_usage, read_completion
from hardbank.shared.models.openai.stream import read_stream
from hardbank.shared.models.provider import Provider
from hardbank.shared.models.types import Chat, Completion

if TYPE_CHECKING:
    from hardbank.shared.models.batches.api import BatchApi, Reply

_log = logging.getLogger(__name__)
_CHAT_PATH = "/chat/completions"
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_MAX_STREAM_BYTES = 64 * 1024 * 1024  # Each token comes in some hundred bytes of JSON.
_LONG_SECONDS = 30.0  # Half of the silence that many gateways allow.
_ABOUT_THE_REQUEST = (Cause.FIELD, Cause.TOOLS, Cause.IMAGES, Cause.REFUSED)
_LOOPS_WHEN_COLD = re.compile(r"gemini-(?:[3-9]|\d\d|[a-z-]+-latest)")  # Google advises its default from Gemini 3 on.
_MAX_LIST_BYTES = 8 * 1024 * 1024
_TELEMETRY_NAMES = {
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.x.ai": "x_ai",
}
_REFUSE_LONG_PROMPTS = (".api.openai.com", ".openai.azure.com", ".aliyuncs.com", *(f".{h}" for h in _TELEMETRY_NAMES))


class OpenAIProvider(Provider):
    default_url = "https://api.openai.com/v1"

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        super().__init__(model, settings, address, session)
        self.telemetry_name = _TELEMETRY_NAMES.get(address.host, self.telemetry_name)
        self._dialect = Dialect.first(settings, address.host, model, self.temperature)
        self._takes_cache_fields = False
        self._takes: set[str] = set()  # The settings of requests that it has answered.
        self.may_cut_prompts = not f".{address.host}".endswith(_REFUSE_LONG_PROMPTS)
        self._chat_url = self._url(_CHAT_PATH)
        bearer = {"authorization": f"Bearer {address.key}"} if address.key else {}
        custom = {name.lower(): value for name, value in address.headers}
        self._options: dict[str, Any] = {
            "headers": {"content-type": "application/json"} | bearer | custom,
            "proxy": address.proxy,
            "allow_redirects": False,
        }

    def default_temperature(self) -> float | None:
        return None if _LOOPS_WHEN_COLD.search(self.model) else super().default_temperature()

    async def send(self, chat: Chat) -> Completion | Failure:
        dialect, started = self._dialect, time.monotonic()
        try:
            outcome = await self._post(chat, dialect)
        finally:
            # Also after a time-out or a closed connection, so that the next try is streamed.
            switched = time.monotonic() - started > _LONG_SECONDS and self._adopt(dialect, dialect.streamed())
        if isinstance(outcome, Completion):
            self._takes_cache_fields |= _is_cached(chat)
            self._takes.update(outcome.sent)
            if dialect.stream and outcome.usage_estimated:
                self._adopt(dialect, dialect.unstreamed())  # Counts are worth more.
            return outcome
        # Gemini ends a long silence with a false 401.
        may_pass = switched and outcome.cause in (Cause.OUTAGE, Cause.BAD_KEY)
        adapted = may_pass or self._adopt(dialect, self._next_dialect(dialect, outcome, chat))
        return replace(outcome, cause=Cause.ADAPTED) if adapted else outcome

    def _request(self, chat: Chat, dialect: Dialect) -> tuple[bytes, dict[str, Any]]:
        sent = dialect.sampling(chat, chat.max_output_tokens or self.settings.max_output_tokens)
        request = request_body(self.model, chat, sent, self.settings.image_detail, dialect)
        if (most := self.settings.max_request_mb) and (size := len(request) / 1e6) > most:
            raise ContextOverflowError(f"a request to {self.model} has {size:.3g} MB, and max_request_mb is {most:g}")
        return request, sent

    async def _post(self, chat: Chat, dialect: Dialect) -> Completion | Failure:
        request, sent = self._request(chat, dialect)
        async with self.session.post(self._chat_url, data=request, **self._options) as response:
            if response.status == 200 and response.content_type == "text/event-stream":
                document = await read_stream(response, limit := _MAX_STREAM_BYTES)
                body = None if document is None else json.dumps(document).encode()
            else:
                body = await read_body(response, limit := _MAX_REPLY_BYTES)
        if body is None or len(body) > (limit := _MAX_REPLY_BYTES):
            return Failure(Cause.REFUSED, f"its reply is larger than {limit >> 20} MiB", reach=Reach.SERVED)
        if response.status == 200 and (completion := await off_loop(len(body), read_completion, _decoded(body), sent)):
            return completion
        held = [name for name, count in (("images", chat.count_images()), ("tools", len(chat.tools))) if count]
        failure = classify(response.status, response.headers, body, [*sent, *held])
        return replace(failure, sent=sent, reach=Reach.of_status(response.status), usage=declared_usage(_decoded(body)))

    async def list_models(self) -> list[str] | Failure:
        async with self.session.get(self._url("/models"), **self._options) as response:
            body = await read_body(response, _MAX_LIST_BYTES)
        try:
            listed = [str(each["id"]) for each in _decoded(body or b"")["data"]]
        except (TypeError, KeyError):
            return Failure(Cause.BAD_KEY if response.status == 401 else Cause.REFUSED, f"HTTP {response.status}")
        aliases = (f"models/{self.model}", f"{self.model}:latest")  # Gemini's and Ollama's.
        return [self.model if name in aliases else name for name in listed]

    def batch_api(self) -> "BatchApi":
        from hardbank.shared.models.batches.openai import OpenAIBatches

        return OpenAIBatches(self.session, self.address, self._url(""), f"/v1{_CHAT_PATH}")

    async def batch_request(self, chat: Chat) -> tuple[bytes, dict[str, Any]]:
        """A batch is a tier of service itself, and has no stream."""
        optional = {name: value for name, value in self._dialect.optional.items() if name != "service_tier"}
        return self._request(chat, replace(self._dialect, stream=False, optional=optional))

    async def batch_reply(self, reply: "Reply", sent: dict[str, Any]) -> Completion | Failure:
        if reply.status == 200 and (
            completion := await off_loop(len(str(reply.body)), read_completion, reply.body, sent)
        ):
            return completion
        return replace(classify(reply.status, {}, json.dumps(reply.body).encode(), sent), sent=sent)

    def adapt_to(self, failure: Failure, chat: Chat) -> None:
        self._adopt(self._dialect, self._next_dialect(self._dialect, failure, chat))

    def _url(self, path: str) -> URL:
        """People often give the whole address of chat completions as the base URL."""
        base = urlsplit(self.address.base_url)
        return URL(base._replace(path=base.path.rstrip("/").removesuffix(_CHAT_PATH) + path, fragment="").geturl())

    def _next_dialect(self, used: Dialect, failure: Failure, chat: Chat) -> Dialect | None:
        if failure.cause not in _ABOUT_THE_REQUEST:
            return None
        if changed := used.following(own_words(failure.said), chat):
            return changed
        if failure.cause is Cause.FIELD:
            # It can reason so, only not in this request. Without that, it would miss what it can answer.
            is_needed = failure.refused_field in self._takes & self.settings.reasoning_fields
            return None if is_needed else used.without(failure.refused_field)
        # Not every server says which field it does not know.
        return used.without_caching() if _is_cached(chat) and not self._takes_cache_fields else None

    def _adopt(self, used: Dialect, changed: Dialect | None) -> bool:
        """Whether the next request will differ. Of calls that meet one refusal together, only the first adapts."""
        if changed and used is self._dialect:
            self._dialect, self.adaptations = changed, changed.changes
            self.left_out |= used.optional.keys() - changed.optional.keys()
            for change in changed.changes[len(used.changes) :]:
                _log.info("%s: %s", self.model, change)
        return changed is not None


def _is_cached(chat: Chat) -> bool:
    return bool(chat.cache_key) or any(message.cached_parts for message in chat.messages)


def _decoded(body: bytes) -> Any:
    try:
        # A limit on tokens can cut a character in half.
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
