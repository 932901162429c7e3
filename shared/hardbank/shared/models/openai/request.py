"""Writes a chat as the body of a request."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from hardbank.shared.models.schemas import instruction, json_schema
from hardbank.shared.models.types import Chat, Image, Message, Tool, ToolCall

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


def request_body(model: str, chat: Chat, sampling: dict[str, Any], image_detail: str) -> bytes:
    messages = _with_instruction(chat.messages, instruction(chat.schema)) if chat.schema else chat.messages
    body = {"model": model, "messages": [_message(each, image_detail) for each in _images_moved(messages)], **sampling}
    if chat.tools:
        body["tools"] = [_tool(tool) for tool in chat.tools]
    if chat.schema and "response_format" in sampling:
        body["response_format"] = _format(sampling["response_format"], chat.schema)
    return _encode(body).encode()


def _with_instruction(messages: tuple[Message, ...], text: str) -> tuple[Message, ...]:
    """It goes into the first message, since many chat templates take one system message or none."""
    first, *rest = messages
    parts = (*first.parts, text) if first.role == "system" else (text, *first.parts)
    return (replace(first, parts=parts), *rest)


def _images_moved(messages: Iterable[Message]) -> Iterator[Message]:
    """Only the user may show images. Those of other roles follow as the user's, once all tool results are in."""
    moved: list[str | Image] = []
    for message in messages:
        if moved and message.role != "tool":
            if message.role == "user":  # Some templates refuse two user messages in a row.
                message = replace(message, parts=(*moved, *message.parts))
            else:
                yield Message("user", tuple(moved))
            moved = []
        if message.role != "user" and not _only_text(message):
            moved += message.parts  # With the text, which says what each image is.
            text = ("The result follows in the next message.",) if message.role == "tool" else ()
            message = replace(message, parts=text or tuple(part for part in message.parts if isinstance(part, str)))
        yield message
    if moved:
        yield Message("user", tuple(moved))


def _only_text(message: Message) -> bool:
    return all(isinstance(part, str) for part in message.parts)


def _message(message: Message, image_detail: str) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role}
    if _only_text(message):  # A plain string is the one form that every server takes.
        written["content"] = "\n".join(map(str, message.parts))
    else:
        written["content"] = [_part(part, image_detail) for part in message.parts if part]
    if message.tool_calls:
        written["tool_calls"] = [_call(call) for call in message.tool_calls]
        written["content"] = written["content"] or None
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    return written


def _part(part: str | Image, detail: str) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    image = {"url": f"data:image/jpeg;base64,{base64.b64encode(part.jpeg).decode()}"}
    return {"type": "image_url", "image_url": image if detail == "auto" else image | {"detail": detail}}


def _call(call: ToolCall) -> dict[str, Any]:
    written = {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": _as_object(call.arguments)},
    }
    return written | {"extra_content": json.loads(call.extra)} if call.extra else written


def _as_object(arguments: str) -> str:
    """The arguments as a JSON object. Servers parse earlier calls, so a broken one would fail all later requests."""
    try:
        if isinstance(json.loads(arguments), dict):
            return arguments
    except (ValueError, RecursionError):
        pass
    return _encode({"unparsed": arguments} if arguments.strip() else {})


def _tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": json_schema(tool.parameters)}
    return {"type": "function", "function": function}


def _format(kind: str, schema: type[BaseModel]) -> dict[str, Any]:
    if kind == "json_object":
        return {"type": kind}
    name = _NOT_IN_NAMES.sub("_", schema.__name__)[:64]
    return {"type": kind, "json_schema": {"name": name, "schema": json_schema(schema)}}
