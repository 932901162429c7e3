"""The vendors' batch APIs behind real HTTP, each in front of a scripted model server that answers the lines.

What they take and give is checked against the types of the vendors' own SDKs.
"""

import email.parser
import http.client
import json
import re
import sys
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pydantic

from tests.support.agent import Raw
from tests.support.model_server import HANG_UP, error

EXPIRE = object()  # A line that the batch never gets to.
_PAGE = 2  # Of a listing, whatever is asked for.


@dataclass
class Job:
    name: str
    lines: dict  # Requests by their ids.
    path: str  # To which they go.
    label: str = ""
    file: str = ""
    state: str = "running"  # Then "done", "expired", "cancelled" or "refused".
    results: dict = field(default_factory=dict)  # A status and a body, by id.
    created: float = field(default_factory=time.time)
    deleted: bool = False


class BatchServer:
    """A batch ends when it is first asked about, or with `manual` only at `finish`.

    `fault` may give a Raw or HANG_UP for a step, and `spoil` a Raw or EXPIRE for a line's request. The steps are
    check, upload, create, accepted (after the batch exists), status, results, cancel and delete.
    """

    def __init__(self, model_url):
        self.faults = []
        self.reset()
        self._model, self._headers = urlsplit(model_url), {}
        self._held, self._reached = set(), Counter()
        self._changed = threading.Condition()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.vendor = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self._model.path}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()
        assert not self.faults

    @property
    def submitted(self):
        return [request for job in self.jobs if job.state != "refused" for request in job.lines.values()]

    @property
    def sizes(self):
        return [len(job.lines) for job in self.jobs]

    @property
    def holds_nothing(self):
        return not self.files

    def reset(self):
        self.jobs, self.files, self.direct = [], {}, []
        self.manual = False
        self.most_queued = None  # Lines.
        self.fault = lambda step: None
        self.spoil = lambda request: None

    def hold(self, step):
        """Requests that come to this step wait until `release`. Gives how many have come so far."""
        self._held.add(step)
        return self._reached[step]

    def release(self):
        with self._changed:
            self._held.clear()
            self._changed.notify_all()

    def wait_for(self, step, count=1):
        with self._changed:
            assert self._changed.wait_for(lambda: self._reached[step] >= count, 90), step

    def work(self, job, count=None):
        """Answers the first lines of a batch."""
        for name, request in list(job.lines.items())[:count]:
            if name not in job.results and (reply := self.spoil(request)) is not EXPIRE:
                reply = reply or self._forward("POST", job.path, self._headers, json.dumps(request).encode())
                job.results[name] = (reply.status, json.loads(reply.body))

    def finish(self):
        self.manual = False

    def serve(self, method, target, headers, body):
        url = urlsplit(target)
        for pattern, step, handle in self.routes():
            if found := re.fullmatch(pattern, f"{method} {url.path.removeprefix(self._model.path)}"):
                if reply := self._step(step):
                    return reply
                with self._changed:
                    reply = handle(_Asked(dict(parse_qsl(url.query)), headers, body), *found.groups())
                reply = reply if isinstance(reply, Raw) else Raw(body=json.dumps(reply).encode())
                return (step == "create" and reply.status == 200 and self._step("accepted")) or reply
        if method == "POST":
            self.direct.append(body)
        return self._forward(method, target, headers, body)

    def _step(self, step):
        reply = self.fault(step)
        with self._changed:
            self._reached[step] += 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: step not in self._held)
        return reply

    def _forward(self, method, target, headers, body):
        connection = http.client.HTTPConnection(self._model.netloc)
        try:
            connection.request(method, target, body, {k: v for k, v in headers.items() if k != "content-length"})
            reply = connection.getresponse()
            return Raw(
                reply.status, reply.read(), {"Content-Type": reply.getheader("Content-Type", "application/json")}
            )
        finally:
            connection.close()

    def _start(self, asked, name, lines, path, **fields):
        assert len(dict(lines)) == len(lines) > 0
        self._headers = {k: v for k, v in asked.headers.items() if k != "transfer-encoding"}
        queued = len(lines) + sum(len(job.lines) for job in self.jobs if job.state == "running")
        job = Job(name, dict(lines), self._model.path + path, **fields)
        job.state = "refused" if self.most_queued is not None and queued > self.most_queued else "running"
        self.jobs.append(job)
        return job

    def _job(self, name):
        return next((job for job in self.jobs if job.name == name and not job.deleted), None)

    def _get(self, asked, name):
        if (job := self._job(name)) is None:
            return error(404, f"No batch found with id '{name}'")
        self._advance(job)
        return self.describe(job)

    def _advance(self, job):
        if job.state == "running" and not self.manual:
            self.work(job)
            self.end(job, "done" if len(job.results) == len(job.lines) else "expired")

    def _cancel(self, asked, name):
        if (job := self._job(name)).state != "running":
            return error(409, "Cannot cancel a batch that has ended")
        self.end(job, "cancelled")
        return self.describe(job)

    def end(self, job, state):
        job.state = state

    def _page(self, after):
        """The newest first, and whether more follow."""
        jobs = [job for job in self.jobs[::-1] if not job.deleted]
        jobs = jobs[[job.name for job in jobs].index(after) + 1 :] if after else jobs
        for job in jobs[:_PAGE]:
            self._advance(job)
        return jobs[:_PAGE], len(jobs) > _PAGE


