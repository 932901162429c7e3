"""Anthropic's Messages API."""

from typing import Any

from anthropic import AsyncAnthropic
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP, AnthropicModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider

from hardbank.shared.models.native.transport import http_client
from hardbank.shared.models.native.vendor import NO_KEY, Vendor, unified_thinking
from hardbank.shared.models.types import Chat


class Anthropic(Vendor):
    content = frozenset({"model", "system", "messages", "tools", "tool_choice", "stream"})
    names = {  # noqa: RUF012
        "output_config.format": "response_format",
        "output_config.effort": "reasoning_effort",
        "thinking.budget_tokens": "reasoning_tokens",
    }

    def _open(self) -> AnthropicModel:
        provider = self.provider
        client = AsyncAnthropic(
            api_key=provider.address.key or NO_KEY,
            base_url=provider.root,
            http_client=http_client(provider),
            max_retries=0,
        )
        # Or the library would answer a refused thinking block with a second request, which drops the reasoning.
        profile = AnthropicModelProfile(anthropic_binds_thinking_blocks=False)
        return AnthropicModel(provider.model, provider=AnthropicProvider(anthropic_client=client), profile=profile)

    def _settings(self, chat: Chat, limit: int) -> dict[str, Any]:
        ours = self.provider.settings
        settings: dict[str, Any] = unified_thinking(ours.reasoning_effort) | {"extra_body": ours.extra_body}
        if settings.get("thinking") and not self.model.profile.get("anthropic_supports_adaptive_thinking"):
            # Such a model is given a budget, which must lie below the limit.
            settings["max_tokens"] = limit + ANTHROPIC_THINKING_BUDGET_MAP[settings["thinking"]]
        if any(message.role == "system" and message.cached_parts for message in chat.messages):
            settings["anthropic_cache_instructions"] = True
        return settings

    def _batch_result(self, reply: Any) -> Any:
        return {"type": "succeeded", "message": reply}
