"""Token counts without a tokenizer. They lean high, so that caps and context limits hold."""

import json
from functools import lru_cache

from pydantic import BaseModel

from hardbank.shared.models.schemas import instruction, json_schema
from hardbank.shared.models.types import Chat, Image, Message, Tool

IMAGE_TOKENS = 768  # What Ollama reserves for an image. The real cost differs widely between models.
AUDIO_TOKENS_A_SECOND = 17  # About a thousand a minute.
_MESSAGE_TOKENS = 5
_ASCII_PER_TOKEN = 3.5


def estimate_tokens(chat: Chat) -> int:
    """The input tokens of a call."""
    tokens = sum(map(_message_tokens, chat.messages)) + (_schema_tokens(chat.schema) if chat.schema else 0)
    return tokens + sum(map(_tool_tokens, chat.tools))


def text_tokens(text: str) -> int:
    """Characters beyond ASCII count one each, as Chinese ones about do."""
    length = len(text)
    plain = length if text.isascii() else len(text.encode("ascii", "ignore"))
    return length - plain + int(-(-plain // _ASCII_PER_TOKEN))


def _message_tokens(message: Message) -> int:
    tokens = _MESSAGE_TOKENS
    for part in message.parts:
        tokens += IMAGE_TOKENS if isinstance(part, Image) else text_tokens(part)
    for call in message.tool_calls:
        tokens += text_tokens(call.name + call.arguments) + _MESSAGE_TOKENS
    return tokens


@lru_cache(256)
def _schema_tokens(schema: type[BaseModel]) -> int:
    return text_tokens(instruction(schema)) + _MESSAGE_TOKENS


@lru_cache(256)
def _tool_tokens(tool: Tool) -> int:
    return text_tokens(f"{tool.name} {tool.description} {json.dumps(json_schema(tool.parameters))}") + _MESSAGE_TOKENS
