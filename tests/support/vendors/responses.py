"""A scripted server of OpenAI's Responses API, with its rules for reasoning, strict schemas and the prompt cache."""

import json
import uuid

from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from tests.support.vendors import server
from tests.support.vendors.sdk_types import check, check_strict, require
from tests.support.vendors.server import LEAST_CACHED, VendorServer, as_json, endpoint

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponsesServer(VendorServer):
    """`stored` lists the requests that OpenAI would have kept. It also takes Azure's header for the key."""

    kind, model_name, suffix = "openai-responses", "gpt-5.6-terra", "/v1"

    def __init__(self):
        super().__init__()
        self.stored = []

    def route(self, method, path, headers, body):
        if (method, endpoint(path)) == ("POST", "/v1/responses"):
            request = json.loads(body)
            return self.respond(request, headers, path, request.get("stream"))
        if (method, endpoint(path)) == ("GET", "/v1/models"):
            return self.listing(headers, {"data": [{"id": name} for name in self.models or ()]})
        return None

    def key_in(self, headers):
        return headers.get("api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def error(self, status, message, **fields):
        return as_json({"error": {"message": message, "type": "invalid_request_error", **fields}}, status)

    def _as_own_error(self, reply):
        return reply

    def bad_key(self):
        return self.error(401, "Incorrect API key provided", code="invalid_api_key")

    def check(self, body):
        check({name: body[name] for name in body.keys() - {"stream"}}, ResponseCreateParamsBase)
        if body.get("store", True):
            self.stored.append(body)
        reasons = not body["model"].startswith("gpt-4") and body.get("reasoning", {}).get("effort") != "none"
        require(
            not (reasons and "temperature" in body),
            "Unsupported parameter: 'temperature' is not supported with this model.",
        )
        require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': integer below minimum value.")
        require(len(body.get("prompt_cache_key", "")) <= 64, "Invalid 'prompt_cache_key': string too long.")
        require(body.get("truncation", "disabled") == "disabled", "The start of the prompt would be dropped.")
        for holder in (*body.get("tools", []), body.get("text", {}).get("format", {})):
            check_strict(holder)
        self._check_items(body["input"])

    def _check_items(self, items):
        """An item that keeps its id must follow its reasoning, which must be whole, and a message keeps its phase."""
        reasoning = set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind, _, turn = item.get("id", "").partition("_")
            turn = turn.partition("-")[0]
            if kind == "rs":
                require(item.get("encrypted_content"), f"Item '{item['id']}' not found. Items are not persisted.")
                require(
                    item["encrypted_content"] == server.fingerprint(turn),
                    "The encrypted content could not be verified.",
                )
                led_on = following.get("type") == "function_call" or following.get("role") == "assistant"
                require(led_on, f"Item '{item['id']}' was provided without its required following item.")
                reasoning.add(turn)
            elif kind in ("fc", "msg"):
                require(
                    not self.thinks or turn in reasoning, f"Item '{item['id']}' lacks its required 'reasoning' item."
                )
                require(kind == "fc" or item.get("phase"), f"Item '{item['id']}' has lost its phase.")

    def as_chat(self, body, path):
        messages, shown = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else [], []
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "function_call_output":
                result, images = server.tool_messages(item["call_id"], _parts(item["output"]))
                messages.append(result)
                shown += images
                continue
            if shown:
                messages.append({"role": "user", "content": shown})
                shown = []
            if kind == "function_call" or item.get("role") == "assistant":
                texts = [part["text"] for part in _parts(item.get("content", []))]
                calls = [(item["call_id"], item["name"], item["arguments"])] if kind == "function_call" else []
                message = server.assistant_message(texts, calls)
                if calls and messages[-1]["role"] == "assistant":
                    messages[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
                else:
                    messages.append(message)
            elif kind == "message":
                messages.append(
                    {"role": item["role"].replace("developer", "system"), "content": _parts(item["content"])}
                )
        messages += [{"role": "user", "content": shown}] * bool(shown)
        chat = {"model": body["model"], "messages": messages, "max_tokens": body["max_output_tokens"]}
        if tools := body.get("tools"):
            chat["tools"] = [server.as_tool(tool["name"], tool["parameters"]) for tool in tools]
        form = body.get("text", {}).get("format")
        return chat | ({"response_format": server.as_format(form["schema"], form["name"])} if form else {})

    def use_cache(self, body):
        """As from GPT-5.6: an entry ends at a breakpoint, and is found only by a breakpoint in the same place."""
        parts = [body.get("tools", []), body.get("text", {}), body.get("instructions", "")]
        for item in body["input"]:
            content = item.get("content", item.get("output"))
            is_prompt = content is not None and item.get("role") != "assistant" and item.get("type") != "reasoning"
            parts += (
                ([{"type": "input_text", "text": content}] if isinstance(content, str) else content)
                if is_prompt
                else [item]
            )
        blocks = server.blocks(parts, "prompt_cache_breakpoint", body["model"])
        blocks[-1].marked |= body.get("prompt_cache_options", {}).get("mode") != "explicit"
        points = [block for block in blocks if block.marked and block.tokens >= LEAST_CACHED]
        read = max((block.tokens for block in points if block.prefix in self.cache), default=0)
        self.cache |= {block.prefix for block in points[-4:]}
        return blocks[-1].tokens, read, points[-1].tokens - read if points else 0

    def reply(self, request, said, total, read, written):
        turn, done = uuid.uuid4().hex[:12], {"status": "completed"}
        output = [
            {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": server.fingerprint(turn)}
        ]
        output *= self.thinks
        if said.text:
            content = [{"type": "output_text", "text": said.text, "annotations": []}]
            phase = "commentary" if said.calls else "final_answer"
            output.append(
                {"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": content, "phase": phase} | done
            )
        for at, (name, arguments) in enumerate(said.calls):
            ids = {"id": f"fc_{turn}-{at}", "call_id": f"call_{turn}{at}"}
            output.append({"type": "function_call", "name": name, "arguments": arguments} | ids | done)
        usage = {"input_tokens": total, "output_tokens": said.output_tokens, "total_tokens": total + said.output_tokens}
        usage["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
        usage["output_tokens_details"] = {"reasoning_tokens": server.REASONING_TOKENS * self.thinks}
        response = {"id": f"resp_{turn}", "object": "response", "created_at": 1, "model": request.model, **done}
        response |= {"output": output, "usage": usage, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        if reason := _INCOMPLETE.get(said.finish_reason):
            response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        Response.model_validate(response)
        return response

    def events(self, response):
        opening = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events = [{"type": "response.created", "response": opening}]
        for index, item in enumerate(response["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            begun = {"reasoning": {"encrypted_content": "partial"}, "message": {"content": []}}.get(
                item["type"], {"arguments": ""}
            )
            events.append({"type": "response.output_item.added", "output_index": index, "item": item | begun})
            if item["type"] == "message":
                text, place = item["content"][0]["text"], place | {"content_index": 0, "logprobs": []}
                events += [
                    {"type": "response.output_text.delta", "delta": each, **place} for each in (text[:3], text[3:])
                ]
                events.append({"type": "response.output_text.done", "text": text, **place})
            elif item["type"] == "function_call":
                events.append({"type": "response.function_call_arguments.delta", "delta": item["arguments"], **place})
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        events.append({"type": f"response.{response['status']}", "response": response})
        return [event | {"sequence_number": at} for at, event in enumerate(events)]


def _parts(content):
    if isinstance(content, str):
        return [server.text_part(content)]
    return [
        server.text_part(part["text"])
        if "text" in part
        else {"type": "image_url", "image_url": {"url": part["image_url"]}}
        for part in content
    ]
