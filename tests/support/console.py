"""The web console in a real process, and two ways to use it: plain HTTP, and Chromium."""

import html
import http.client
import re
import shutil
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit

import pytest

from tests.support.guarded import ROLES
from tests.support.idle_servers import suspend_unless_used
from tests.support.processes import Shell

MARKUP = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>{{ 7 * 7 }}"
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Chromium's own toolbar is made of web pages, which cost more to draw than ours.
_QUIET += [
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIReloadButton,InitialWebUI,"
    "SpareRendererForSitePerProcess,RenderDocument",
]


def start_console(shell, *arguments):
    running = shell.start("console", "--port", 0, *arguments)
    running.url = running.wait_for(r"The console is at (\S+)/\n")[1]
    return running


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    path: str

    @property
    def html(self):
        return self.body.decode()

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    def link(self, pattern):
        """The address of the first link whose tag matches."""
        tag = next(tag for tag in re.findall(r"<a [^>]*>", self.html) if re.search(pattern, tag))
        return html.unescape(re.search(r'href="([^"]*)"', tag)[1])


class Visitor:
    """A browser with no script. It keeps cookies, follows redirects, and sends the form key that it was given."""

    def __init__(self, url, token=None):
        self.url, self.cookies = url, {}
        self.get("/sign-in")
        if token:
            assert self.post("/sign-in", token=token).path == "/campaigns"

    @property
    def form_key(self):
        return next(value for name, value in self.cookies.items() if name.startswith("hardbank_form"))

    def get(self, path, headers=None, **query):
        return self.send("GET", f"{path}?{urlencode(query)}" if query else path, None, headers)

    def post(self, path, /, headers=None, **fields):
        body = urlencode({"form_key": self.form_key, **fields}, doseq=True)
        return self.send("POST", path, body, {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})})

    def upload(self, path, files, /, **fields):
        """`files` holds a field, a file's name and its bytes for each."""
        boundary = uuid.uuid4().hex
        parts = [(f'"{name}"', str(value).encode()) for name, value in {"form_key": self.form_key, **fields}.items()]
        parts += [(f'"{field}"; filename="{name}"', content) for field, name, content in files]
        body = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n".encode() + content + b"\r\n"
            for name, content in parts
        )
        kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        return self.send("POST", path, body + f"--{boundary}--\r\n".encode(), kind)

    def send(self, method, path, body, headers, *, follow=True):
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items() if value)
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request(method, path, body, {"Cookie": cookies, **(headers or {})})
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read(), path)
        for header in reply.headers.get_all("set-cookie", ()):
            self.cookies |= {name: each.value for name, each in SimpleCookie(header).items()}
        return self.get(reply.headers["location"].partition("#")[0]) if follow and reply.status == 303 else reply


@contextmanager
def chromium():
    """While it is open, this thread can run no other event loop."""
    from playwright.sync_api import expect, sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture(scope="session")
def console(_modelled_server, tmp_path_factory):
    """The URL of a console in front of the server with the scripted model."""
    shell = Shell(tmp_path_factory.mktemp("console"))
    running = start_console(shell, "--server", _modelled_server[0], "--allow-host", "team.example")
    yield running.url
    shell.close()
    running.finish(expect=0)


@dataclass
class Guarded:
    url: str
    tokens: dict
    shell: Shell

    def visitor(self, role=None):
        return Visitor(self.url, self.tokens.get(role))


@pytest.fixture(scope="session")
def guarded_console(tmp_path_factory):
    """A console that runs its own services, and so calls their private socket. They get their tokens through it."""
    shell = Shell(tmp_path_factory.mktemp("guarded-console"))
    running = start_console(shell)
    suspend_unless_used("guarded_console", running)
    first, tokens = Visitor(running.url), {}
    for role in reversed(ROLES):
        tokens[role] = re.search(r"hb_[\w-]+", first.post("/admin/tokens", name=f"{role} person", role=role).text)[0]
    yield Guarded(running.url, tokens, shell)
    shell.close()
    running.finish(expect=0)
