"""Tokens, webhooks and their deliveries, schedules, and the services' health."""

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console import cookies
from hardbank.clients.console.health import probe_all
from hardbank.clients.console.paging import Pager
from hardbank.clients.console.request_context import Get, Post, RequestContext
from hardbank.shared.access import Role
from hardbank.shared.domain.event_names import DELIVERY_STATES
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.access_pb2 import ListTokensRequest
from hardbank.v1.orchestrator_pb2 import ListSchedulesRequest
from hardbank.v1.webhook_pb2 import ListDeliveriesRequest

router = APIRouter(prefix="/admin")


@router.get("")
def first_page(visit: Get) -> Response:
    return visit.go_to("/admin/tokens" if visit.may("ListTokens") else "/admin/schedules")


@router.get("/tokens")
def tokens(visit: Get) -> Response:
    return _tokens_page(visit, "")


@router.post("/tokens")
def create_token(visit: Post) -> Response:
    name, role, is_first = visit.form.text("name"), visit.form.text("role"), not visit.caller.name
    if is_first and role != "admin":
        raise InvalidInputError("the first token must be an admin's, or nobody here could make the next")
    secret = visit.services.tokens.create(name, role=role).secret
    if not is_first:
        return _tokens_page(visit, secret)
    # From now on everyone needs a token.
    visit.services, visit.caller = visit.request.app.state.pool.admit(visit.request, secret)
    response = _tokens_page(visit, secret)
    cookies.write(visit.request, response, cookies.TOKEN, secret)
    return response


@router.post("/tokens/{token_id}/revoke")
def revoke_token(visit: Post, token_id: str) -> Response:
    return visit.go_to("/admin/tokens", f"The token of {visit.services.tokens.revoke(token_id).name} is revoked.")


@router.get("/webhooks")
def webhooks(visit: Get) -> Response:
    return visit.page("webhooks.html", webhooks=list(visit.services.webhooks.list()), secret="")


@router.post("/webhooks")
def add_webhook(visit: Post) -> Response:
    form, hooks = visit.form, visit.services.webhooks
    added = hooks.add(
        form.text("url"), events=form.texts("event"), format=form.text("format"), description=form.text("description")
    )
    return visit.page("webhooks.html", webhooks=list(hooks.list()), secret=added.secret)


@router.post("/webhooks/{webhook_id}/remove")
def remove_webhook(visit: Post, webhook_id: str) -> Response:
    visit.services.webhooks.remove(webhook_id)
    return visit.go_to("/admin/webhooks", "The webhook is removed.")


@router.get("/deliveries")
def deliveries(visit: Get, webhook: str = "", state: str = "") -> Response:
    pager, asked = Pager(visit.request), ListDeliveriesRequest(webhook_id=webhook)
    for number, name in DELIVERY_STATES.items():
        if name == state:
            asked.state = number
    with visit.services.calls() as stubs:
        found = pager.fetch(stubs.webhooks.ListDeliveries, asked).deliveries
    origins = {each.webhook_id: each.origin for each in visit.services.webhooks.list()}
    return visit.page("deliveries.html", deliveries=found, origins=origins, asked=asked, pager=pager)


@router.get("/schedules")
def schedules(visit: Get) -> Response:
    pager = Pager(visit.request)
    with visit.services.calls() as stubs:
        found = pager.fetch(stubs.orchestrator.ListSchedules, ListSchedulesRequest()).schedules
    return visit.page("schedules.html", schedules=found, pager=pager)


@router.post("/schedules/{schedule_id}/remove")
def remove_schedule(visit: Post, schedule_id: str) -> Response:
    visit.services.evaluations.unschedule(schedule_id)
    return visit.go_to("/admin/schedules", "The schedule is removed. Its campaigns stay.")


@router.get("/health")
def health(visit: Get) -> Response:
    visit.require("ListTokens")
    return visit.page("health.html", probes=probe_all(visit.services))


def _tokens_page(visit: RequestContext, secret: str) -> Response:
    pager = Pager(visit.request)
    with visit.services.calls() as stubs:
        found = pager.fetch(stubs.access.ListTokens, ListTokensRequest()).tokens
    return visit.page("tokens.html", tokens=found, secret=secret, pager=pager, roles={role: str(role) for role in Role})
