"""The console's cookies. No script can read them, and no other site's form sends them."""

from starlette.requests import Request
from starlette.responses import Response

TOKEN = "token"
FORM_KEY = "form"
NOTICE = "notice"
ANSWER = "answer"


def read(request: Request, name: str) -> str:
    return request.cookies.get(_full(request, name), "")


def write(request: Request, response: Response, name: str, value: str, *, path: str = "/") -> None:
    """An empty value removes it. A proxy may have taken the TLS off, which the browser's Origin still shows."""
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        _full(request, name), value, None if value else 0, path=path, secure=secure, httponly=True, samesite="lax"
    )


def _full(request: Request, name: str) -> str:
    """Browsers share cookies between the ports of a host, and two consoles must not sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"hardbank_{name}{port if port.isascii() and port.isdigit() else ''}"
