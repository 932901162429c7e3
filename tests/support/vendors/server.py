"""What the vendors' scripted servers share.

A request is checked against the vendor's rules, and then reaches the script as a chat completions Request, with the
vendor's own body in `native`. The script's reply goes back in the vendor's form, after some signed reasoning.
"""

import hashlib
import json
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support import model_server
from tests.support.agent import Raw
from tests.support.model_server import HANG_UP, IMAGE_TOKENS, ModelServer, Request
from tests.support.vendors.sdk_types import Breach

REASONING_TOKENS = 20
LEAST_CACHED = 1024
# A field of each of our schemas that none of the later ones has.
_SCHEMAS = {"action": "Action", "right_options": "Check", "grounding": "CriticReply", "options": "QuestionReply"}
_SCHEMAS |= {"evidence": "MirrorReply", "conclusion": "AnalysisReply", "trend": "NarrativeReply", "answer": "Choice"}


@dataclass
class Said:
    """A script's reply. Calls are pairs of a name and arguments as JSON text."""

    text: str
    calls: list
    finish_reason: str
    output_tokens: int


@dataclass
class Block:
    """A part of a prompt, as a cache sees it."""

    prefix: str  # A hash of all up to its end.
    tokens: int  # Likewise.
    marked: bool


class VendorServer(ModelServer):
    """`breaches` lists the broken rules. `bills` has each reply's input, read, written and output tokens, preflight
    apart. `thinks` turns reasoning on and off, and `edit_events` may change a stream's events before they are sent.
    """

    kind = ""  # The provider's.
    model_name = ""  # One that the provider's library knows.
    suffix = ""  # Of the base URL.

    def __init__(self):
        super().__init__()
        self._server.RequestHandlerClass = _Handler
        self.url = self.url.removesuffix("/v1") + self.suffix
        self.thinks = True
        self.edit_events = lambda events: events
        self.breaches, self.bills, self.cache = [], [], set()
        self.lock = threading.Lock()

    @property
    def spec(self):
        return f"{self.kind}:{self.model_name}"

    def route(self, method, path, headers, body):
        """Gives a Raw, or HANG_UP. `path` has its query."""
        raise NotImplementedError

    def answer(self, body, headers, path=""):
        """The vendor's whole reply to a request's body, as a dict. Or else a Raw error, or HANG_UP."""
        try:
            self.check(body)
            key = {"authorization": f"Bearer {self.key_in(headers)}"}
            request = Request(self.as_chat(body, path), headers | key, path)
        except Breach as breach:
            self.breaches.append(str(breach))
            return self.error(400, str(breach))
        request.native, request.native_headers = body, headers
        reply = self.serve(request)
        if reply is HANG_UP or reply.status != 200:
            return reply if reply is HANG_UP else self._as_own_error(reply)
        document = json.loads(reply.body)
        (choice,) = document["choices"]
        calls = [
            (call["function"]["name"], call["function"]["arguments"])
            for call in choice["message"].get("tool_calls", [])
        ]
        output = document.get("usage", {}).get("completion_tokens", 1) + REASONING_TOKENS * self.thinks
        said = Said(choice["message"]["content"] or "", calls, choice["finish_reason"], output)
        with self.lock:
            total, read, written = self.use_cache(body)
            if request not in self.preflights:
                self.bills.append({"input": total, "read": read, "written": written, "output": output})
        return self.reply(request, said, total, read, written)

    def respond(self, body, headers, path, stream):
        reply = self.answer(body, headers, path)
        if not isinstance(reply, dict):
            return reply
        if not stream:
            return as_json(reply)
        named = [
            (f"event: {each['type']}\n" if "type" in each else "", each)
            for each in self.edit_events(self.events(reply))
        ]
        text = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in named)
        return Raw(200, text.encode(), {"Content-Type": "text/event-stream"})

    def listing(self, headers, document):
        refused = self.key and self.key_in(headers) != self.key
        return self.bad_key() if refused else as_json(document)

    def _as_own_error(self, reply):
        """A script gives errors in OpenAI's shape. Any other body goes as it is."""
        try:
            error = json.loads(reply.body)["error"]
        except (ValueError, KeyError, TypeError):
            return reply
        if "status" in error or b'"type": "error"' in reply.body:
            return reply
        own = {"invalid_api_key": self.bad_key, "insufficient_quota": self.no_quota, "model_not_found": self.no_model}
        raw = own[error["code"]]() if error.get("code") in own else self.error(reply.status, error["message"])
        return Raw(raw.status, raw.body, raw.headers | reply.headers)


def as_json(document, status=200, headers=None):
    return Raw(status, json.dumps(document).encode(), {"Content-Type": "application/json", **(headers or {})})


def image_part(media_type, data):
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def text_part(text):
    return {"type": "text", "text": text}


def tool_messages(call_id, parts):
    """A tool's result as chat completions has it, and its images, which only the user may show there."""
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    return {"role": "tool", "tool_call_id": call_id, "content": text}, [p for p in parts if p["type"] != "text"]


def assistant_message(texts, calls):
    """Calls are triples of an id, a name and arguments as JSON text."""
    listed = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": text}} for id_, name, text in calls
    ]
    return {"role": "assistant", "content": "".join(texts) or None} | ({"tool_calls": listed} if listed else {})


def as_tool(name, schema):
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def as_format(schema, name=None):
    """Where a vendor takes no name, it is told from the fields."""
    return {"type": "json_schema", "json_schema": {"name": name or _schema_name(schema), "schema": schema}}


def _schema_name(schema):
    return next((name for field, name in _SCHEMAS.items() if field in schema["properties"]), None)


def fingerprint(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def blocks(parts, mark, start=""):
    """Takes the parts of a prompt in order. `mark` is the key of a cache point, which is no part of the content."""
    found, prefix, tokens = [], start, 0
    for part in parts:
        plain = without(part, mark)
        prefix, tokens = fingerprint(prefix, plain), tokens + _tokens(plain)
        found.append(Block(prefix, tokens, plain != part))
    return found


def without(value, key):
    if isinstance(value, dict):
        return {name: without(inner, key) for name, inner in value.items() if name != key}
    return [without(inner, key) for inner in value] if isinstance(value, list | tuple) else value


def _tokens(value):
    if isinstance(value, dict):
        if value.get("type") in ("image", "input_image") or "inlineData" in value:
            return IMAGE_TOKENS
        hidden = ("signature", "thoughtSignature", "encrypted_content", "type", "role")
        return sum(_tokens(inner) for name, inner in value.items() if name not in hidden)
    return sum(map(_tokens, value)) if isinstance(value, list) else -(-len(str(value)) // 4)


def endpoint(path):
    """The path without its query, and without the server's own first part."""
    return "/" + urlsplit(path).path.split("/", 2)[2]


class _Handler(model_server._Handler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.model.route(self.command, self.path, headers, body) or Raw(404, b"404 page not found")
        if reply is HANG_UP:
            self.close_connection = True
        else:
            self._send(reply)

    do_GET = do_DELETE = do_POST