@dataclass
class _Asked:
    query: dict
    headers: dict
    body: bytes


@cache
def _adapter(kind):
    return pydantic.TypeAdapter(kind)


def _jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in list(lines)[::-1]).encode()


def _checked(kind, document):
    kind.model_validate(document)
    return document


class OpenAIBatchServer(BatchServer):
    def routes(self):
        return [
            ("POST /files", "upload", self._upload),
            ("GET /files", "check", self._list_files),
            ("GET /files/(.+)/content", "results", lambda asked, name: Raw(body=self.files[name][1])),
            ("DELETE /files/(.+)", "delete", self._delete),
            ("POST /batches", "create", self._create),
            ("GET /batches", "check", self._list),
            ("GET /batches/(.+)", "status", self._get),
            ("POST /batches/(.+)/cancel", "cancel", self._cancel),
        ]

    def describe(self, job):
        from openai.types import Batch

        status = {"running": "in_progress", "done": "completed", "refused": "failed"}.get(job.state, job.state)
        too_many = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached for scripted."}
        good = sum(code == 200 for code, _ in job.results.values())
        document = {
            "id": job.name,
            "object": "batch",
            "completion_window": "24h",
            "created_at": int(job.created),
            "endpoint": job.path,
            "input_file_id": job.file,
            "status": status,
            "metadata": job.label or None,
            "errors": {"data": [too_many]} if job.state == "refused" else None,
            "request_counts": {"total": len(job.lines), "completed": good, "failed": len(job.results) - good},
        }
        ended = job.state not in ("running", "refused")
        held = {"output": good, "error": len(job.lines) - good}
        return _checked(Batch, document | {f"{k}_file_id": f"{k}-{job.name}" for k in held if ended and held[k]})

    def _upload(self, asked):
        form = email.parser.BytesParser().parsebytes(
            f"Content-Type: {asked.headers['content-type']}\r\n\r\n".encode() + asked.body
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        assert parts["purpose"].get_payload() == "batch"
        assert parts["file"].get_filename().endswith(".jsonl")
        self.files[name := f"file-{uuid.uuid4().hex}"] = (
            parts["file"].get_filename(),
            parts["file"].get_payload(decode=True),
        )
        return self._file(name)

    def _file(self, name):
        from openai.types import FileObject

        filename, content = self.files[name]
        fields = {"object": "file", "purpose": "batch", "status": "processed", "created_at": int(time.time())}
        return _checked(FileObject, {"id": name, "filename": filename, "bytes": len(content), **fields})

    def _list_files(self, asked):
        names = [name for name in reversed(self.files) if name.startswith("file-")]
        names = names[names.index(after) + 1 :] if (after := asked.query.get("after")) else names
        return {"object": "list", "data": [self._file(name) for name in names[:_PAGE]], "has_more": len(names) > _PAGE}

    def _delete(self, asked, name):
        return {"id": name, "object": "file", "deleted": True} if self.files.pop(name, None) else error(404)

    def _create(self, asked):
        from openai.types import BatchCreateParams

        given = _adapter(BatchCreateParams).validate_json(asked.body, extra="forbid")
        if given["input_file_id"] not in self.files:
            return error(400, "No such file")
        lines = [json.loads(line) for line in self.files[given["input_file_id"]][1].splitlines()]
        for line in lines:
            assert (line.keys(), line["method"]) == ({"custom_id", "method", "url", "body"}, "POST")
            assert (line["url"], line["body"]["model"]) == (given["endpoint"], lines[0]["body"]["model"])
            assert not line["body"].get("stream")
        requests, path = [(line["custom_id"], line["body"]) for line in lines], given["endpoint"].removeprefix("/v1")
        known = {"label": given.get("metadata"), "file": given["input_file_id"]}
        return self.describe(self._start(asked, f"batch_{uuid.uuid4().hex}", requests, path, **known))

    def _list(self, asked):
        jobs, more = self._page(asked.query.get("after"))
        return {"object": "list", "data": [self.describe(job) for job in jobs], "has_more": more}

    def end(self, job, state):
        job.state, lines = state, {"output": [], "error": []}
        for name in job.lines:
            status, body = job.results.get(name, (None, None))
            unmade = None if status else {"code": f"batch_{state}", "message": "This request was not executed."}
            line = {"custom_id": name, "response": status and {"status_code": status, "body": body}, "error": unmade}
            lines["output" if status == 200 else "error"].append(line)
        self.files |= {f"{kind}-{job.name}": ("out.jsonl", _jsonl(each)) for kind, each in lines.items() if each}


class AnthropicBatchServer(BatchServer):
    @property
    def holds_nothing(self):
        return all(job.deleted or job.state == "refused" for job in self.jobs)

    def routes(self):
        return [
            ("POST /v1/messages/batches", "create", self._create),
            ("GET /v1/messages/batches", "check", self._list),
            ("GET /v1/messages/batches/(.+)/results", "results", self._results),
            ("GET /v1/messages/batches/(.+)", "status", self._get),
            ("POST /v1/messages/batches/(.+)/cancel", "cancel", self._cancel),
            ("DELETE /v1/messages/batches/(.+)", "delete", self._delete),
        ]

    def describe(self, job):
        from anthropic.types.messages import MessageBatch

        ended, created = job.state != "running", datetime.fromtimestamp(job.created, UTC).isoformat()
        counts = Counter(dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0))
        counts.update(self._result(job, name)["type"] if ended else "processing" for name in job.lines)
        document = {
            "id": job.name,
            "type": "message_batch",
            "created_at": created,
            "expires_at": created,
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts,
            "results_url": f"{self.url}/v1/messages/batches/{job.name}/results" if ended else None,
        }
        return _checked(MessageBatch, document)

    def _create(self, asked):
        from anthropic.types.messages.batch_create_params import Request

        assert asked.headers["anthropic-version"]
        (requests,) = json.loads(asked.body).values()
        for each in requests:  # The model server checks the parameters.
            assert each.keys() == Request.__annotations__.keys()
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", each["custom_id"])
            assert not each["params"].get("stream")
        lines = [(each["custom_id"], each["params"]) for each in requests]
        job = self._start(asked, f"msgbatch_{uuid.uuid4().hex}", lines, "/v1/messages")
        job.deleted = job.state == "refused"
        return error(429, "Queue limit reached", headers={"Retry-After": 0}) if job.deleted else self.describe(job)

    def _list(self, asked):
        jobs, more = self._page(asked.query.get("after_id"))
        return {"data": [self.describe(job) for job in jobs], "has_more": more, "last_id": jobs and jobs[-1].name}

    def _result(self, job, name):
        status, body = job.results.get(name, (None, None))
        if status is None:
            return {"type": "expired" if job.state == "expired" else "canceled"}
        if status == 200:
            return {"type": "succeeded", "message": body}
        kind = "invalid_request_error" if status == 400 else "api_error"
        failure = {"type": "error", "error": {"type": kind, "message": body["error"]["message"]}}
        return {"type": "errored", "error": failure}

    def _results(self, asked, name):
        from anthropic.types.messages import MessageBatchIndividualResponse as Line

        job = self._job(name)
        return Raw(body=_jsonl(_checked(Line, {"custom_id": n, "result": self._result(job, n)}) for n in job.lines))

    def _delete(self, asked, name):
        if (job := self._job(name)) is None:
            return error(404)
        if job.state == "running":
            return error(400, "A batch can be deleted only once it has ended")
        job.deleted = True
        return {"id": name, "type": "message_batch_deleted"}


