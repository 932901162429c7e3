"""Checks models. Listing an endpoint's models is free, and the user's own agent is only connected to."""

import asyncio
import json
import os
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from hardbank.shared import names
from hardbank.shared.config.profiles import LOCAL, OPENAI, RECORDED, Profiles
from hardbank.shared.config.settings import Profile, suggestion
from hardbank.shared.errors import HardbankError
from hardbank.shared.maintenance.checks import Subject
from hardbank.shared.models.address import Address, locate, proxy_for
from hardbank.shared.models.client import ModelClients
from hardbank.shared.models.preflight import preflight
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.telemetry.export import Exporter
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.ops_pb2 import CHECK_STATUS_FAILED, Check

_SECONDS = 10
_CALL_SECONDS = 40
_MAX_LIST_BYTES = 8 * 1024 * 1024
_PORTS = {"http": 80, "https": 443, "grpc": 443}
_ELSEWHERE = "the profile's base_url, or OPENAI_BASE_URL"


async def of_model(name: str, spec: str, profiles: Profiles, *, call: bool) -> Check:
    subject = Subject("models", name)
    try:
        profile = profiles.resolve(ModelSpec(spec=spec), "model")
        Prompts("solver", profile.prompts)
        if profile.spec == LOCAL or profile.spec.startswith(RECORDED):
            return subject.ok(f"{profile.spec} calls no endpoint")
        if not profile.spec.startswith(OPENAI):
            return await _of_agent(subject, profile)
        found = await _of_endpoint(subject, profile.spec.removeprefix(OPENAI), locate(profile))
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
        remedy = "Use local, openai:MODEL, or an http://, https:// or grpc:// address with no password in it."
        return subject.failed("its spec is no kind of model", remedy)
    if profile.api_key_env and not os.environ.get(profile.api_key_env, "").strip():
        return subject.failed(f"{profile.api_key_env} is not set", _set_key(profile.api_key_env))
    if proxy_for(url.scheme, host):
        return subject.ok(f"{host}:{port} is behind a proxy, and was not tried")
    try:
        _, connection = await asyncio.wait_for(asyncio.open_connection(host, port), _SECONDS)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no answer"
        return subject.failed(f"cannot connect to {host}:{port}: {cause}", "Start the agent, or correct its address.")
    connection.close()
    return subject.ok(f"{host}:{port} takes connections")


async def _of_endpoint(subject: Subject, model: str, address: Address) -> Check:
    if not address.key and address.host == "api.openai.com":
        return subject.failed(f"{address.key_variable} is not set", _set_key(address.key_variable))
    try:
        status, listed = await _list_models(address)
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = address.quoted(str(error)) or f"no reply within {_SECONDS} s"
        return subject.failed(f"{address.shown} cannot be reached: {cause}", f"Start it, or correct {_ELSEWHERE}.")
    if status == 401:
        how = f"refuses the key in {address.key_variable}" if address.key else "needs a key"
        return subject.failed(f"{address.shown} {how}", _set_key(address.key_variable))
    if not listed:
        remedy = f"Check {_ELSEWHERE}, which usually ends in /v1. --call-models tries the model itself."
        return subject.warning(f"{address.shown} answers, but lists no models (HTTP {status})", remedy)
    if not {model, f"models/{model}", f"{model}:latest"} & {*listed}:  # The last two are Gemini's and Ollama's.
        hint = address.quoted(suggestion(model, listed[:200]))
        return subject.warning(f"{address.shown} does not list {model}", hint)
    return subject.ok(f"{address.shown} lists {model}")


async def _list_models(address: Address) -> tuple[int, list[str]]:
    url = URL(address.url)
    url = url.with_path(url.path.removesuffix("/chat/completions") + "/models").with_query(url.query)
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as session,
        session.get(url, headers=address.headers(), proxy=address.proxy, allow_redirects=False) as response,
    ):
        body = b""
        while len(body) < _MAX_LIST_BYTES and (chunk := await response.content.readany()):
            body += chunk
    try:
        return response.status, [str(each["id"]) for each in json.loads(body)["data"]]
    except (ValueError, TypeError, KeyError, RecursionError):
        return response.status, []


async def _of_call(subject: Subject, profile: Profile) -> Check:
    with closing(Exporter()) as exporter:
        async with ModelClients(exporter, names.ORCHESTRATOR) as clients:
            try:
                client = clients.get(profile.spec.removeprefix(OPENAI), profile)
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
