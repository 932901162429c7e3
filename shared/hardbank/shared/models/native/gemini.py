"""Gemini's generateContent API."""

from typing import Any

from google.genai import Client, types
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from hardbank.shared.models.native.transport import http_client
from hardbank.shared.models.native.vendor import NO_KEY, Vendor, unified_thinking
from hardbank.shared.models.provider import Failure
from hardbank.shared.models.types import Chat, Completion

_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_RESOLUTIONS = {"low": types.MediaResolution.MEDIA_RESOLUTION_LOW, "high": types.MediaResolution.MEDIA_RESOLUTION_HIGH}


class Gemini(Vendor):
    content = frozenset(
        {"contents", "systemInstruction", "tools", "toolConfig", "continuationToken"}
        | {"generationConfig.responseMimeType", "generationConfig.responseModalities"}
        | {"generationConfig.thinkingConfig.includeThoughts", "generationConfig.thinkingConfig.include_thoughts"}
    )
    names = {  # noqa: RUF012
        "generationConfig.maxOutputTokens": "max_tokens",
        "generationConfig.temperature": "temperature",
        "generationConfig.topP": "top_p",
        "generationConfig.seed": "seed",
        "generationConfig.responseJsonSchema": "response_format",
        # The SDK writes these two in either style.
        "generationConfig.thinkingConfig.thinkingLevel": "reasoning_effort",
        "generationConfig.thinkingConfig.thinking_level": "reasoning_effort",
        "generationConfig.thinkingConfig.thinkingBudget": "reasoning_tokens",
        "generationConfig.thinkingConfig.thinking_budget": "reasoning_tokens",
    }

    def _open(self) -> GoogleModel:
        self.client = self._connect({})  # For all but calls to the model.
        extra = self.provider.settings.extra_body
        calling = GoogleProvider(client=self._connect(extra) if extra else self.client)
        return GoogleModel(self.provider.model, provider=calling)

    def _connect(self, extra_body: dict[str, Any]) -> Client:
        options = types.HttpOptions(
            base_url=self.provider.root,
            api_version="v1beta",
            httpx_async_client=http_client(self.provider),
            retry_options=types.HttpRetryOptions(attempts=1),
            extra_body=extra_body or None,
        )
        return Client(vertexai=False, api_key=self.provider.address.key or NO_KEY, http_options=options)

    def _settings(self, chat: Chat, limit: int) -> dict[str, Any]:
        ours = self.provider.settings
        # Without its thoughts, the stream is silent for as long as the model thinks.
        settings = unified_thinking(ours.reasoning_effort) | {"thinking_summary": True}
        if ours.image_detail in _RESOLUTIONS:
            settings["google_video_resolution"] = _RESOLUTIONS[ours.image_detail]
        return settings

    def _batch_body(self, body: dict[str, Any]) -> dict[str, Any]:
        body.pop("model", None)
        return _merged(body, self.provider.settings.extra_body)

    def read(self, response: ModelResponse, chat: Chat, sent: dict[str, Any]) -> Completion | Failure:
        outcome = super().read(response, chat, sent)
        reason = (response.provider_details or {}).get("finish_reason")
        if isinstance(outcome, Completion) and chat.tools and reason in _BAD_CALLS:
            # One mistake, which the agent is told of, and not the end of its attempt.
            return outcome.model_copy(update={"ending": "finished", "text": ""})
        return outcome


def _merged(fields: Any, more: Any) -> Any:
    if not (isinstance(fields, dict) and isinstance(more, dict)):
        return more
    return fields | {name: _merged(fields.get(name), value) for name, value in more.items()}
