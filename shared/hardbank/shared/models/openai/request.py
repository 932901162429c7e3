"""Writes a chat as the body of a request, in the server's dialect."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from hardbank.shared.models.openai import caching
from hardbank.shared.models.openai.dialect import Dialect
from hardbank.shared.models.schemas import instruction, json_schema, strict_schema, unbounded
from hardbank.shared.models.types import Chat, Image, Message, Tool, ToolCall

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_NOTHING = Message("user", ())
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


def request_body(model: str, chat: Chat, sampling: dict[str, Any], image_detail: str, dialect: Dialect) -> bytes:
    messages = _with_instruction(chat.messages, instruction(chat.schema)) if chat.schema else chat.messages
    shown = list(_images_moved(messages))
    written = [_message(each, image_detail, dialect) for each in shown]
    body = {"model": model, "messages": written, **_cache_fields(chat, shown, written, dialect)}
    if dialect.stream:
        body |= {"stream": True} | ({"stream_options": {"include_usage": True}} if dialect.stream_options else {})
    body |= sampling
    if chat.tools:
        body["tools"] = [_tool(tool, dialect) for tool in chat.tools]
    if chat.schema and "response_format" in sampling:
        body["response_format"] = _format(sampling["response_format"], chat.schema, dialect)
    return _encode(body).encode()


def _with_instruction(messages: tuple[Message, ...], text: str) -> tuple[Message, ...]:
    """It goes into the first message, since many chat templates take one system message or none."""
    first, *rest = messages
    if first.role != "system":
        return (_joined(Message("user", (text,)), first), *rest)
    return (_system_with(first, text), *rest)


@lru_cache(32)
def _system_with(system: Message, text: str) -> Message:
    is_cached = system.cached_parts == len(system.parts)
    return _joined(system, Message("system", (text,), cached_parts=int(is_cached)))


def _joined(before: Message, message: Message) -> Message:
    """The message, with the parts of another before its own."""
    cached = len(before.parts) + message.cached_parts if message.cached_parts else before.cached_parts
    return replace(message, parts=(*before.parts, *message.parts), cached_parts=cached)


def _images_moved(messages: Iterable[Message]) -> Iterator[Message]:
    """Only the user may show images. Those of other roles follow as the user's, once all tool results are in."""
    moved = _NOTHING
    for message in messages:
        if moved.parts and message.role != "tool":
            if message.role == "user":  # Some templates refuse two user messages in a row.
                message = _joined(moved, message)
            else:
                yield moved
            moved = _NOTHING
        if message.role != "user" and not _only_text(message):
            # With the text, which says what each image is.
            moved = _joined(moved, Message("user", message.parts, cached_parts=message.cached_parts))
            text = ("The result follows in the next message.",) if message.role == "tool" else ()
            kept = text or tuple(part for part in message.parts if isinstance(part, str))
            message = replace(message, parts=kept, cached_parts=0)
        yield message
    if moved.parts:
        yield moved


def _cache_fields(chat: Chat, shown: list[Message], written: list[dict[str, Any]], dialect: Dialect) -> dict[str, Any]:
    """Marks the cache points in the written messages, and gives the fields that go with them."""
    fields: dict[str, Any] = {"prompt_cache_key": chat.cache_key[:64]} if dialect.cache_key and chat.cache_key else {}
    if dialect.cache_points == "none":
        return fields
    prefixes = [
        each["content"][: sum(map(bool, message.parts[: message.cached_parts]))]
        for message, each in zip(shown, written, strict=True)
        if isinstance(each["content"], list)
    ]
    caching.mark([parts for parts in prefixes if parts], dialect.cache_points)
    if dialect.cache_points == "breakpoint" and 0 < shown[-1].cached_parts < len(shown[-1].parts):
        fields["prompt_cache_options"] = {"mode": "explicit"}  # Else the rest, which nobody reads, is written too.
    return fields


def _only_text(message: Message) -> bool:
    return Image not in map(type, message.parts)


def _message(message: Message, image_detail: str, dialect: Dialect) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role}
    # A message that may get a cache point has one form with and without it, or it would be no prefix of the next.
    may_be_marked = dialect.cache_points != "none" and message.role != "assistant" and any(message.parts)
    if _only_text(message) and not may_be_marked:  # A plain string is the one form that every server takes.
        written["content"] = "\n".join(map(str, message.parts))
    else:
        written["content"] = [_part(part, image_detail) for part in message.parts if part]
    if message.vendor_state and dialect.reasoning != "left_out":
        written |= json.loads(message.vendor_state)
    if message.role == "assistant" and dialect.reasoning == "in_every_turn":
        written["reasoning_content"] = written.get("reasoning_content") or " "
    if message.tool_calls:
        written["tool_calls"] = [_call(call) for call in message.tool_calls]
        written["content"] = written["content"] or None
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    return written


def _part(part: str | Image, detail: str) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    image = {"url": f"data:{part.media_type};base64,{base64.b64encode(part.data).decode()}"}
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


def _tool(tool: Tool, dialect: Dialect) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, **_schema("parameters", tool.parameters, dialect)}
    return {"type": "function", "function": function}


def _format(kind: str, schema: type[BaseModel], dialect: Dialect) -> dict[str, Any]:
    if kind == "json_object":
        return {"type": kind}
    name = _NOT_IN_NAMES.sub("_", schema.__name__)[:64]
    return {"type": kind, "json_schema": {"name": name, **_schema("schema", schema, dialect)}}


def _schema(field: str, model: type[BaseModel], dialect: Dialect) -> dict[str, Any]:
    schema = strict_schema(model) if dialect.strict else json_schema(model)
    return {field: schema if dialect.bounds else unbounded(schema)} | ({"strict": True} if dialect.strict else {})
