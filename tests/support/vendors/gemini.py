"""A scripted server of Gemini's generateContent API, with its rules for thought signatures and its implicit cache."""

import base64
import io
import json
import math
import re
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import av
import pydantic
from google.genai import types

from tests.support.vendors import server
from tests.support.vendors.sdk_types import Breach, require
from tests.support.vendors.server import LEAST_CACHED, VendorServer, as_json, endpoint

_CALL = re.compile(r"/v1beta/models/([^:/]+):(streamG|g)enerateContent")
_FINISHES = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
_STATUSES = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_FIELDS = {
    "contents": list[types.Content],
    "systemInstruction": types.Content,
    "tools": list[types.Tool],
    "toolConfig": types.ToolConfig,
    "safetySettings": list[types.SafetySetting],
    "generationConfig": types.GenerationConfig,
}
_FIELDS = {name: pydantic.TypeAdapter(kind) for name, kind in _FIELDS.items()}
UNSIGNED = b"skip_thought_signature_validator"  # Google's word for a call whose reasoning was dropped.


_VIDEO_TYPES = {"video/mp4": "mp4", "video/webm": "webm"}  # Of those that Gemini takes, the ones that we send.


@dataclass
class File:
    name: str
    key: str
    media_type: str
    display_name: str
    data: bytes = field(default=b"", repr=False)

    def finish(self, lifetime, polls):
        self.created, self.expires, self.polls_left, self.seconds = time.time(), time.time() + lifetime, polls, 0
        with suppress(av.FFmpegError), av.open(io.BytesIO(self.data)) as container:
            is_matroska = "matroska" in container.format.name and b"webm" not in self.data[:64]
            if _VIDEO_TYPES.get(self.media_type, "?") in container.format.name and not is_matroska:
                self.seconds = container.duration / 1e6

    @property
    def state(self):
        return "PROCESSING" if self.polls_left > 0 else "ACTIVE" if self.seconds else "FAILED"

    def described(self):
        times = {"createTime": self.created, "expirationTime": self.expires}
        described = {name: datetime.fromtimestamp(at, UTC).isoformat() for name, at in times.items()}
        described |= {"name": self.name, "displayName": self.display_name, "mimeType": self.media_type}
        uri = f"https://files.invalid/v1beta/{self.name}"  # Nothing is ever sent there.
        if self.state == "FAILED":
            described["error"] = {"code": 3, "message": "The file failed to be processed."}
        return described | {"uri": uri, "state": self.state, "sizeBytes": str(len(self.data))}


class Shown(NamedTuple):
    file: File
    start: float
    end: float
    fps: float


