"""A webhook receiver on loopback."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = 0


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes
    time: float

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`answers` maps a path to the statuses to give in turn. After those it gives 204."""

    def __init__(self):
        self.answers = {}
        self._posts = []
        self._arrived = threading.Condition()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def posts(self, path):
        return [post for post in self._posts if post.path == path]

    def wait_for(self, path, count):
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.posts(path)) >= count, 60), self.posts(path)
        return self.posts(path)

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def take(self, post):
        with self._arrived:
            script = self.answers.get(post.path)
            status = script.pop(0) if script else 204
            self._posts.append(post)
            self._arrived.notify_all()
        if status == HANG:
            self._closing.wait()
        return status


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        receiver = self.server.receiver
        if status := receiver.take(Post(self.path, dict(self.headers), body, time.time())):
            self.send_response(status)
            self.send_header("Location", f"{receiver.url}/hooks/redirected")
            self.send_header("Content-Length", "0")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
