"""Gemini's generateContent API."""

import logging
import math
from dataclasses import replace
from typing import Any

import httpx2
from google.genai import Client, types
from pydantic_ai.messages import ModelResponse, UploadedFile, UserPromptPart
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.usage import RequestUsage

from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.native.gemini_files import GONE, Files
from hardbank.shared.models.native.transport import Exchange, http_client
from hardbank.shared.models.native.vendor import NO_KEY, Request, Vendor, unified_thinking
from hardbank.shared.models.types import Chat, Completion, Video

_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
# Bounds on what Gemini counts, with room to spare: 66 to 280 tokens a frame, and 25 to 32 a second of sound.
_LEAST_A_FRAME, _MOST_A_FRAME, _MOST_A_SECOND_OF_SOUND = 16, 400, 48
_RESOLUTIONS = {"low": types.MediaResolution.MEDIA_RESOLUTION_LOW, "high": types.MediaResolution.MEDIA_RESOLUTION_HIGH}

# The SDK warns of what it meets while it parses a reply in a way of its own, which is never used.
logging.getLogger("google_genai.types").setLevel(logging.ERROR)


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
        self.files = Files(self, self.client)
        extra = self.provider.settings.extra_body
        calling = GoogleProvider(client=self._connect(extra) if extra else self.client)
        return GoogleModel(self.provider.model, provider=calling)

    def _connect(self, extra_body: dict[str, Any]) -> Client:
        options = types.HttpOptions(
            base_url=self.provider.root,
            api_version="v1beta",
            # Never used. The SDK's own would fail to open on proxy settings that are not meant for it.
            httpx_client=httpx2.Client(transport=httpx2.BaseTransport(), trust_env=False),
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
        return dict(_merged(body, self.provider.settings.extra_body))

    def request(self, chat: Chat) -> Request:
        request = super().request(chat)
        if chat.video:
            prompt = next(part for part in request.messages[0].parts if isinstance(part, UserPromptPart))
            prompt.content = [_as_file(chat.video), *prompt.content]
        return request

    def failure(self, error: Exception, exchange: Exchange, chat: Chat | None = None) -> Failure:
        failure = super().failure(error, exchange, chat)
        return replace(failure, cause=Cause.VIDEO_GONE) if GONE.search(failure.said) else failure

    def read(self, response: ModelResponse, chat: Chat, sent: dict[str, Any]) -> Completion | Failure:
        outcome = super().read(response, chat, sent)
        if isinstance(outcome, Completion) and chat.video and outcome.ending != "refused":
            outcome.flaw = _miscounted(chat.video, response.usage)
        reason = (response.provider_details or {}).get("finish_reason")
        if isinstance(outcome, Completion) and chat.tools and reason in _BAD_CALLS:
            # One mistake, which the agent is told of, and not the end of its attempt.
            return outcome.model_copy(update={"ending": "finished", "text": ""})
        return outcome


def _merged(fields: Any, more: Any) -> Any:
    if not (isinstance(fields, dict) and isinstance(more, dict)):
        return more
    return fields | {name: _merged(fields.get(name), value) for name, value in more.items()}


def _as_file(video: Video) -> UploadedFile:
    """A stretch holds only in static processing: otherwise the model moves about in the whole file."""
    metadata: dict[str, Any] = {"media_processing": types.MediaProcessing.STATIC, "fps": video.fps}
    if not video.whole:  # Rounded inwards.
        start, end = math.ceil(round(video.start * 1000, 6)), math.floor(round(video.end * 1000, 6))
        metadata |= {"start_offset": f"{start / 1000:.3f}s", "end_offset": f"{end / 1000:.3f}s"}
    return UploadedFile(video.upload.uri, "google", media_type=video.upload.media_type, vendor_metadata=metadata)


def _miscounted(video: Video, usage: RequestUsage) -> str:
    """Says so when the token counts show that the model got no video, or more than the stretch."""
    seconds = video.end - video.start
    pictures, sound = (usage.details.get(f"{kind}_prompt_tokens", 0) for kind in ("video", "audio"))
    itemized = "text_prompt_tokens" in usage.details
    if (itemized and not pictures) or 0 < usage.input_tokens < seconds * video.fps * _LEAST_A_FRAME:
        return f"was not shown the video: it counted only {usage.input_tokens} tokens"
    most_sound = (seconds + 2) * _MOST_A_SECOND_OF_SOUND
    if not video.whole and (sound > most_sound or pictures > (seconds * video.fps + 2) * _MOST_A_FRAME + most_sound):
        return f"was shown more than the clip: it counted {pictures + sound} tokens for {seconds:g} s"
    return ""
