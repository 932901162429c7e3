"""The console's cookies. No script can read them, and no other site's form sends them."""

from starlette.requests import Request
from starlette.responses import Response

TOKEN = "token"
FORM_KEY = "form"
NOTICE = "notice"
ANSWER = "answer"
SKIPPED = "skipped"


def read(request: Request, name: str) -> str:
    return request.cookies.get(_full(request, name), "")


def write(request: Request, response: Response, name: str, value: str, *, path: str = "/") -> None:
    """Sets a cookie, or removes it if the value is empty. Behind a proxy, only the Origin header shows TLS."""
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        _full(request, name), value, None if value else 0, path=path, secure=secure, httponly=True, samesite="lax"
    )


def _full(request: Request, name: str) -> str:
    """The cookie's name with the port in it, since browsers share cookies between the ports of a host."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"hardbank_{name}{port if port.isascii() and port.isdigit() else ''}"
