"""A scripted agent behind real HTTP, which keeps every request that it gets."""

import json
import ssl
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

serving = threading.local()  # In a script, its `connection` is the socket on which the request came.


@dataclass
class Raw:
    """A reply other than 200 with a JSON body."""

    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class ScriptedAgent:
    """`script` takes the request and gives a letter, a JSON body or a Raw."""

    def __init__(self, certificate=None):
        self.script = lambda request: "A"
        self.requests = []
        self.headers = []
        self.paths = []
        self.most_at_once = 0
        self._at_once = 0
        self._allowed = None
        self._changed = threading.Condition()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.agent = self
        if certificate:
            certificate.configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    @property
    def asked(self):
        return Counter(request["question_id"] for request in self.requests)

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

    def serve(self, request, headers):
        with self._changed:
            self.requests.append(request)
            self.headers.append(headers)
            number = len(self.requests)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._allowed is None or number <= self._allowed)
        try:
            reply = self.script(request)
        finally:
            with self._changed:
                self._at_once -= 1
        if isinstance(reply, Raw):
            return reply
        return Raw(body=json.dumps({"answer": reply} if isinstance(reply, str | None) else reply).encode())


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A killed campaign resets its connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        serving.connection = self.connection
        self.server.agent.paths.append(self.path)
        reply = self.server.agent.serve(request, {name.lower(): value for name, value in self.headers.items()})
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass
