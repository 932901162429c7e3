"""Puts a streamed reply together, as the document that it would have been unstreamed."""

import json
from typing import Any

import aiohttp

from hardbank.shared.models.openai.response import as_map

_TEXTS = ("content", "refusal", "reasoning", "reasoning_content", "reasoning_text")
_BLOCKS = ("reasoning_details", "thinking_blocks")
_TEXTS_OF_BLOCKS = ("text", "summary", "thinking")
_OF_A_CHOICE = ("finish_reason", "native_finish_reason", "error", "usage")
_BROKE_OFF = {"error": {"code": 502, "message": "its reply broke off"}}


async def read_stream(response: aiohttp.ClientResponse, max_bytes: int) -> dict[str, Any] | None:
    """None when the stream is longer than `max_bytes`."""
    reply, pending = _Reply(), bytearray()
    while chunk := await response.content.readany():
        if (max_bytes := max_bytes - len(chunk)) < 0:
            return None
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                reply.add(line)
    reply.add(pending)
    return reply.document()


class _Reply:
    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}
        self._choice: dict[str, Any] = {}
        self._message: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = {}
        self._calls: list[dict[str, Any]] = []

    def add(self, line: bytearray) -> None:
        if not line.startswith(b"data:") or bytes(line[5:]).strip() in (b"", b"[DONE]"):
            return
        try:
            event = as_map(json.loads(line[5:].decode(errors="replace")))
        except (ValueError, RecursionError):
            event = _BROKE_OFF  # What is left may read as another answer.
        self._fields |= {name: event[name] for name in ("id", "model", "usage", "error") if event.get(name)}
        if isinstance(choices := event.get("choices"), list) and choices:
            choice = as_map(choices[0])
            self._choice |= {name: choice[name] for name in _OF_A_CHOICE if choice.get(name)}
            for name, value in as_map(choice.get("delta")).items():
                if value is not None:
                    self._add_delta(name, value)

    def document(self) -> dict[str, Any]:
        if not self._choice.get("finish_reason"):
            return _BROKE_OFF | self._fields
        message = self._message | {name: "".join(pieces) for name, pieces in self._texts.items()}
        choice = self._choice | {"message": message | {"tool_calls": self._calls}}
        return {"usage": self._choice.get("usage")} | self._fields | {"choices": [choice]}

    def _add_delta(self, name: str, value: Any) -> None:
        if name == "content" and isinstance(value, list):
            value = "".join(str(part.get("text", "")) for part in map(as_map, value) if part.get("type") == "text")
        if name in _TEXTS and isinstance(value, str):
            self._texts.setdefault(name, []).append(value)
        elif name == "tool_calls" and isinstance(value, list):
            for piece in value:
                self._add_to_call(as_map(piece))
        elif name in _BLOCKS:
            for piece in value if isinstance(value, list) else ():
                _add_to_block(self._message.setdefault(name, []), as_map(piece))
        else:
            self._message[name] = value

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        """Some servers give every call one index, or none, so a new id starts a call too."""
        call = next((each for each in reversed(self._calls) if each["index"] == piece.get("index")), None)
        if call is None or (piece.get("id") and call.get("id") not in (None, piece["id"])):
            self._calls.append(call := {"index": piece.get("index"), "function": {"name": "", "arguments": ""}})
        call |= {name: piece[name] for name in ("id", "extra_content") if piece.get(name)}
        function, more = call["function"], as_map(piece.get("function"))
        function["name"] = function["name"] or more.get("name")
        if arguments := more.get("arguments"):
            function["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _add_to_block(blocks: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """A block of reasoning comes in pieces, and ends with its signature. An encrypted one comes whole."""
    last = blocks[-1] if blocks else {}
    same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if not (last and same) or last.get("signature") or "data" in piece:
        blocks.append(piece)
        return
    for name, value in piece.items():
        if value:
            last[name] = f"{last.get(name) or ''}{value}" if name in _TEXTS_OF_BLOCKS else value
