"""What the vendors' batch APIs share: real HTTP, in front of a scripted model server that answers the lines."""

import http.client
import json
import re
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pydantic

from tests.support.agent import Raw
from tests.support.model_server import HANG_UP, error

EXPIRE = object()  # A line that the batch never gets to.
PAGE = 2  # Of a listing, whatever is asked for.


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
        for job in jobs[:PAGE]:
            self._advance(job)
        return jobs[:PAGE], len(jobs) > PAGE


@dataclass
class _Asked:
    query: dict
    headers: dict
    body: bytes


@cache
def adapter(kind):
    return pydantic.TypeAdapter(kind)


def jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in list(lines)[::-1]).encode()


def checked(kind, document):
    kind.model_validate(document)
    return document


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