class GeminiBatchServer(BatchServer):
    @property
    def holds_nothing(self):
        return not self.files and all(job.deleted for job in self.jobs)

    def routes(self):
        return [
            ("POST /upload/v1beta/files", "upload", self._upload),
            ("DELETE /v1beta/(files/.+)", "delete_file", self._delete_file),
            ("POST /v1beta/(models/.+):batchGenerateContent", "create", self._create),
            ("GET /v1beta/batches", "check", self._list),
            ("GET /v1beta/(batches/.+)", "status", self._get),
            ("POST /v1beta/(batches/.+):cancel", "cancel", self._cancel),
            ("DELETE /v1beta/(batches/.+)", "delete", self._delete),
            ("GET /v1beta/(files/.+):download", "redirect", self._redirect),
            ("GET /download/v1beta/files/batch-(.+):download", "results", self._results),
        ]

    def describe(self, job):
        from google.genai import batches, types

        state = {"running": "RUNNING", "done": "SUCCEEDED"}.get(job.state, job.state.upper())
        batch = {"displayName": job.label, "state": f"BATCH_STATE_{state}"}
        batch["batchStats"] = {"requestCount": str(len(job.lines)), "successfulRequestCount": str(len(job.results))}
        if job.state != "running" and job.results:
            batch["output"] = {"responsesFile": job.name.replace("batches/", "files/batch-")}
        operation = {"name": job.name, "metadata": batch}
        read = types.BatchJob.model_validate(batches._BatchJob_from_mldev(operation))
        assert (read.display_name, read.done) == (job.label, job.state != "running")
        assert bool(read.dest and read.dest.file_name) == ("output" in batch)
        return operation

    def _upload(self, asked):
        from google.genai import types

        command = asked.headers["x-goog-upload-command"]
        if command == "start":
            assert asked.headers["x-goog-upload-protocol"] == "resumable"
            name = types.File.model_validate(json.loads(asked.body)["file"]).name
            assert re.fullmatch(r"files/[a-z0-9][a-z0-9-]{0,38}[a-z0-9]", name)
            query = f"upload_id={name}&size={asked.headers['x-goog-upload-header-content-length']}"
            return Raw(body=b"{}", headers={"X-Goog-Upload-URL": f"{self.url}/upload/v1beta/files?{query}"})
        assert (command, asked.headers["x-goog-upload-offset"]) == ("upload, finalize", "0")
        assert len(asked.body) == int(asked.query["size"])
        self.files[name := asked.query["upload_id"]] = asked.body
        document = json.dumps({"file": {"name": name, "state": "ACTIVE"}}).encode()
        return Raw(body=document, headers={"X-Goog-Upload-Status": "final"})

    def _delete_file(self, asked, name):
        return {} if self.files.pop(name, None) else error(403, "You do not have permission, or it may not exist")

    def _create(self, asked, model):
        from google.genai import batches, types

        given = json.loads(asked.body)["batch"]
        label, file = given["displayName"], given["inputConfig"]["fileName"]
        assert given["inputConfig"] == batches._BatchJobSource_to_mldev(None, types.BatchJobSource(file_name=file))
        if file not in self.files:
            return error(400, "No such file")
        lines = [(line["key"], line["request"]) for line in map(json.loads, self.files[file].splitlines())]
        job = self._start(asked, f"batches/{uuid.uuid4().hex}", lines, f"/v1beta/{model}:generateContent", label=label)
        job.deleted = job.state == "refused"
        return error(429, "Resource exhausted", headers={"Retry-After": 0}) if job.deleted else self.describe(job)

    def _list(self, asked):
        jobs, more = self._page(asked.query.get("pageToken"))
        page = {"operations": [self.describe(job) for job in jobs], "nextPageToken": more and jobs[-1].name}
        return {name: value for name, value in page.items() if value}

    def _redirect(self, asked, name):
        return Raw(302, b"{}", {"Location": f"{self.url}/download/v1beta/{name}:download?alt=media"})

    def _results(self, asked, name):
        assert asked.query["alt"] == "media"
        lines = [
            {"key": key, "response": body}
            if status == 200
            else {"key": key, "error": {"code": 3 if status == 400 else 13, "message": body["error"]["message"]}}
            for key, (status, body) in self._job(f"batches/{name}").results.items()
        ]
        return Raw(body=_jsonl(lines))

    def _delete(self, asked, name):
        if job := self._job(name):
            job.deleted = True
        return {} if job else error(404)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A killed campaign resets its connections. Anything else is a request that broke a rule."""
        if not isinstance(sys.exception(), OSError):
            self.vendor.faults.append(sys.exception())
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        assert "Transfer-Encoding" not in self.headers
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        if (reply := self.server.vendor.serve(self.command, self.path, headers, body)) is HANG_UP:
            self.close_connection = True
            return
        with suppress(OSError):
            self.send_response_only(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(reply.body),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
