"""A scripted OpenAI-compatible server behind real HTTP, which keeps every request that it gets."""

import base64
import email
import io
import json
import sys
import threading
import uuid
import wave
from array import array
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import PIL.Image

from hardbank.shared.models.preflight import MARKER, TAG
from tests.support.agent import Raw, serving

IMAGE_TOKENS = 100
HANG_UP = object()  # A reply that closes the connection without a word.
# A field of each reply that none of the later ones has.
_REPLIES = {
    "distractors": "RepairReply",
    "right_options": "Check",
    "grounding": "CriticReply",
    "options": "QuestionReply",
    "evidence": "MirrorReply",
}


class Request:
    """One request. `body` is its JSON, and the rest reads it."""

    def __init__(self, body, headers=None, path=""):
        self.body, self.headers, self.path = body, headers or {}, path
        self.model, self.messages = body["model"], body["messages"]

    def __repr__(self):
        return f"Request({self.text!r}, {len(self.jpegs)} images)"

    def parts(self, role=None):
        """Texts as str and images as JPEG bytes, in order."""
        return [part for message in self.messages if role in (None, message["role"]) for part in _parts(message)]

    def text_of(self, role):
        return "\n".join(part for part in self.parts(role) if isinstance(part, str))

    @property
    def text(self):
        return self.text_of(None)

    @property
    def last_text(self):
        return "\n".join(part for part in _parts(self.messages[-1]) if isinstance(part, str))

    @property
    def jpegs(self):
        return [part for part in self.parts() if isinstance(part, bytes)]

    @property
    def images(self):
        return [_decoded(jpeg) for jpeg in self.jpegs]

    @property
    def captioned_images(self):
        """Each decoded image, after the text that comes just before it."""
        parts = self.parts()
        return [
            (before if isinstance(before, str) else "", _decoded(part))
            for before, part in zip(["", *parts], parts, strict=False)
            if isinstance(part, bytes)
        ]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def schema(self):
        """The name of the pydantic model that was asked for, at once or after exploring, or None."""
        tools = {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools", [])}
        name, fields = self._format.get("name"), tools.get("submit", {}).get("parameters", {}).get("properties", {})
        fields = self._format["schema"]["properties"] if name == "Action" else fields
        return next((reply for field, reply in _REPLIES.items() if field in fields), name)

    @property
    def may_explore(self):
        return bool(self.tools) or self._format.get("name") == "Action"

    @property
    def _format(self):
        return self.body.get("response_format", {}).get("json_schema", {})

    @property
    def step(self):
        """How many replies of the model the history holds."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def tokens(self):
        tools = json.dumps(self.body["tools"]) if "tools" in self.body else ""
        return 1 + len(self.text + tools) // 4 + IMAGE_TOKENS * len(self.jpegs)


class Recording:
    """One request for a transcription: its form's `fields`, and its file's `samples` at `rate`."""

    def __init__(self, content_type, body):
        form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        self.file_name = parts["file"].get_filename()
        with wave.open(io.BytesIO(parts.pop("file").get_payload(decode=True))) as wav:
            self.rate, self.samples = wav.getframerate(), array("h", wav.readframes(wav.getnframes()))
        self.fields = {name: part.get_payload(decode=True).decode() for name, part in parts.items()}


class Reply:
    """A completion. `message` adds fields to its message, and `usage` replaces the counts ({} for none)."""

    def __init__(self, content=None, finish_reason="stop", *, usage=None, **message):
        self.message = {"role": "assistant", "content": content, **message}
        self.finish_reason, self.usage = finish_reason, usage


def tool_call(name, /, **arguments):
    return tool_calls((name, arguments))


def tool_calls(*calls):
    """Takes pairs of a name and its arguments, which go as they are if they are a string."""
    functions = [{"name": name, "arguments": _as_text(arguments)} for name, arguments in calls]
    listed = [{"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": each} for each in functions]
    return Reply(None, "tool_calls", tool_calls=listed)


def error(status, message="scripted failure", *, headers=None, **fields):
    """In OpenAI's shape. `fields` are such as code, type and param."""
    return Raw(status, json.dumps({"error": {"message": message, **fields}}).encode(), headers or {})


def outage():
    """A 503 that costs a try and no time."""
    return error(503, "Service unavailable", headers={"Retry-After": 0})


def spent_quota():
    return error(429, "You exceeded your current quota.", code="insufficient_quota")


def in_turn(*replies):
    """A script that gives these replies in order, and then keeps giving the last."""
    left, lock = list(replies), threading.Lock()

    def script(request):
        with lock:
            return left.pop(0) if len(left) > 1 else left[0]

    return script


class ModelServer:
    """`script` takes a Request and gives text, a dict (sent as JSON text), a Reply, a Raw or HANG_UP.

    Preflight is answered without the script and kept in `preflights`, not in `requests`. These hold for both:
    `refuse` may give a Raw in place of any reply; `key` and `models`, if set, are the only ones taken; with
    `drops_tools` the tools go unseen, as do all but the last `keeps_images` images; `counts` turns usage on and off;
    past `context` tokens the oldest messages go unseen, but for the system's and the last, as with Ollama.
    A request for a stream gets one, in pieces of a few characters.
    """

    def __init__(self, tls=None):
        self.reasoning = dict  # Gives more fields for each reply's message.
        self.script = lambda request: "A"
        self.refuse = lambda request: None
        self.transcribe = lambda recording: {"text": ""}  # Takes a Recording, and gives a dict or a Raw.
        self.key = self.models = self.keeps_images = self.context = None
        self.drops_tools = False
        self.reads_images = self.counts = True
        self.requests, self.preflights = [], []
        self.input_tokens = self.output_tokens = 0  # Billed, preflight apart.
        self.most_at_once = self.at_once = 0
        self._allowed = None
        self._changed = threading.Condition()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        # Ports come round again, and stored replies are reused by address, so each server has a path of its own.
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}/{uuid.uuid4().hex[:8]}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def hold_after(self, count):
        """Answers this many requests in all, and leaves later ones waiting until `release`."""
        with self._changed:
            self._allowed = count
            self._changed.notify_all()

    def release(self):
        self.hold_after(None)

    def wait_for(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= count, 90), f"{len(self.requests)} of {count}"

    def serve(self, request):
        if TAG in request.text_of("system"):
            self.preflights.append(request)
            seen = self._as_seen(request)
            return self._refusal(request) or self._completion(seen, self._pass_preflight(seen), billed=False)
        with self._changed:
            self.requests.append(request)
            number = len(self.requests)
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._allowed is None or number <= self._allowed)
        try:
            seen = self._as_seen(request)
            reply = self._refusal(request) or self.script(seen)
        finally:
            with self._changed:
                self.at_once -= 1
        return reply if isinstance(reply, Raw) or reply is HANG_UP else self._completion(seen, reply, billed=True)

    def _refusal(self, request):
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
        if self.models and request.model not in self.models:
            return error(404, f"The model `{request.model}` does not exist", code="model_not_found")
        return _breach(request.messages) or self.refuse(request)

    def _as_seen(self, request):
        if not self.drops_tools and self.keeps_images is None and self.context is None:
            return request
        body = json.loads(json.dumps(request.body))
        if self.drops_tools:
            body.pop("tools", None)
        lists = [message["content"] for message in body["messages"] if isinstance(message["content"], list)]
        images = [(parts, part) for parts in lists for part in parts if part["type"] == "image_url"]
        for parts, part in images[::-1][len(images) if self.keeps_images is None else self.keeps_images :]:
            parts.remove(part)
        while self.context and Request(body).tokens > self.context:
            if not (earlier := [message for message in body["messages"][:-1] if message["role"] != "system"]):
                break
            body["messages"].remove(earlier[0])
        return Request(body, request.headers, request.path)

    def _pass_preflight(self, request):
        if request.tools:
            return tool_call(request.tools[0], ready=True)
        if request.jpegs and "What number" in request.last_text:
            darkest, lightest = request.images[0].convert("L").getextrema()
            return MARKER if self.reads_images and lightest - darkest > 128 else "I see no number."
        return {"ready": True}

    def _completion(self, request, reply, *, billed):
        reply = reply if isinstance(reply, Reply) else Reply(_as_text(reply))
        usage = reply.usage
        if usage is None and self.counts:
            usage = {"prompt_tokens": request.tokens, "completion_tokens": len(json.dumps(reply.message)) // 4 - 7}
        if billed and usage:
            with self._changed:
                self.input_tokens += usage.get("prompt_tokens", 0)
                self.output_tokens += usage.get("completion_tokens", 0)
        choice = {"index": 0, "message": reply.message | self.reasoning(), "finish_reason": reply.finish_reason}
        body = {"id": f"chatcmpl-{uuid.uuid4().hex}", "model": request.model, "choices": [choice]}
        if request.body.get("stream"):
            return _streamed(body, usage if request.body.get("stream_options", {}).get("include_usage") else None)
        return Raw(body=json.dumps(body | ({"usage": usage} if usage else {})).encode())


def events(*documents):
    """A stream of server-sent events."""
    lines = [": keep-alive", *(f"data: {_as_text(each)}" for each in documents), ""]
    return Raw(body="\r\n\r\n".join(lines).encode(), headers={"Content-Type": "text/event-stream"})


def _streamed(body, usage):
    def pieces(text):
        return [text[at : at + 5] for at in range(0, len(text), 5)]

    (choice,) = body["choices"]
    deltas = []
    for name, value in choice["message"].items():
        if name == "tool_calls":
            for index, call in enumerate(value):
                deltas.append({name: [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
                more = pieces(call["function"]["arguments"])
                deltas += [{name: [{"index": index, "function": {"arguments": piece}}]} for piece in more]
        else:
            deltas += [{name: piece} for piece in (pieces(value) if value and isinstance(value, str) else [value])]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": choice["finish_reason"]}]
    counts = [body | {"choices": [], "usage": usage}] if usage else []
    return events(*(body | {"choices": [each]} for each in choices), *counts, "[DONE]")


def _breach(messages):
    """OpenAI's rules for a history: each tool call has its result next, and only the user shows images."""
    open_calls = []
    for message in messages:
        if message["role"] != "user" and any(isinstance(part, bytes) for part in _parts(message)):
            return error(400, "Image URLs are only allowed for messages with role 'user'")
        if message["role"] == "tool":
            if message.get("tool_call_id") not in open_calls:
                return error(400, "A message with role 'tool' must answer a preceding call")
            open_calls.remove(message["tool_call_id"])
        elif open_calls:
            break
        else:
            open_calls = [call["id"] for call in message.get("tool_calls", [])]
    return error(400, f"No result follows the calls {open_calls}") if open_calls else None


def _parts(message):
    content = message.get("content") or []
    if isinstance(content, str):
        return [content]
    return [
        part["text"] if part["type"] == "text" else base64.b64decode(part["image_url"]["url"].partition(",")[2])
        for part in content
    ]


def _decoded(jpeg):
    return PIL.Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB")


def _as_text(value):
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A killed campaign resets its connections. Anything else is a fault in a script, and is printed."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        model, reply = self.server.model, Raw(404, b"404 page not found")
        if model.key and self.headers["Authorization"] != f"Bearer {model.key}":
            reply = error(401, "Incorrect API key provided", code="invalid_api_key")
        elif model.models and self.path.endswith("/v1/models"):
            reply = Raw(200, json.dumps({"data": [{"id": name} for name in model.models]}).encode())
        self._send(reply)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            return
        serving.connection = self.connection
        if self.path.partition("?")[0].endswith("/v1/chat/completions"):
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = self.server.model.serve(Request(json.loads(body), headers, self.path))
        elif self.path.endswith("/v1/audio/transcriptions"):
            reply = self.server.model.transcribe(Recording(self.headers["Content-Type"], body))
            reply = reply if isinstance(reply, Raw) else Raw(body=json.dumps(reply).encode())
        else:
            reply = Raw(404, b"404 page not found")
        if reply is HANG_UP:
            self.close_connection = True
        else:
            self._send(reply)

    def _send(self, reply):
        with suppress(OSError):
            self.send_response_only(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass
