"""Writes a chat as the body of a request, with the optional fields that the server takes."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel

from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.schemas import instruction, json_schema
from hardbank.shared.models.types import Chat, Image, Message, Tool, ToolCall

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_OTHER_TOKEN_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_PLAINER_FORMAT = {"json_schema": "json_object", "json_object": "none"}
_OPENAI_HOSTS = (".api.openai.com", ".openai.azure.com")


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


def _tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": json_schema(tool.parameters)}
    return {"type": "function", "function": function}


def _format(kind: str, schema: type[BaseModel]) -> dict[str, Any]:
    if kind == "json_object":
        return {"type": kind}
    name = _NOT_IN_NAMES.sub("_", schema.__name__)[:64]
    return {"type": kind, "json_schema": {"name": name, "schema": json_schema(schema)}}


@dataclass(frozen=True, eq=False)
class Dialect:
    """The fields that one server is sent. A change is never undone and there are few, so adapting always ends."""

    token_field: str
    response_format: str
    optional: dict[str, Any]  # Fields that can be left out.
    token_field_switched: bool = False
    changes: tuple[str, ...] = ()  # In words, for people.

    @classmethod
    def first(cls, settings: EndpointSettings, host: str, temperature: float | None = None) -> Self:
        # Elsewhere the old name is safer: a server that wants the new one says so, but Ollama just ignores that.
        guess = "max_completion_tokens" if f".{host}".endswith(_OPENAI_HOSTS) else "max_tokens"
        chosen = {"temperature": temperature, "reasoning_effort": settings.reasoning_effort}
        return cls(
            guess if settings.token_field == "auto" else settings.token_field,
            settings.response_format,
            {name: value for name, value in chosen.items() if value is not None} | settings.extra_body,
        )

    def sampling(self, chat: Chat, max_output_tokens: int) -> dict[str, Any]:
        """The settings to send. A format is left out beside tools, where it would forbid calling them."""
        fields = {self.token_field: max_output_tokens, **self.optional}
        if chat.schema and not chat.tools and self.response_format != "none":
            fields["response_format"] = self.response_format
        return fields

    def without(self, refused: str) -> Self | None:
        """The next thing to try, if there is one."""
        if refused == self.token_field and not self.token_field_switched:
            other = _OTHER_TOKEN_FIELD[refused]
            return self._changed(f"{refused}, so {other} is sent", token_field=other, token_field_switched=True)
        if refused == "response_format" and (plainer := _PLAINER_FORMAT.get(self.response_format)):
            return self._changed(f"{refused} {self.response_format}, so {plainer} is sent", response_format=plainer)
        if refused in self.optional:
            effect = ". Answers are now samples, and a changed one may be noise" if refused == "temperature" else ""
            kept = {name: value for name, value in self.optional.items() if name != refused}
            return self._changed(f"{refused}, so it is left out{effect}", optional=kept)
        return None

    def _changed(self, what: str, **fields: Any) -> Self:
        return replace(self, changes=(*self.changes, f"the server refused {what}"), **fields)
