"""Tokens, webhooks and their deliveries, schedules, and the services' health."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from fastapi import APIRouter
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from starlette.responses import Response

from hardbank.clients.console.pages.history import gates_of
from hardbank.clients.console.web import cookies
from hardbank.clients.console.web.links import Pager
from hardbank.clients.console.web.request_context import Get, Post, RequestContext
from hardbank.clients.sdk import Client
from hardbank.shared import names
from hardbank.shared.access.callers import Role
from hardbank.shared.domain.event_names import DELIVERY_STATES
from hardbank.shared.errors import HardbankError, InvalidInputError
from hardbank.v1.access_pb2 import ROLE_ADMIN, ListTokensRequest, RevokeTokenRequest
from hardbank.v1.orchestrator_pb2 import ListSchedulesRequest
from hardbank.v1.webhook_pb2 import ListDeliveriesRequest

router = APIRouter(prefix="/admin")

_LIFETIMES = {"Never": None, **{f"In {names.counted(days, 'day')}": timedelta(days) for days in (1, 7, 30, 90, 365)}}


@router.get("")
def first_page(context: Get) -> Response:
    return context.go_to("/admin/tokens" if context.may("ListTokens") else "/admin/schedules")


@router.get("/tokens")
def tokens(context: Get) -> Response:
    return _tokens_page(context, "")


@router.post("/tokens")
def create_token(context: Post) -> Response:
    name, role, is_first = context.form.text("name"), context.form.text("role"), not context.caller.name
    if is_first and role != "admin":
        raise InvalidInputError("the first token must be an admin's, or nobody here could make the next")
    lifetime = _LIFETIMES[context.form.choice("lifetime", _LIFETIMES) if context.form.text("lifetime") else "Never"]
    secret = context.services.tokens.create(name, role=role, lifetime=lifetime).secret
    if not is_first:
        return _tokens_page(context, secret)
    # From now on everyone needs a token.
    context.services, context.caller = context.request.app.state.pool.admit(context.request, secret)
    response = _tokens_page(context, secret)
    cookies.write(context.request, response, cookies.TOKEN, secret)
    return response


@router.post("/tokens/{token_id}/revoke")
def revoke_token(context: Post, token_id: str) -> Response:
    done = context.services.stubs.access.RevokeToken(RevokeTokenRequest(token_id=token_id))
    return context.go_to("/admin/tokens", f"The token of {done.token.name} is revoked.", *done.warnings)


@router.get("/webhooks")
def webhooks(context: Get) -> Response:
    return context.page("webhooks.html", webhooks=list(context.services.webhooks.list()), secret="")


@router.post("/webhooks")
def add_webhook(context: Post) -> Response:
    form, hooks = context.form, context.services.webhooks
    added = hooks.add(
        form.text("url"), events=form.texts("event"), format=form.text("format"), description=form.text("description")
    )
    return context.page("webhooks.html", webhooks=list(hooks.list()), secret=added.secret)


@router.post("/webhooks/{webhook_id}/remove")
def remove_webhook(context: Post, webhook_id: str) -> Response:
    context.services.webhooks.remove(webhook_id)
    return context.go_to("/admin/webhooks", "The webhook is removed.")


@router.get("/deliveries")
def deliveries(context: Get, webhook: str = "", state: str = "") -> Response:
    pager, asked = Pager(context.request), ListDeliveriesRequest(webhook_id=webhook)
    for number, name in DELIVERY_STATES.items():
        if name == state:
            asked.state = number
    found = pager.fetch(context.services.stubs.webhooks.ListDeliveries, asked).deliveries
    named = {
        each.webhook_id: f"{each.description or each.webhook_id} ({each.origin})"
        for each in context.services.webhooks.list()
    }
    return context.page("deliveries.html", deliveries=found, named=named, asked=asked, pager=pager)


@router.get("/schedules")
def schedules(context: Get) -> Response:
    pager = Pager(context.request)
    found = pager.fetch(context.services.stubs.orchestrator.ListSchedules, ListSchedulesRequest()).schedules
    gates = gates_of(context.services, (each.last_campaign_id for each in found if each.last_campaign_id))
    return context.page("schedules.html", schedules=found, gates=gates, pager=pager)


@router.post("/schedules/{schedule_id}/remove")
def remove_schedule(context: Post, schedule_id: str) -> Response:
    context.services.evaluations.unschedule(schedule_id)
    return context.go_to("/admin/schedules", "The schedule is removed. Its campaigns stay.")


@router.get("/health")
def health(context: Get) -> Response:
    context.require("ListTokens")
    return context.page("health.html", probes=probe_all(context.services))


def _tokens_page(context: RequestContext, secret: str) -> Response:
    pager = Pager(context.request)
    found = pager.fetch(context.services.stubs.access.ListTokens, ListTokensRequest()).tokens
    now = time.time()
    admins = [
        each.token_id
        for each in context.services.tokens.list()
        if each.role == ROLE_ADMIN and not (each.HasField("revoke_time") or 0 < each.expire_time.seconds < now)
    ]
    return context.page(
        "tokens.html",
        lifetimes=_LIFETIMES,
        now=now,
        tokens=found,
        secret=secret,
        pager=pager,
        roles={role: str(role) for role in Role},
        admins=admins,
    )


_WAIT_SECONDS = 5


class Probe(NamedTuple):
    service: str
    seconds: float
    problem: str


def probe_all(services: Client) -> list[Probe]:
    with ThreadPoolExecutor(len(names.SERVICES)) as threads:
        return list(threads.map(partial(_probe, services), names.SERVICES))


def _probe(services: Client, service: str) -> Probe:
    start, problem = time.monotonic(), ""
    try:
        found = services.stubs.health.Check(HealthCheckRequest(service=names.SERVICES[service]), timeout=_WAIT_SECONDS)
        if found.status != HealthCheckResponse.SERVING:
            problem = "it is stopped, or cannot reach what it depends on. The server's log has the cause"
    except HardbankError as error:
        problem = str(error)
    return Probe(service, time.monotonic() - start, problem)
