"""Token counts without a tokenizer. They lean high, so that caps and context limits hold."""

import json

from hardbank.shared.models.schemas import instruction, json_schema
from hardbank.shared.models.types import Chat, Image, Message

IMAGE_TOKENS = 768  # What Ollama reserves for an image. The real cost differs widely between models.
AUDIO_TOKENS_A_SECOND = 17  # About a thousand a minute.
_MESSAGE_TOKENS = 5
_ASCII_PER_TOKEN = 3.5


def estimate_tokens(chat: Chat) -> int:
    """The input tokens of a call."""
    texts = [f"{tool.name} {tool.description} {json.dumps(json_schema(tool.parameters))}" for tool in chat.tools]
    if chat.schema:
        texts.append(instruction(chat.schema))
    return sum(map(_message_tokens, chat.messages)) + sum(text_tokens(text) + _MESSAGE_TOKENS for text in texts)


def text_tokens(text: str) -> int:
    """Characters beyond ASCII count one each, as Chinese ones about do."""
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return len(text) - plain + int(-(-plain // _ASCII_PER_TOKEN))


def _message_tokens(message: Message) -> int:
    parts = sum(IMAGE_TOKENS if isinstance(part, Image) else text_tokens(part) for part in message.parts)
    calls = sum(text_tokens(call.name + call.arguments) + _MESSAGE_TOKENS for call in message.tool_calls)
    return _MESSAGE_TOKENS + parts + calls
