"""The providers for the vendors' own APIs. Their libraries take seconds to import, so they load at the first call."""

import asyncio
import json
import logging
import re
import threading
from dataclasses import replace
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any, ClassVar, cast

import aiohttp
from yarl import URL

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.http import read_body
from hardbank.shared.models.address import Address
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.native.api import VendorApi
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.types import Chat, Completion, Upload

if TYPE_CHECKING:
    from hardbank.shared.models.batches.api import BatchApi, Reply
    from hardbank.shared.models.native.gemini import Gemini
    from hardbank.shared.models.native.vendor import Vendor

_log = logging.getLogger(__name__)
_MAX_LIST_BYTES = 8 * 1024 * 1024
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_LOADING = threading.Lock()  # Threads that import one package at once can each get it half made.
# They would replace the prompt or its limit, or have the vendor shorten it.
_NOT_EXTRA = {"system", "instructions", "input", "contents", "systemInstruction", "max_output_tokens", "truncation"}


class NativeProvider(VendorApi):
    """Its Vendor writes the requests and reads the replies."""

    vendor_class: ClassVar[str]  # MODULE:CLASS, in this package.
    listing: ClassVar[str]  # The path that lists models.
    efforts: ClassVar[tuple[str, ...] | None] = _EFFORTS  # None when the vendor is sent the word as it is.
    # The hosts that refuse a long prompt, or None for all. Ollama speaks some of these APIs too, and cuts it.
    refusing_hosts: ClassVar[tuple[str, ...] | None] = None

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        super().__init__(model, settings, address, session)
        if self.efforts and settings.reasoning_effort not in (None, *self.efforts):
            choices = ", ".join(self.efforts)
            raise InvalidInputError(f"the reasoning_effort of {model} must be one of {choices}", reason="BAD_CONFIG")
        if ours := ", ".join(sorted(settings.extra_body.keys() & _NOT_EXTRA)):
            raise InvalidInputError(f"the extra_body of {model} may not hold {ours}", reason="BAD_CONFIG")
        self.may_cut_prompts = self.refusing_hosts is not None and not address.host.endswith(self.refusing_hosts)
        self._vendor: Vendor | None = None
        self._loading = asyncio.Lock()

    async def vendor(self) -> "Vendor":
        """Loaded in a thread, since a process that stalls for seconds loses its leases."""
        async with self._loading:
            self._vendor = self._vendor or await asyncio.to_thread(self._load)
        return self._vendor

    async def send(self, chat: Chat) -> Completion | Failure:
        vendor = await self.vendor()
        left_out = self.left_out
        outcome = await vendor.send(chat)
        if isinstance(outcome, Completion):
            self._note_differences(outcome.sent)
        elif outcome.cause is Cause.FIELD and (field := outcome.refused_field) in vendor.optional - left_out:
            self._leave_out(field)
            return replace(outcome, cause=Cause.ADAPTED)
        return outcome

    async def batch_request(self, chat: Chat) -> tuple[bytes, dict[str, Any]]:
        return await (await self.vendor()).batch_request(chat)

    async def batch_reply(self, reply: "Reply", sent: dict[str, Any]) -> Completion | Failure:
        return (await self.vendor()).batch_reply(reply.status, reply.body, sent)

    def adapt_to(self, failure: Failure, chat: Chat) -> None:
        if self._vendor and failure.cause is Cause.FIELD and failure.refused_field in self._vendor.optional:
            self._leave_out(failure.refused_field)

    async def list_models(self) -> list[str] | Failure:
        url = URL(self.root + self.listing).update_query(self.query)
        options: dict[str, Any] = {"headers": self.headers, "proxy": self.address.proxy, "allow_redirects": False}
        async with self.session.get(url, **options) as response:
            body = await read_body(response, _MAX_LIST_BYTES) or b""
        try:
            return self._listed(json.loads(body))
        except (ValueError, TypeError, KeyError, RecursionError):
            return classify(response.status, response.headers, body, ())

    def _listed(self, document: Any) -> list[str]:
        return [str(each["id"]) for each in document["data"]]

    def _load(self) -> "Vendor":
        module, _, name = self.vendor_class.partition(":")
        with _LOADING:
            vendor: Vendor = getattr(import_module(f"{__package__}.{module}"), name)(self)
        return vendor

    def _leave_out(self, field: str) -> None:
        self.left_out |= {field}
        self._note(f"the server refused {field}, so it is left out")

    def _note_differences(self, sent: dict[str, Any]) -> None:
        """The library leaves out or changes what it knows that a model refuses."""
        if self.temperature is not None and "temperature" not in {*sent, *self.left_out}:
            self._note("the model takes no temperature, so it is left out")
        effort = self.settings.reasoning_effort
        if effort not in (None, "none", sent.get("reasoning_effort")):
            instead = sent.get("reasoning_effort") or sent.get("reasoning_tokens")
            how = f"sent as {instead}{' tokens' * isinstance(instead, int)}" if instead else "left out"
            self._note(f"the model has no reasoning_effort {effort}, so it is {how}")

    def _note(self, change: str) -> None:
        if change not in self.adaptations:
            self.adaptations = (*self.adaptations, change)
            _log.info("%s: %s", self.model, change)


