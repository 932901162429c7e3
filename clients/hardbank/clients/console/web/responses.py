"""Pages and redirects."""

import base64
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hardbank.clients.console.templating import templates
from hardbank.clients.console.web import cookies

_NOTICE_BYTES = 2400  # In base64, that still fits in a cookie.


def is_scripted(request: Request) -> bool:
    """Whether our script sent it, and so will show the outcome in the page that is open."""
    return "hardbank-script" in request.headers


def page(request: Request, template: str, values: Mapping[str, object], status: int = 200) -> Response:
    known_key = cookies.read(request, cookies.FORM_KEY)
    key = known_key or secrets.token_urlsafe(32)
    notices = [] if is_scripted(request) else _notices(request)
    user = getattr(request.state, "context", None)
    html = templates().get_template(template).render(values, request=request, user=user, key=key, notices=notices)
    response = HTMLResponse(html, status)
    if not known_key:
        cookies.write(request, response, cookies.FORM_KEY, key)
    if notices:
        cookies.write(request, response, cookies.NOTICE, "")
    return response


def go_to(request: Request, path: str, notices: Sequence[str] = ()) -> Response:
    """Redirects to a page that shows the notices once. All but the first are warnings."""
    response = Response(None, 204, {"location": path}) if is_scripted(request) else RedirectResponse(path, 303)
    if notices:
        text = "\n".join(" ".join(notice.split()) for notice in notices).encode(errors="replace")
        cut = text if len(text) <= _NOTICE_BYTES else text[:_NOTICE_BYTES] + "…".encode()
        cookies.write(request, response, cookies.NOTICE, base64.urlsafe_b64encode(cut).decode().rstrip("="))
    return response


def _notices(request: Request) -> list[str]:
    with suppress(ValueError):
        text = base64.urlsafe_b64decode(cookies.read(request, cookies.NOTICE) + "==")
        return text.decode(errors="ignore").splitlines()
    return []