class GeminiServer(VendorServer):
    """A Reply whose finish reason is "blocked" stands for a blocked prompt.

    `uploads` lists every file that was finished, and `files` has those that are still held, by name. A script finds
    the video that it is shown in `request.video`. `clips` is False for a server that ignores a video's offsets,
    and `drops_videos` is for one that ignores the video.
    """

    kind, model_name = "gemini", "gemini-3.8-flash"

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        self.script, self.requests, self.drops_videos = lambda request: "A", [], False
        self.uploads, self.files, self._begun = [], {}, {}
        self.lifetime, self.room, self.polls_until_ready, self.clips = 48 * 3600, 20 * 2**30, 1, True
        self.refuse_upload, self.fails = lambda: None, lambda file: False
        self.deleted_by_others = False  # Whether another process is always just ahead in deleting a file.

    def serve(self, request):
        parts = [part for content in request.native["contents"] for part in content["parts"] if "fileData" in part]
        request.video = None
        for part in [] if self.drops_videos else parts:
            file = self._held(_either(part["fileData"], "file_uri").partition("/v1beta/")[2], request.native_headers)
            if not isinstance(file, File):
                return file
            if file.state != "ACTIVE":
                return self.error(400, f"The File {file.name} is not in an ACTIVE state and usage is not allowed.")
            request.video = self._shown(file, part)
        return super().serve(request)

    def _shown(self, file, part):
        """Offsets hold only in static processing."""
        metadata = part.get("videoMetadata", {})
        bounds = metadata if self.clips and part.get("mediaProcessing") == "STATIC" else {}
        start, end = (_either(bounds, name) for name in ("start_offset", "end_offset"))
        end = min(float(end[:-1]), file.seconds) if end else file.seconds
        return Shown(file, float(start[:-1]) if start else 0, end, metadata.get("fps", 1))

    def _held(self, name, headers):
        file = self.files.get(name)
        if file and file.key == self.key_in(headers) and file.expires > time.time():
            return file
        short = name.removeprefix("files/")
        return self.error(403, f"You do not have permission to access the File {short} or it may not exist.")

    def _upload(self, path, headers, body):
        command = headers["x-goog-upload-command"]
        if command == "start":
            if self.key and self.key_in(headers) != self.key:
                return self.bad_key()
            size = int(headers["x-goog-upload-header-content-length"])
            if size + sum(len(file.data) for file in self.files.values()) > self.room:
                return self.error(
                    429, "Quota exceeded for metric: generativelanguage.googleapis.com/file_storage_bytes"
                )
            described = types.File.model_validate(json.loads(body)["file"])
            name = f"files/{uuid.uuid4().hex[:12]}"
            self._begun[name] = File(name, self.key_in(headers), described.mime_type, described.display_name)
            address = {"x-goog-upload-url": f"{self.url}/upload/v1beta/files?upload_id={name}"}
            return self.refuse_upload() or as_json({}, headers=address)
        file = self._begun[parse_qs(urlsplit(path).query)["upload_id"][0]]
        assert int(headers["x-goog-upload-offset"]) == len(file.data)
        file.data += body
        if "finalize" not in command:
            return as_json({}, headers={"x-goog-upload-status": "active"})
        file.finish(self.lifetime, self.polls_until_ready)
        if self.fails(file):
            file.seconds = 0
        self.files[file.name] = file
        self.uploads.append(file)
        return as_json({"file": file.described()}, headers={"x-goog-upload-status": "final"})

    def _file(self, method, name, headers):
        if not isinstance(file := self._held(name, headers), File):
            return file
        if method == "DELETE":
            del self.files[name]
            return self._held(name, headers) if self.deleted_by_others else as_json({})
        file.polls_left -= 1
        return as_json(file.described())

    def route(self, method, path, headers, body):
        if (method, endpoint(path)) == ("POST", "/upload/v1beta/files"):
            return self._upload(path, headers, body)
        if (method, endpoint(path)) == ("GET", "/v1beta/files"):
            return as_json({"files": [file.described() for file in reversed(self.files.values())]})
        if endpoint(path).startswith("/v1beta/files/"):
            return self._file(method, endpoint(path).removeprefix("/v1beta/"), headers)
        if method == "POST" and (call := _CALL.fullmatch(endpoint(path))):
            return self.respond(json.loads(body), headers, path, call[2] != "g")
        if (method, endpoint(path)) == ("GET", "/v1beta/models"):
            return self.listing(headers, {"models": [{"name": f"models/{name}"} for name in self.models or ()]})
        return None

    def key_in(self, headers):
        return headers.get("x-goog-api-key", "")

    def error(self, status, message):
        return as_json(
            {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNAVAILABLE")}}, status
        )

    def bad_key(self):
        return self.error(400, "API key not valid. Please pass a valid API key.")

    def no_quota(self):
        return self.error(429, "Quota exceeded for metric: generate_requests_per_model_per_day, limit: 250")

    def no_model(self):
        return self.error(404, f"models/{self.model_name} is not found for API version v1beta")

    def check(self, body):
        for name, value in body.items():
            require(name in _FIELDS, f'Invalid JSON payload received. Unknown name "{name}"')
            try:
                _FIELDS[name].validate_json(json.dumps(value))
            except pydantic.ValidationError as error:
                raise Breach(f"Invalid JSON payload received. {name}: {error.errors(include_input=False)[0]}") from None
        config, called = body.get("generationConfig", {}), 0
        typed = "responseJsonSchema" not in config or config.get("responseMimeType") == "application/json"
        require(typed, "A response schema needs the mime type application/json")
        for content in body["contents"]:
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            require(content["parts"] and all(content["parts"]), "contents.parts must not be empty")
            results = sum("functionResponse" in part for part in content["parts"])
            require(results == called, "The number of function response parts must equal that of function call parts")
            calls = [part for part in content["parts"] if "functionCall" in part]
            if (called := len(calls)) and self.thinks:
                require("thoughtSignature" in calls[0], "Function call is missing a thought_signature")
                signature = base64.urlsafe_b64decode(calls[0]["thoughtSignature"])
                require(signature in (UNSIGNED, _signature(calls[0])), "Corrupted thought signature.")

    def as_chat(self, body, path):
        system = [server.text_part(part["text"]) for part in body.get("systemInstruction", {}).get("parts", [])]
        messages = [{"role": "system", "content": system}] if system else []
        for content in body["contents"]:
            parts, shown = [part for part in content["parts"] if not part.get("thought")], []
            if content["role"] == "model":
                called = [part["functionCall"] for part in parts if "functionCall" in part]
                calls = [(call["id"], call["name"], json.dumps(call.get("args", {}))) for call in called]
                messages.append(server.assistant_message([part.get("text", "") for part in parts], calls))
                continue
            for part in parts:
                if result := part.get("functionResponse"):
                    text = "\n".join(map(str, result["response"].values()))
                    messages.append(server.tool_messages(result["id"], [server.text_part(text)])[0])
                shown += map(self._part, result.get("parts", []) if result else [part])
            messages += [{"role": "user", "content": shown}] * bool(shown)
        config = body.get("generationConfig", {})
        chat = {"model": _CALL.search(path)[1] if path else self.model_name, "messages": messages}
        chat["max_tokens"] = config.get("maxOutputTokens")
        if declared := [each for tool in body.get("tools", []) for each in tool["functionDeclarations"]]:
            chat["tools"] = [server.as_tool(each["name"], _either(each, "parameters_json_schema")) for each in declared]
        schema = config.get("responseJsonSchema")
        return chat | ({"response_format": server.as_format(schema, schema.get("title"))} if schema else {})

    def _part(self, part):
        if "fileData" in part:
            return server.text_part("[video]")
        if "text" in part:
            return server.text_part(part["text"])
        blob = _either(part, "inline_data")
        return server.image_part(
            _either(blob, "mime_type"), base64.b64encode(base64.urlsafe_b64decode(blob["data"])).decode()
        )

    def use_cache(self, body):
        """Any start that an earlier request shares is read, and writing is free."""
        turns = [part for content in body["contents"] for part in content["parts"]]
        blocks = server.blocks([body.get("tools", []), body.get("systemInstruction", {}), *turns], None)
        read = max((block.tokens for block in blocks if block.prefix in self.cache), default=0)
        self.cache |= {block.prefix for block in blocks if block.tokens >= LEAST_CACHED}
        return blocks[-1].tokens, read, 0

    def reply(self, request, said, total, read, written):
        thoughts = server.REASONING_TOKENS * self.thinks
        usage = {"promptTokenCount": total, "cachedContentTokenCount": read, "thoughtsTokenCount": thoughts}
        usage |= {"candidatesTokenCount": said.output_tokens - thoughts, "totalTokenCount": total + said.output_tokens}
        if video := request.video:
            seconds = video.end - video.start
            counts = {"TEXT": total, "VIDEO": 70 * math.ceil(seconds * video.fps), "AUDIO": round(32 * seconds)}
            usage["promptTokensDetails"] = [{"modality": kind, "tokenCount": count} for kind, count in counts.items()]
            usage["promptTokenCount"] = sum(counts.values())
            usage["totalTokenCount"] = usage["promptTokenCount"] + said.output_tokens
        response = {"responseId": uuid.uuid4().hex, "modelVersion": request.model, "usageMetadata": usage}
        if said.finish_reason == "blocked":
            return response | {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
        calls = [{"functionCall": {"name": name, "args": json.loads(arguments)}} for name, arguments in said.calls]
        parts = [{"text": said.text}] * bool(said.text) + calls
        if parts and self.thinks:
            signed = calls[0] if calls else parts[0]
            signed["thoughtSignature"] = base64.b64encode(_signature(signed)).decode()
        finish = _FINISHES.get(said.finish_reason, said.finish_reason)
        response["candidates"] = [{"content": {"role": "model", "parts": parts}, "finishReason": finish}]
        types.GenerateContentResponse.model_validate_json(json.dumps(response))
        return response

    def events(self, response):
        if "candidates" not in response:
            return [response]
        (candidate,) = response["candidates"]
        chunks = [{"content": {"role": "model", "parts": [part]}} for part in candidate["content"]["parts"]]
        early = response | {"usageMetadata": {"promptTokenCount": response["usageMetadata"]["promptTokenCount"]}}
        last = candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}
        return [*(early | {"candidates": [chunk]} for chunk in chunks), response | {"candidates": [last]}]


def _either(fields, name):
    """The API takes a name in either style, and the SDK uses both."""
    return fields.get(name) or fields.get(re.sub("_(.)", lambda found: found[1].upper(), name))


def _signature(part):
    call = part.get("functionCall", {})
    return bytes.fromhex(server.fingerprint(call.get("name"), call.get("args") or {}))
