"""One request's user, form and SDK client."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import Depends
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from hardbank.clients.console.services import Pool
from hardbank.clients.console.web import cookies, responses
from hardbank.clients.console.web.forms import Form, read_form
from hardbank.shared.access.least_roles import LEAST_ROLES
from hardbank.shared.errors import NotAllowedError

_LEAST = {method.partition("/")[2]: role for method, role in LEAST_ROLES.items()}


class RequestContext:
    def __init__(self, request: Request) -> None:
        pool: Pool = request.app.state.pool
        self.request = request
        self.config = pool.config
        token = cookies.read(request, cookies.TOKEN)
        self.services, self.caller = pool.admit(request, token)
        self.new_client = partial(pool.new_client, token)
        self.form = Form(FormData())
        request.state.context = self

    def may(self, rpc: str) -> bool:
        """Whether a page should offer this RPC to the user. The services still check each call."""
        return self.caller.role >= _LEAST[rpc]

    def require(self, rpc: str) -> None:
        if not self.may(rpc):
            message = f"this needs the {_LEAST[rpc]} role, and your token's is {self.caller.role}"
            raise NotAllowedError(message, reason="ROLE_TOO_LOW")

    def page(self, template: str, /, **values: object) -> Response:
        return responses.page(self.request, template, values)

    def go_to(self, path: str, *notices: str) -> Response:
        return responses.go_to(self.request, path, notices)


Get = Annotated[RequestContext, Depends(RequestContext)]


async def _with_form(context: Get) -> RequestContext:
    context.form = await read_form(context.request)
    return context


async def _with_files(context: Get) -> AsyncIterator[RequestContext]:
    context.require("UploadBank")  # Before any of it reaches the disk.
    context.form = await read_form(context.request, with_files=True)
    try:
        yield context
    finally:
        await context.form.data.close()


Post = Annotated[RequestContext, Depends(_with_form)]
Uploading = Annotated[RequestContext, Depends(_with_files)]
