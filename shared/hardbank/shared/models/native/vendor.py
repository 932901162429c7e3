"""One try at one call through pydantic-ai's direct layer. A module for each vendor adds what is particular to it."""

import json
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import BinaryContent, ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.batch import BatchRequest, BatchResult
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from hardbank.shared.models.errors import ContextOverflowError, RequestRefusedError
from hardbank.shared.models.failure import Cause, Failure, Reach
from hardbank.shared.models.native import messages
from hardbank.shared.models.native.api import VendorApi
from hardbank.shared.models.native.transport import Exchange, recorded
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.schemas import instruction, strict_schema
from hardbank.shared.models.types import Chat, Completion, Image

NO_KEY = "none"  # An SDK insists on a key. The transport sends the real one, or none.
_MAX_REPLY_BYTES = 64 * 1024 * 1024  # A stream spends some 200 bytes on each token.
_TIERS = ("service_tier", "serviceTier")  # A batch is a tier itself.
# Endings for which the server or our request is at fault, and not the model.
_NO_REPLY: dict[object, Cause] = {
    "failed": Cause.OUTAGE,
    "cancelled": Cause.OUTAGE,
    "MALFORMED_RESPONSE": Cause.OUTAGE,
    "MISSING_THOUGHT_SIGNATURE": Cause.REFUSED,
    "PUP_LIMITED_DISABLED": Cause.BAD_KEY,  # Google has limited or closed the account.
}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_IN_STREAM = {
    exceptions.ModelRateLimitError: Cause.THROTTLED,
    exceptions.ModelOverloadedError: Cause.THROTTLED,
    exceptions.ModelQuotaExceededError: Cause.QUOTA,
    exceptions.ModelContextWindowExceededError: Cause.OVERFLOW,
    exceptions.ContentFilterError: Cause.FILTERED,
    exceptions.ModelRequestRejectedError: Cause.REFUSED,
    exceptions.UserError: Cause.REFUSED,
}

# The provider's adaptations say the same, in the place where users look.
warnings.filterwarnings("ignore", "Sampling parameters ")
warnings.filterwarnings("ignore", category=exceptions.UnsupportedSettingWarning)
# A tool's arguments are checked when they are read.
warnings.filterwarnings("ignore", "Tool .*: the schema keywords ")


@dataclass(frozen=True)
class Request:
    """A chat, as pydantic-ai takes it."""

    messages: list[ModelMessage]
    settings: ModelSettings
    parameters: ModelRequestParameters


