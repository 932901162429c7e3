"""Reads a successful response, in any server's manner."""

import json
from collections.abc import Sequence
from typing import Any

from hardbank.shared.domain.replies import final_text
from hardbank.shared.hashing import digest
from hardbank.shared.models.tokens import text_tokens
from hardbank.shared.models.types import Completion, Ending, ToolCall

_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call"), "finished"),
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence", "eos", "eos_token"), "finished"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "truncated"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "prohibited_content"), "refused"),
    **dict.fromkeys(("blocklist", "spii", "image_safety"), "refused"),
}
GAVE_UP = ("abort", "aborted", "error", "network_error", "insufficient_system_resource")
_MAX_TOKENS = 2**31
# What a server wants back with its reply in a later turn.
_STATE = ("reasoning_content", "reasoning_details", "reasoning_text", "reasoning_opaque", "thinking_blocks")
_PLAIN = {"role", "content", "refusal", "annotations"}
_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


def read_completion(document: Any, sent: dict[str, Any]) -> Completion | None:
    """None when the document is no completion."""
    choices = as_map(document).get("choices")
    if not isinstance(choices, list) or not choices or not isinstance(choices[0], dict) or document.get("error"):
        return None
    if _text(choices[0].get("finish_reason")).lower() in GAVE_UP:
        return None  # The server gave up, which says nothing about the model.
    message = as_map(choices[0].get("message"))
    content, calls = _content(message.get("content")), _tool_calls(message, document.get("id"))
    text = final_text(content)
    usage = _usage(as_map(document.get("usage")))
    ending = _ending(choices[0].get("finish_reason"), message)
    if ending == "finished" and calls and usage["output_tokens"] >= _limit(sent):
        ending = "truncated"  # Some servers say tool_calls also of a call that the limit cut off.
    elif ending == "finished" and not calls and not text and content.strip():
        ending = "unfinished"  # It never got past its reasoning.
    written = 0 if usage["output_tokens"] else _written_tokens(message, content, calls)
    if estimated := bool(written) or not (usage["input_tokens"] or usage["output_tokens"]):
        usage["output_tokens"] = _limit(sent) if ending == "truncated" else written
    return Completion(
        text=text,
        tool_calls=calls if ending == "finished" else [],
        ending=ending,
        usage_estimated=estimated,
        model=_text(document.get("model"))[:256],
        response_id=_text(document.get("id"))[:256],
        sent=sent,
        vendor_state=_vendor_state(message),
        **usage,
    )


def declared_usage(document: Any) -> tuple[int, int]:
    """The input and output tokens in a document that is no completion."""
    usage = _usage(as_map(as_map(document).get("usage")))
    return usage["input_tokens"], usage["output_tokens"]


def as_map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    """Without what databases and protobuf refuse: NUL, and halves of surrogate pairs."""
    if not isinstance(value, str):
        return ""
    return (value if value.isascii() else value.encode(errors="replace").decode()).replace("\0", "")


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return _text(content)
    parts = [{"text": part} if isinstance(part, str) else as_map(part) for part in content]
    texts = [part for part in parts if part.get("type", "text") in ("text", "output_text") and not part.get("thought")]
    return "".join(_text(part.get("text")) for part in texts)


def _vendor_state(message: dict[str, Any]) -> str:
    """`reasoning` beside another field only repeats it."""
    if message.keys() <= _PLAIN:
        return ""
    state = {name: message[name] for name in _STATE if message.get(name) not in (None, [])}
    rest = ("extra_content",) if state else ("reasoning", "extra_content")
    state |= {name: message[name] for name in rest if message.get(name)}
    return json.dumps(state) if state else ""


def _ending(reason: Any, message: dict[str, Any]) -> Ending:
    if message.get("refusal"):
        return "refused"
    return _ENDINGS.get(_text(reason).lower().partition(":")[0], "unfinished")


def _limit(sent: dict[str, Any]) -> int:
    return int(sent.get("max_tokens") or sent["max_completion_tokens"])


def _tool_calls(message: dict[str, Any], response_id: Any) -> list[ToolCall]:
    listed = message.get("tool_calls")
    if not listed or not isinstance(listed, list):
        if not message.get("function_call"):
            return []
        listed = [{"function": message["function_call"]}]
    calls: dict[str, ToolCall] = {}
    for number, call in enumerate(map(as_map, listed)):
        function, call_id = as_map(call.get("function")), _text(call.get("id"))
        if not call_id or call_id in calls:
            call_id = digest(_text(response_id), number, json.dumps(function))[:9]  # The length that Mistral wants.
        arguments = function.get("arguments") or ""
        calls[call_id] = ToolCall(
            call_id,
            _text(function.get("name")),
            _text(arguments) if isinstance(arguments, str) else json.dumps(arguments),
            json.dumps(call["extra_content"]) if call.get("extra_content") else "",
        )
    return [call for call in calls.values() if call.name]


def _count(value: Any) -> int:
    return int(value) if isinstance(value, (int, float)) and 0 < value < _MAX_TOKENS else 0


def _most(places: Sequence[dict[str, Any]], names: Sequence[str]) -> int:
    return max([_count(place[name]) for place in places for name in names if name in place], default=0)


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    read = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    written = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
    total = _count(usage.get("total_tokens"))
    places = (usage, as_map(usage.get("prompt_tokens_details")), as_map(usage.get("input_tokens_details")))
    hits, writes = _most(places, _CACHE_READS), _most(places, _CACHE_WRITES)
    as_at_anthropic = "prompt_tokens" not in usage and "cache_read_input_tokens" in usage
    if as_at_anthropic or max(hits, writes) > read or total == read + hits + writes + written:
        read = min(read + hits + writes, _MAX_TOKENS)  # The server counts only what was not cached.
    # Some servers bill thinking, yet count it in the total alone.
    unlisted = max(total - read - written, 0) if read else 0
    reasoning = _count(as_map(usage.get("completion_tokens_details")).get("reasoning_tokens"))
    return {
        "input_tokens": read,
        "output_tokens": written + unlisted,
        "cached_tokens": hits,
        "cache_write_tokens": min(writes, read - hits),
        "reasoning_tokens": reasoning or (unlisted if "completion_tokens" in usage else 0),
    }


def _written_tokens(message: dict[str, Any], content: str, calls: list[ToolCall]) -> int:
    """An estimate, for a server that leaves the count out or gives it as zero. ModelClient estimates the input."""
    reasoning = _text(message.get("reasoning")) or _text(message.get("reasoning_content"))
    return text_tokens(content + reasoning + "".join(call.name + call.arguments for call in calls))
