"""The providers, by the prefix of their specs: `openai:MODEL` is a model of the provider "openai"."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hardbank.shared.models.provider import Provider

# Each is named as MODULE:CLASS, so that it loads on first use.
PROVIDERS = {
    "openai": "hardbank.shared.models.openai.provider:OpenAIProvider",
    "openai-responses": "hardbank.shared.models.native.providers:ResponsesProvider",
    "anthropic": "hardbank.shared.models.native.providers:AnthropicProvider",
    "gemini": "hardbank.shared.models.native.providers:GeminiProvider",
}

PREFIXES = tuple(f"{kind}:" for kind in PROVIDERS)
MODEL_SPECS = ", ".join(f"{prefix}MODEL" for prefix in PREFIXES)  # For help texts and errors.


def is_model(spec: str) -> bool:
    """Whether a spec names a provider's model, and not `local`, a recording or the user's own agent."""
    return spec.startswith(PREFIXES)


def load(kind: str) -> "type[Provider]":
    module, _, name = PROVIDERS[kind].partition(":")
    provider: type[Provider] = getattr(import_module(module), name)
    return provider
