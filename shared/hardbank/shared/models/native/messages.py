"""Turns our messages into pydantic-ai's, and its replies into completions."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic_ai import messages as ai

from hardbank.shared.models.types import Completion, Ending, Image, Message, ToolCall

Content = Callable[[Image], ai.BinaryContent]

_ENDINGS: dict[str | None, Ending] = {
    "stop": "finished",
    "tool_call": "finished",
    "length": "truncated",
    "content_filter": "refused",
}


def history(messages: Sequence[Message], instruction: str, content: Content) -> list[ai.ModelMessage]:
    """`instruction` ends the system prompt. All that lies between two replies is one request."""
    system = [str(part) for message in messages if message.role == "system" for part in message.parts]
    prompt = "\n".join(filter(None, (*system, instruction)))
    written: list[ai.ModelMessage] = []
    parts: list[ai.ModelRequestPart] = [ai.SystemPromptPart(prompt)] if prompt else []
    tools = {call.id: call.name for message in messages for call in message.tool_calls}
    for message in messages:
        if message.role == "system":
            continue
        if message.role == "user":
            cut, point = message.cached_parts, [ai.CachePoint()] if message.cached_parts else []
            before, after = _shown(message.parts[:cut], content), _shown(message.parts[cut:], content)
            parts.append(ai.UserPromptPart([*before, *point, *after]))
            continue
        if message.role == "tool":
            shown = _shown(message.parts, content)
            result = "\n".join(map(str, shown)) if all(isinstance(part, str) for part in shown) else shown
            parts.append(ai.ToolReturnPart(tools[message.tool_call_id], result, message.tool_call_id))
        else:
            written += [ai.ModelRequest(parts), _reply(message)]
            parts = []
        # A result or a reply is one block, so its point is at its end. None may part a call from its result.
        if message.cached_parts and not message.tool_calls:
            parts.append(ai.UserPromptPart([ai.CachePoint()]))
    return [*written, ai.ModelRequest(parts)]


def completion(response: ai.ModelResponse, sent: dict[str, Any]) -> Completion:
    ending, usage = _ENDINGS.get(response.finish_reason, "unfinished"), response.usage
    texts = [part for part in response.parts if isinstance(part, ai.TextPart)]
    # What a model says on the way is not its answer, if it tells the two apart.
    final = [part for part in texts if (part.provider_details or {}).get("phase") != "commentary"]
    text = _storable("".join(part.content for part in final or texts)).strip()
    calls = [_call(part) for part in response.tool_calls] if ending == "finished" else []
    return Completion(
        text=text,
        tool_calls=calls,
        ending=ending,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        reasoning_tokens=getattr(usage, "output_reasoning_tokens", 0),
        model=_storable(response.model_name or "")[:256],
        response_id=_storable(response.provider_response_id or "")[:256],
        sent=sent,
        # Vendors refuse reasoning that leads to nothing, and a call that has no result.
        vendor_state=_state(response) if ending == "finished" and (text or calls) else "",
    )


def _shown(parts: Sequence[str | Image], content: Content) -> list[ai.UserContent]:
    return [part if isinstance(part, str) else content(part) for part in parts if part]


def _reply(message: Message) -> ai.ModelMessage:
    if message.vendor_state:
        return ai.ModelMessagesTypeAdapter.validate_json(message.vendor_state)[0]
    text = "\n".join(part for part in message.parts if isinstance(part, str))
    calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
    return ai.ModelResponse([ai.TextPart(text or "(no reply)"), *calls] if text or not calls else calls)


def _call(part: ai.ToolCallPart) -> ToolCall:
    arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
    return ToolCall(part.tool_call_id, _storable(part.tool_name), _storable(arguments))


def _state(response: ai.ModelResponse) -> str:
    """The whole reply. Its times and its usage are not sent back."""
    left_out = {0: {"usage", "timestamp", "request_timestamp", "duration"}}
    return ai.ModelMessagesTypeAdapter.dump_json([response], exclude=left_out, exclude_none=True).decode()


def _storable(text: str) -> str:
    """Without what databases and protobuf refuse: NUL, and halves of surrogate pairs."""
    return text.encode(errors="replace").decode().replace("\0", "")
