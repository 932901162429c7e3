"""A scripted server of Anthropic's Messages API, with its rules for thinking and for the prompt cache."""

import json
import uuid

from anthropic.types.beta import BetaMessage
from anthropic.types.beta.message_create_params import MessageCreateParamsBase

from tests.support.vendors import server
from tests.support.vendors.sdk_types import check, objects_in, require
from tests.support.vendors.server import LEAST_CACHED, VendorServer, as_json, endpoint

_STOPS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 404: "not_found_error"}
_ERRORS |= {413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error"}
_UNSUPPORTED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "maxItems"}
_LOOK_BACK = 20


class AnthropicServer(VendorServer):
    kind, model_name = "anthropic", "claude-sonnet-5-5"

    def route(self, method, path, headers, body):
        if "anthropic-version" not in headers:
            return self.error(400, "anthropic-version: header is required")
        if (method, endpoint(path)) == ("POST", "/v1/messages"):
            request = json.loads(body)
            return self.respond(request, headers, path, request.get("stream"))
        if (method, endpoint(path)) == ("GET", "/v1/models"):
            return self.listing(headers, {"data": [{"type": "model", "id": name} for name in self.models or ()]})
        return None

    def key_in(self, headers):
        return headers.get("x-api-key", "")

    def error(self, status, message):
        return as_json(
            {"type": "error", "error": {"type": _ERRORS.get(status, "api_error"), "message": message}}, status
        )

    def bad_key(self):
        return self.error(401, "invalid x-api-key")

    def no_quota(self):
        return self.error(400, "Your credit balance is too low to access the Anthropic API.")

    def no_model(self):
        return self.error(404, f"model: {self.model_name}")

    def check(self, body):
        older = {"temperature"} if "-4-" in body.get("model", "") else set()
        check({name: body[name] for name in body.keys() - {"stream"} - older}, MessageCreateParamsBase)
        budget = body.get("thinking", {}).get("budget_tokens", 0)
        require(body["max_tokens"] > budget, "`max_tokens` must be greater than `thinking.budget_tokens`")
        require(
            sum(block.marked for block in _blocks(body)) <= 4,
            "A maximum of 4 blocks with cache_control may be provided",
        )
        strict = [tool["input_schema"] for tool in body.get("tools", []) if tool.get("strict")]
        for schema in filter(None, (*strict, _schema(body))):
            for node in objects_in(schema):
                require(not (refused := _UNSUPPORTED & node.keys()), f"properties {refused} are not supported")
                closed = node.get("type") != "object" or node.get("additionalProperties") is False
                require(closed, "For 'object' type, 'additionalProperties' must be explicitly set to false")
        self._check_turns(body)

    def _check_turns(self, body):
        messages, open_calls = body["messages"], []
        require(messages[0]["role"] == messages[-1]["role"] == "user", "The conversation must end with a user message")
        for at, message in enumerate(messages):
            content = _content(message)
            require(content and all(block.get("text", "x").strip() for block in content), "content must be non-empty")
            results = [block.get("tool_use_id") for block in content[: len(open_calls)]]
            in_all = sum(block["type"] == "tool_result" for block in content)
            first = set(results) == set(open_calls) and in_all == len(open_calls)
            require(first, "`tool_use` ids were found without `tool_result` blocks immediately after")
            open_calls = [block["id"] for block in content if block["type"] == "tool_use"]
            for block in content:
                if block["type"] == "thinking":
                    signed = block["signature"] == _signature(body | {"messages": messages[:at]}, block["thinking"])
                    require(
                        signed,
                        "Invalid `signature` in `thinking` block. The block is bound to a different conversation",
                    )
        require(json.dumps(body).count('"type": "image"') <= 100, "Too much media: at most 100 images")

    def as_chat(self, body, path):
        system = [server.text_part(block["text"]) for block in _system(body)]
        messages = [{"role": "system", "content": system}] if system else []
        for message in body["messages"]:
            content = _content(message)
            if message["role"] == "assistant":
                calls = [(b["id"], b["name"], json.dumps(b["input"])) for b in content if b["type"] == "tool_use"]
                messages.append(server.assistant_message([b["text"] for b in content if b["type"] == "text"], calls))
                continue
            shown = []
            for block in content:
                if block["type"] == "tool_result":
                    result, images = server.tool_messages(block["tool_use_id"], list(map(_part, _content(block))))
                    messages.append(result)
                shown += images if block["type"] == "tool_result" else [_part(block)]
            messages += [{"role": "user", "content": shown}] * bool(shown)
        chat = {"model": body["model"], "messages": messages, "max_tokens": body["max_tokens"]}
        if tools := body.get("tools"):
            chat["tools"] = [server.as_tool(tool["name"], tool["input_schema"]) for tool in tools]
        return chat | ({"response_format": server.as_format(_schema(body))} if _schema(body) else {})

    def use_cache(self, body):
        """A point finds an entry that ends at most 20 blocks before it. What lies up to the last point is written."""
        blocks = _blocks(body)
        points = [at for at, block in enumerate(blocks) if block.marked and block.tokens >= LEAST_CACHED]
        near = [blocks[at] for point in points for at in range(max(point - _LOOK_BACK, 0), point + 1)]
        read = max((block.tokens for block in near if block.prefix in self.cache), default=0)
        self.cache |= {blocks[at].prefix for at in points}
        return blocks[-1].tokens, read, blocks[points[-1]].tokens - read if points else 0

    def reply(self, request, said, total, read, written):
        thought = f"Thinking about step {request.step + 1}."
        content = [{"type": "thinking", "thinking": thought, "signature": _signature(request.native, thought)}]
        content = content * self.thinks + [{"type": "text", "text": said.text}] * bool(said.text)
        for name, arguments in said.calls:
            call_id = f"toolu_{uuid.uuid4().hex[:12]}"
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)})
        usage = {"input_tokens": total - read - written, "output_tokens": said.output_tokens}
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        usage |= {"output_tokens_details": {"thinking_tokens": server.REASONING_TOKENS * self.thinks}}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request.model}
        message |= {
            "content": content,
            "stop_reason": _STOPS.get(said.finish_reason, said.finish_reason),
            "usage": usage,
        }
        BetaMessage.model_validate(message)
        return message

    def events(self, message):
        opening = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
        for index, block in enumerate(message["content"]):
            empty, deltas = _in_pieces(block)
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        ending = {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
        return [*events, ending, {"type": "message_stop"}]


def _in_pieces(block):
    if block["type"] == "thinking":
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in ("thinking", "signature")]
        return {"thinking": "", "signature": ""}, deltas
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": text} for text in (block["text"][:3], block["text"][3:])]
    text = json.dumps(block["input"]) if block["input"] else ""
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in (text[:3], text[3:])]


def _content(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _system(body):
    return _content({"content": body.get("system") or []})


def _schema(body):
    return body.get("output_config", {}).get("format", {}).get("schema")


def _part(block):
    if block["type"] == "text":
        return server.text_part(block["text"])
    return server.image_part(block["source"]["media_type"], block["source"]["data"])


def _blocks(body):
    """In the cache's order. Another model, format or way of thinking is another prompt."""
    turns = [block | {"role": message["role"]} for message in body["messages"] for block in _content(message)]
    start = server.fingerprint(body["model"], body.get("output_config"), body.get("thinking", {}).get("budget_tokens"))
    return server.blocks([*body.get("tools", []), *_system(body), *turns], "cache_control", start)


def _signature(body, thought):
    """Binds a thought to all that came before it."""
    return server.fingerprint(_blocks(body | {"output_config": None})[-1].prefix, thought)
