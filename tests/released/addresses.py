"""Fixed addresses for the scripted servers. An address is part of a fingerprint, and a port would differ every time."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.processes import Shell

AGENT = "http://agent.invalid/"
MODEL = "http://model.invalid/v1"
RECEIVER = "http://receiver.invalid/hook"


@contextmanager
def shell_in(folder, **servers):
    """A shell whose proxy leads NAME.invalid to the server given as NAME."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Proxy) as proxy, closing(Shell(folder)) as shell:
        proxy.places = {f"{name}.invalid": urlsplit(server.url).netloc for name, server in servers.items()}
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        shell.env = {name: value for name, value in shell.env.items() if name.lower() not in ("http_proxy", "no_proxy")}
        shell.env |= {"http_proxy": f"http://127.0.0.1:{proxy.server_port}", "HARDBANK_CHECKPOINT_DAYS": "36500"}
        shell.env |= {"OPENAI_BASE_URL": MODEL, "OPENAI_API_KEY": "sk-scripted"}
        try:
            yield shell
        finally:
            shell.close()
            proxy.shutdown()


class _Proxy(BaseHTTPRequestHandler):
    def do_POST(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"]))
        with suppress(OSError), closing(HTTPConnection(self.server.places[url.hostname])) as connection:
            connection.request("POST", url.path, body, dict(self.headers))
            reply = connection.getresponse()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(reply.read())

    def log_message(self, *_):
        pass
