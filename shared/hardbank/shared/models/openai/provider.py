"""The provider for servers that speak OpenAI's chat completions."""

import json
import logging
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from hardbank.shared.http import read_body
from hardbank.shared.models.address import Address
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import ContextOverflowError
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.openai.request import Dialect, request_body
from hardbank.shared.models.openai.response import read_completion
from hardbank.shared.models.provider import Cause, Failure, Provider
from hardbank.shared.models.types import Chat, Completion

_log = logging.getLogger(__name__)
_CHAT_PATH = "/chat/completions"
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_MAX_LIST_BYTES = 8 * 1024 * 1024
_TELEMETRY_NAMES = {
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.x.ai": "x_ai",
}


class OpenAIProvider(Provider):
    default_url = "https://api.openai.com/v1"

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        super().__init__(model, settings, address, session)
        self.telemetry_name = _TELEMETRY_NAMES.get(address.host, self.telemetry_name)
        self._dialect = Dialect.first(settings, address.host, self.temperature)
        self._chat_url = self._url(_CHAT_PATH)
        bearer = {"authorization": f"Bearer {address.key}"} if address.key else {}
        custom = {name.lower(): value for name, value in address.headers}
        self._options: dict[str, Any] = {
            "headers": {"content-type": "application/json"} | bearer | custom,
            "proxy": address.proxy,
            "allow_redirects": False,
        }

    async def send(self, chat: Chat) -> Completion | Failure:
        dialect = self._dialect
        sent = dialect.sampling(chat, chat.max_output_tokens or self.settings.max_output_tokens)
        request = request_body(self.model, chat, sent, self.settings.image_detail)
        if (most := self.settings.max_request_mb) and (size := len(request) / 1e6) > most:
            raise ContextOverflowError(f"a request to {self.model} has {size:.3g} MB, and max_request_mb is {most:g}")
        async with self.session.post(self._chat_url, data=request, **self._options) as response:
            body = await read_body(response, _MAX_REPLY_BYTES)
        if body is None:
            return Failure(Cause.REFUSED, f"its reply is larger than {_MAX_REPLY_BYTES >> 20} MiB")
        if response.status == 200 and (completion := read_completion(_decoded(body), sent)):
            return completion
        held = [name for name, count in (("images", chat.count_images()), ("tools", len(chat.tools))) if count]
        failure = classify(response.status, response.headers, body, [*sent, *held])
        adapted = failure.cause is Cause.FIELD and self._adapt(dialect, failure.refused_field)
        return replace(failure, cause=Cause.ADAPTED if adapted else failure.cause, sent=sent)

    async def list_models(self) -> list[str] | Failure:
        async with self.session.get(self._url("/models"), **self._options) as response:
            body = await read_body(response, _MAX_LIST_BYTES)
        try:
            listed = [str(each["id"]) for each in _decoded(body or b"")["data"]]
        except (TypeError, KeyError):
            return Failure(Cause.BAD_KEY if response.status == 401 else Cause.REFUSED, f"HTTP {response.status}")
        aliases = (f"models/{self.model}", f"{self.model}:latest")  # Gemini's and Ollama's.
        return [self.model if name in aliases else name for name in listed]

    def _url(self, path: str) -> URL:
        """People often give the whole address of chat completions as the base URL."""
        base = urlsplit(self.address.base_url)
        return URL(base._replace(path=base.path.rstrip("/").removesuffix(_CHAT_PATH) + path, fragment="").geturl())

    def _adapt(self, used: Dialect, refused: str) -> bool:
        """Whether the next request will differ. Of calls that meet one refusal together, only the first adapts."""
        if used is self._dialect and (adapted := used.without(refused)):
            self._dialect, self.adaptations = adapted, adapted.changes
            _log.info("%s: %s", self.model, adapted.changes[-1])
        return used is not self._dialect


def _decoded(body: bytes) -> Any:
    try:
        # A limit on tokens can cut a character in half.
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
