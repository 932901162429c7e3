"""Signing in and out. The cookie holds the user's own token, so the console itself keeps no sessions."""

import secrets

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from hardbank.clients.console.web import cookies, responses
from hardbank.clients.console.web.forms import read_form
from hardbank.clients.console.web.links import local
from hardbank.shared.errors import NotAllowedError, UnauthenticatedError

router = APIRouter()


@router.get("/sign-in")
def show(request: Request, to: str = "/") -> Response:
    problem = ""
    if token := cookies.read(request, cookies.TOKEN):
        try:
            request.app.state.pool.admit(request, token)
        except UnauthenticatedError as error:
            problem = f"you were signed out, because {error}"
    response = responses.page(request, "sign_in.html", {"to": local(to), "problem": problem})
    if problem:
        cookies.write(request, response, cookies.TOKEN, "")
    return response


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    form = await read_form(request)
    token, to = form.text("token"), local(form.text("to"))
    try:
        await run_in_threadpool(request.app.state.pool.admit, request, token)
    except UnauthenticatedError as error:
        problem = str(error)
    except NotAllowedError:
        problem = "an agent's token reads materials only. The console needs a viewer's or higher"
    else:
        return with_token(request, responses.go_to(request, to), token)
    return responses.page(request, "sign_in.html", {"to": to, "problem": problem}, 401)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    await read_form(request)
    return with_token(request, responses.go_to(request, "/sign-in"), "")


def with_token(request: Request, response: Response, token: str) -> Response:
    """Sets the token's cookie, and a new form key for the new user."""
    cookies.write(request, response, cookies.TOKEN, token)
    cookies.write(request, response, cookies.FORM_KEY, secrets.token_urlsafe(32))
    return response
