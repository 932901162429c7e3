"""OpenAI's Responses API, also on Azure."""

from typing import Any

from openai import AsyncOpenAI
from pydantic_ai.messages import BinaryContent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from hardbank.shared.hashing import digest
from hardbank.shared.models.native.transport import http_client
from hardbank.shared.models.native.vendor import NO_KEY, Vendor
from hardbank.shared.models.types import Chat, Image


class Responses(Vendor):
    content = frozenset({"model", "instructions", "input", "tools", "tool_choice", "stream", "prompt_cache_key"})
    names = {  # noqa: RUF012
        "max_output_tokens": "max_tokens",
        "text.format": "response_format",
        "reasoning.effort": "reasoning_effort",
    }
    optional = Vendor.optional | {"include", "stream"}  # Some models stream only to a verified organization.

    def _open(self) -> OpenAIResponsesModel:
        provider = self.provider
        client = AsyncOpenAI(
            api_key=provider.address.key or NO_KEY,
            base_url=provider.root,
            http_client=http_client(provider),
            max_retries=0,
        )
        # A deployment's name says nothing of its model, so whatever a reply holds is sent back.
        profile = OpenAIModelProfile(
            openai_supports_phase=True, openai_supports_encrypted_reasoning_content=not provider.is_older_model
        )
        if (points := provider.settings.cache_points) != "auto":
            profile["openai_supports_prompt_cache_breakpoints"] = points != "none"
        return OpenAIResponsesModel(provider.model, provider=OpenAIProvider(openai_client=client), profile=profile)

    def _settings(self, chat: Chat, limit: int) -> dict[str, Any]:
        provider, ours = self.provider, self.provider.settings
        settings: dict[str, Any] = {
            "openai_store": False,  # Or OpenAI would keep the bank for at least 30 days.
            "openai_prompt_cache_diagnostics": False,
            "extra_body": ({"include": []} if "include" in provider.left_out else {}) | ours.extra_body,
        }
        if ours.reasoning_effort:
            settings["openai_reasoning_effort"] = ours.reasoning_effort
        if chat.cache_key:
            settings["openai_prompt_cache_key"] = digest(chat.cache_key)[:32]  # It takes at most 64 characters.
        if self.model.profile.get("openai_supports_prompt_cache_breakpoints"):
            # Writes cost extra there, so only what will be read again is written.
            settings["openai_prompt_cache_options"] = {"mode": "explicit"}
            settings["openai_cache_instructions"] = any(
                message.role == "system" and message.cached_parts for message in chat.messages
            )
        return settings

    def _content(self, image: Image) -> BinaryContent:
        detail = {"detail": self.provider.settings.image_detail}
        return BinaryContent(image.data, media_type=image.media_type, vendor_metadata=detail)
