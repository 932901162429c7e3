"""Puts the pages together, and turns errors into pages."""

from collections.abc import Iterable

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from hardbank.clients.console.pages import (
    admin,
    analysis,
    banks,
    calibrations,
    campaigns,
    corrections,
    downloads,
    history,
    media,
    questions,
    reviews,
    sign_in,
    start,
)
from hardbank.clients.console.services import Pool
from hardbank.clients.console.templating import SHARED_STATIC, STATIC
from hardbank.clients.console.web import responses
from hardbank.clients.console.web.forms import FieldError
from hardbank.clients.console.web.links import here, link
from hardbank.clients.console.web.security import SecurityMiddleware
from hardbank.clients.console.web.uploads import UnconfirmedError
from hardbank.shared import wording
from hardbank.shared.errors import HardbankError, UnauthenticatedError, UnavailableError

PAGES = (
    sign_in,
    start,
    campaigns,
    calibrations,
    questions,
    analysis,
    downloads,
    reviews,
    media,
    history,
    banks,
    corrections,
    admin,
)

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 409,
}


def build_app(pool: Pool, names: Iterable[str]) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.state.pool = pool
    static = _Static(directory=STATIC)
    static.all_directories.append(SHARED_STATIC)
    app.mount("/static", static)
    for module in PAGES:
        app.include_router(module.router)
    for kind in (HardbankError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_page)
    app.add_exception_handler(UnconfirmedError, _confirmation_page)

    async def in_the_forms_words(scope: Scope, receive: Receive, send: Send) -> None:
        with wording.for_a_form():
            await app(scope, receive, send)

    return SecurityMiddleware(in_the_forms_words, names)


class _Static(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "max-age=86400"  # Pages name them with a hash of their content.
        return response


def _confirmation_page(request: Request, error: Exception) -> Response:
    return responses.page(request, "unconfirmed.html", {"warning": str(error)}, 409)


def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, UnauthenticatedError):
        return responses.go_to(request, link("sign-in", to=here(request) if request.method == "GET" else None))
    if isinstance(error, HardbankError):
        status, message = 503 if isinstance(error, UnavailableError) else _STATUSES.get(error.code, 500), str(error)
        if status >= 500 and not hasattr(request.state, "context") and request.app.state.pool.is_remote(request):
            message = ""  # It names the services' addresses, and nobody is known to be signed in.
    elif isinstance(error, HTTPException):
        status, message = error.status_code, "there is no such page" if error.status_code == 404 else error.detail
    elif isinstance(error, RequestValidationError):
        status, message = 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    else:
        status, message = 500, "the console met a fault of its own. Its log has the cause"
    fields = [*wording.fields_in(message), *([error.field] if isinstance(error, FieldError) else [])]
    return responses.page(request, "error.html", {"status": status, "message": message, "fields": fields}, status)
