"""Scripted servers for the vendors' own APIs. Each takes the same scripts as ModelServer."""

from importlib import import_module

# Each imports its vendor's SDK, which takes seconds, so collecting tests imports none.
_SERVERS = {
    "openai": "chat:ChatServer",
    "openai-responses": "responses:ResponsesServer",
    "anthropic": "anthropic:AnthropicServer",
    "gemini": "gemini:GeminiServer",
}


def open_server(kind):
    module, _, name = _SERVERS[kind].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), name)()