class AnthropicProvider(NativeProvider):
    default_url = "https://api.anthropic.com"
    vendor_class = "anthropic:Anthropic"
    vendor_name = "anthropic"
    endings = re.compile(r"/v1(/messages)?$")
    listing = "/v1/models?limit=1000"
    refusing_hosts = (".anthropic.com", ".azure.com")

    def key_headers(self) -> dict[str, str]:
        return {"x-api-key": self.address.key}

    def batch_api(self) -> "BatchApi":
        from hardbank.shared.models.batches.anthropic import AnthropicBatches

        return AnthropicBatches(self.session, self.address, URL(self.root).with_query(self.query))

    @property
    def headers(self) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | super().headers

    def _listed(self, document: Any) -> list[str]:
        """An alias, such as claude-haiku-4-5, is listed only with its date."""
        return [
            self.model if re.sub(r"-\d{8}$", "", name) == self.model else name for name in super()._listed(document)
        ]


class GeminiProvider(NativeProvider):
    default_url = "https://generativelanguage.googleapis.com"
    vendor_class = "gemini:Gemini"
    vendor_name = "gcp.gemini"
    endings = re.compile(r"/v1(beta)?(/openai)?$")
    listing = "/v1beta/models?pageSize=1000"
    older_models = re.compile(r"gemini-[12]\.")
    max_video_bytes = 2 * 10**9

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        super().__init__(model.removeprefix("models/"), settings, address, session)

    def key_headers(self) -> dict[str, str]:
        return {"x-goog-api-key": self.address.key}

    def batch_api(self) -> "BatchApi":
        from hardbank.shared.models.batches.gemini import GeminiBatches

        return GeminiBatches(self.session, self.address, URL(self.root).with_query(self.query), self.model)

    def video_tokens(self, seconds: float, fps: float) -> int:
        """From Gemini 3 on, a video's frames are at low resolution unless more is asked for."""
        detail = self.settings.image_detail
        is_low = detail == "low" or (detail == "auto" and not self.is_older_model)
        return round(seconds * (fps * (70 if is_low else 280) + 32))

    async def upload_video(self, file: IO[bytes], content_type: str) -> Upload | Failure:
        return await cast("Gemini", await self.vendor()).files.upload(file, content_type)

    async def video_is_ready(self, upload: Upload) -> bool | Failure:
        return await cast("Gemini", await self.vendor()).files.is_ready(upload)

    def _listed(self, document: Any) -> list[str]:
        return [str(each["name"]).removeprefix("models/") for each in document["models"]]


class ResponsesProvider(NativeProvider):
    default_url = "https://api.openai.com/v1"
    vendor_class = "responses:Responses"
    vendor_name = "openai"
    endings = re.compile(r"/(responses|chat/completions)$")
    listing = "/models"
    older_models = re.compile(r"(ft:)?(chat)?gpt-[34]")
    efforts = None
    refusing_hosts = (".openai.com", ".azure.com")

    def __init__(
        self, model: str, settings: EndpointSettings, address: Address, session: aiohttp.ClientSession
    ) -> None:
        super().__init__(model, settings, address, session)
        if address.host.endswith(".azure.com"):
            self.telemetry_name = "azure.ai.openai"
            if URL(self.root).path == "/":  # The portal shows a resource's endpoint without the API's path.
                self.root += "/openai/v1"

    def key_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.address.key}"}

    def batch_api(self) -> "BatchApi":
        from hardbank.shared.models.batches.openai import OpenAIBatches

        return OpenAIBatches(self.session, self.address, URL(self.root).with_query(self.query), "/v1/responses")