class Vendor(ABC):
    """A provider's model in pydantic-ai."""

    # Fields of a request by their dotted paths. `content` are no settings, and `names` have names of our own.
    content: ClassVar[frozenset[str]]
    names: ClassVar[dict[str, str]]
    optional: ClassVar[frozenset[str]] = frozenset({"temperature", "response_format"})  # Left out once refused.

    def __init__(self, provider: VendorApi) -> None:
        self.provider = provider
        self.model = self._open()

    @abstractmethod
    def _open(self) -> Model[Any]:
        """The model, on a client that never retries."""

    @abstractmethod
    def _settings(self, chat: Chat, limit: int) -> dict[str, Any]:
        """The vendor's own settings for a chat whose reply may have `limit` tokens."""

    def request(self, chat: Chat) -> Request:
        provider = self.provider
        if provider.settings.cache_points == "none":
            chat = replace(chat, messages=tuple(replace(each, cached_parts=0) for each in chat.messages), cache_key="")
        limit = chat.max_output_tokens or provider.settings.max_output_tokens
        settings = {"max_tokens": limit} | self._settings(chat, limit)
        if provider.temperature is not None and "temperature" not in provider.left_out:
            settings["temperature"] = provider.temperature
        history = messages.history(chat.messages, instruction(chat.schema) if chat.schema else "", self._content)
        return Request(history, cast(ModelSettings, settings), self._parameters(chat))

    async def send(self, chat: Chat) -> Completion | Failure:
        request, most = self.request(chat), self.provider.settings.max_request_mb
        with recorded(Exchange(most and most * 1e6, _MAX_REPLY_BYTES)) as exchange:
            try:
                response = await self._response(request, exchange)
            except Exception as error:  # An SDK raises all kinds of errors on a reply that it does not expect.
                return _billed(self.failure(error, exchange, chat), exchange)
        sent = self.sent(json.loads(exchange.request))
        if exchange.error:  # The library makes a reply of some, such as those of Azure's filter.
            return _billed(self.failure(ValueError(), exchange, chat), exchange)
        outcome = self.read(response, chat, sent)
        return _billed(outcome, exchange, response) if isinstance(outcome, Failure) else outcome

    async def _response(self, request: Request, exchange: Exchange) -> ModelResponse:
        """Streamed if it may be, so that the connection is never idle while the model reasons."""
        options: dict[str, Any] = {"model_settings": request.settings, "model_request_parameters": request.parameters}
        if not self.provider.settings.stream or "stream" in self.provider.left_out:
            return await model_request(self.model, request.messages, instrument=False, **options)
        async with model_request_stream(self.model, request.messages, instrument=False, **options) as stream:
            exchange.stream = stream
            async for _ in stream:
                pass
            return stream.get()

    async def batch_request(self, chat: Chat) -> tuple[bytes, dict[str, Any]]:
        """The library writes and reads a batch's lines. It could not find a batch again, so it sends none."""
        request, model = self.request(chat), self.provider.model
        asked = BatchRequest(
            custom_id="line",
            messages=request.messages,
            model_settings=request.settings,
            model_request_parameters=request.parameters,
        )
        try:
            body = self._batch_body(json.loads((await self.model.batch_encode(asked)).body))
        except exceptions.UserError as error:
            raise RequestRefusedError(f"a request to {model} cannot go in a batch: {error}") from error
        body = {name: value for name, value in body.items() if name not in _TIERS}
        line = json.dumps(body, separators=(",", ":")).encode()
        if (most := self.provider.settings.max_request_mb) and (size := len(line) / 1e6) > most:
            raise ContextOverflowError(f"a request to {model} has {size:.3g} MB, and max_request_mb is {most:g}")
        return line, self.sent(body)

    def batch_reply(self, status: int, body: Any, sent: dict[str, Any]) -> Completion | Failure:
        if status != 200:
            return self._refusal(status, {}, json.dumps(body).encode(), None, sent)
        result = BatchResult(custom_id="line", status="succeeded", body=json.dumps(self._batch_result(body)))
        try:
            response = self.model.batch_decode(result, BatchRequest(custom_id="line", messages=[]))
        except Exception as error:  # As in `send`.
            return replace(self.failure(error, Exchange()), sent=sent)
        return self.read(response, Chat(()), sent)

    def _batch_body(self, body: dict[str, Any]) -> dict[str, Any]:
        """Adds what a direct call gets from the SDK's client."""
        return body

    def _batch_result(self, reply: Any) -> Any:
        """A reply in the form in which the library decodes it."""
        return reply

    def read(self, response: ModelResponse, chat: Chat, sent: dict[str, Any]) -> Completion | Failure:
        reason = (response.provider_details or {}).get("finish_reason")
        if response.finish_reason is None and reason is None:
            return Failure(Cause.OUTAGE, "its reply broke off", sent=sent)
        if reason in _NO_REPLY:
            return Failure(_NO_REPLY[reason], f"its reply ended with {reason}", sent=sent)
        return messages.completion(response, sent)

    def sent(self, body: dict[str, Any]) -> dict[str, Any]:
        """The settings in a request's body."""
        return {self.names.get(path, path): value for path, value in self._fields(body, "")}

    def failure(self, error: Exception, exchange: Exchange, chat: Chat | None = None) -> Failure:
        """`chat` is what the request held, if it was a call to the model."""
        if exchange.too_large == "request":
            size, most = len(exchange.request) / 1e6, self.provider.settings.max_request_mb
            model = self.provider.model
            raise ContextOverflowError(f"a request to {model} has {size:.3g} MB, and max_request_mb is {most:g}")
        if exchange.too_large:
            return Failure(Cause.REFUSED, f"its reply is larger than {_MAX_REPLY_BYTES >> 20} MiB")
        sent = self.sent(json.loads(exchange.request)) if chat and exchange.request else {}
        if exchange.error:
            return self._refusal(*exchange.error, chat, sent)
        if isinstance(error, exceptions.ModelHTTPError):  # It came in the middle of the stream.
            return self._refusal(error.status_code, {}, json.dumps(error.body, default=str).encode(), chat, sent)
        unsent = Cause.OUTAGE if exchange.request or not chat else Cause.REFUSED
        cause = next((cause for kind, cause in _IN_STREAM.items() if isinstance(error, kind)), unsent)
        return Failure(cause, _first_words(error), sent=sent)

    def _refusal(self, status: int, headers: Any, body: bytes, chat: Chat | None, sent: dict[str, Any]) -> Failure:
        held = {"images": chat.count_images(), "tools": chat.tools} if chat else {}
        # An error names a field as the vendor does, and is classified by our name for it.
        ours = {path.rpartition(".")[2]: name for path, name in self.names.items()} | self.names
        named = body.decode(errors="replace")
        for theirs in sorted(
            (each for each in ours if not each.islower() or not each.isalpha()), key=len, reverse=True
        ):
            named = named.replace(theirs, ours[theirs])
        fields = [*(name for name in sent if "." not in name), *(name for name in held if held[name])]
        fields += self.optional & {"stream"}  # It is no setting, so it is not in `sent`.
        said = classify(status, headers, body, ()).said
        failure = replace(classify(status, headers, named.encode(), fields), said=said, sent=sent)
        is_ours = failure.refused_field in {*self.optional, "max_tokens", "reasoning_effort"}
        return replace(failure, cause=Cause.REFUSED) if failure.cause is Cause.FIELD and not is_ours else failure

    def _content(self, image: Image) -> BinaryContent:
        return BinaryContent(image.data, media_type=image.media_type)

    def _parameters(self, chat: Chat) -> ModelRequestParameters:
        """A schema is not enforced beside tools, where it would forbid calling them. The prompt has it in any case."""
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=strict_schema(tool.parameters),
                strict=True,
            )
            for tool in chat.tools
        ]
        enforced = self.provider.settings.response_format == "json_schema"
        enforced &= self.model.profile.get("supports_json_schema_output", False)
        if tools or not chat.schema or not enforced or "response_format" in self.provider.left_out:
            return ModelRequestParameters(function_tools=tools)
        name = _NOT_IN_NAMES.sub("_", chat.schema.__name__)[:64]
        output = OutputObjectDefinition(strict_schema(chat.schema), name, strict=True)
        return ModelRequestParameters(output_mode="native", output_object=output)

    def _fields(self, fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            path = prefix + name
            if self.names.get(path) == "response_format":
                yield path, "json_schema"
            elif isinstance(value, dict) and path not in self.content:
                yield from self._fields(value, f"{path}.")
            elif path not in self.content:
                yield path, value.lower() if self.names.get(path) == "reasoning_effort" else value


def unified_thinking(effort: str | None) -> dict[str, Any]:
    """The setting that pydantic-ai turns into a level or a budget, whichever the model takes."""
    return {} if effort is None else {"thinking": effort != "none" and effort}


def _billed(failure: Failure, exchange: Exchange, response: ModelResponse | None = None) -> Failure:
    """The failure, with how far its request got and the tokens that were declared until then."""
    if not exchange.connected:
        return replace(failure, reach=Reach.UNSENT)
    if response := response or (exchange.stream and exchange.stream.get()):
        failure = replace(failure, usage=(response.usage.input_tokens, response.usage.output_tokens))
    return replace(failure, reach=Reach.of_status(exchange.error[0] if exchange.error else 200))


def _first_words(error: BaseException) -> str:
    """The SDKs wrap "Cannot connect to host" as "Connection error"."""
    while isinstance(error, exceptions.ModelConnectionError) or "Connection" in type(error).__name__:
        if error.__cause__ is None:
            break
        error = error.__cause__
    return str(error) or type(error).__name__
