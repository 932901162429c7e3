"""Checks models. Listing an endpoint's models is free, and the user's own agent is only connected to."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp

from hardbank.shared import names
from hardbank.shared.config.profiles import FROM_FILES, LOCAL, resolve_profile
from hardbank.shared.config.settings import Profile, suggestion
from hardbank.shared.errors import HardbankError
from hardbank.shared.http import open_session, proxy_for
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.models.client import ModelClients, open_provider
from hardbank.shared.models.failure import Cause, Failure
from hardbank.shared.models.preflight import preflight
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.provider import Provider
from hardbank.shared.models.registry import MODEL_SPECS, is_model
from hardbank.shared.telemetry.export import Exporter
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.ops_pb2 import CHECK_STATUS_FAILED, Check

_SECONDS = 10
_CALL_SECONDS = 40
_PORTS = {"http": 80, "https": 443, "grpc": 443, "grpcs": 443}


async def of_model(name: str, spec: str, profiles: Mapping[str, Profile], *, call: bool) -> Check:
    subject = Subject("models", name)
    try:
        profile = resolve_profile(profiles, ModelSpec(spec=spec), "model")
        Prompts("solver", profile.prompts)
        if profile.spec == LOCAL or profile.spec.startswith(FROM_FILES):
            return subject.ok(f"{profile.spec} calls no endpoint")
        if not is_model(profile.spec):
            return await _of_agent(subject, profile)
        async with open_session() as session:
            found = await _of_endpoint(subject, open_provider(profile.spec, profile, session))
    except HardbankError as error:
        return subject.failed(error, "Correct the model's spec or its profile.")
    return await _of_call(subject, profile) if call and found.status != CHECK_STATUS_FAILED else found


async def _of_agent(subject: Subject, profile: Profile) -> Check:
    try:
        url = urlsplit(profile.spec)
        host, port = (url.hostname or "").encode("idna").decode(), url.port or _PORTS[url.scheme]
    except (ValueError, KeyError):
        host = ""
    if not host or "@" in url.netloc:
        remedy = f"Use local, {MODEL_SPECS}, or an http://, https://, grpc:// or grpcs:// address with no password."
        return subject.failed("its spec is no kind of model", remedy)
    if profile.api_key_env and not os.environ.get(profile.api_key_env, "").strip():
        return subject.failed(f"{profile.api_key_env} is not set", _set_key(profile.api_key_env))
    if proxy_for(url.scheme, host, url.port):
        return subject.ok(f"{host}:{port} is behind a proxy, and was not tried")
    try:
        _, connection = await asyncio.wait_for(asyncio.open_connection(host, port), _SECONDS)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no answer"
        return subject.failed(f"cannot connect to {host}:{port}: {cause}", "Start the agent, or correct its address.")
    connection.close()
    return subject.ok(f"{host}:{port} takes connections")


async def _of_endpoint(subject: Subject, provider: Provider) -> Check:
    model, address = provider.model, provider.address
    setting = f"the profile's base_url, or {address.url_variable}"
    is_vendors_own = f"{provider.default_url}/".startswith(f"https://{address.host}/")
    if is_vendors_own and not (address.key or address.headers):
        return subject.failed(f"{address.key_variable} is not set", _set_key(address.key_variable))
    try:
        listed = await asyncio.wait_for(provider.list_models(), _SECONDS)
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = address.quoted(str(error)) or f"no reply within {_SECONDS} s"
        return subject.failed(f"{address.shown} cannot be reached: {cause}", f"Start it, or correct {setting}.")
    if isinstance(listed, Failure) and listed.cause is Cause.BAD_KEY:
        how = f"refuses the key in {address.key_variable}" if address.key else "needs a key"
        return subject.failed(f"{address.shown} {how}", _set_key(address.key_variable))
    if isinstance(listed, Failure):
        remedy = f"Check {setting}, which usually ends in /v1. --call-models tries the model itself."
        return subject.warning(f"{address.shown} lists no models ({address.quoted(listed.said)})", remedy)
    if model not in listed:
        hint = address.quoted(suggestion(model, listed[:200])) if listed else "Load it on the server."
        return subject.warning(f"{address.shown} does not list {model}", hint)
    return subject.ok(f"{address.shown} lists {model}")


async def _of_call(subject: Subject, profile: Profile) -> Check:
    with closing(Exporter()) as exporter:
        async with open_session() as session:
            try:
                client = ModelClients(exporter, names.ORCHESTRATOR, session).get(profile.spec, profile)
                async with asyncio.timeout(2 * _CALL_SECONDS):
                    found = await preflight(client, images=0, tools=False, timeout=_CALL_SECONDS)
            except (HardbankError, TimeoutError) as error:
                remedy = "Check the model's name, the key and its quota, and the profile's settings."
                return subject.failed(str(error) or "it did not answer in time", remedy)
    if found.warnings:
        return subject.warning("; ".join(found.warnings), "Adjust its profile, if that matters to you.")
    return subject.ok(f"it answered, for {names.counted(found.input_tokens + found.output_tokens, 'token')}")


def _set_key(variable: str) -> str:
    return f"Set {variable} to a valid key where the services run."
