"""Carries the SDKs' requests over our own pool of connections, with our key, headers and proxy."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from hardbank.shared.http import read_body
from hardbank.shared.models.native.api import VendorApi

_PASSED_ON = re.compile(r"accept|content-type|user-agent|anthropic-version|(anthropic|openai)-beta|x-goog-upload-.+")
_OF_THE_CONNECTION = {"connection", "content-encoding", "content-length", "set-cookie", "transfer-encoding"}
_MAX_ERROR_BYTES = 1024 * 1024


@dataclass
class Exchange:
    """A call's last request, and the response if that was an error, as they were on the wire."""

    max_request_bytes: float | None = None
    max_reply_bytes: int | None = None
    request: bytes = b""
    error: tuple[int, Mapping[str, str], bytes] | None = None  # Status, headers and body.
    too_large: str = ""  # "request" or "reply".
    connected: bool = False
    stream: Any = None  # The library's, which holds the usage so far when it breaks off.


_exchange: ContextVar[Exchange] = ContextVar("exchange")


@contextmanager
def recorded(exchange: Exchange) -> Iterator[Exchange]:
    """Fills it in from the requests that are made inside."""
    token = _exchange.set(exchange)
    try:
        yield exchange
    finally:
        _exchange.reset(token)


def http_client(provider: VendorApi) -> httpx2.AsyncClient:
    """It holds no connection of its own, so it needs no closing. It follows no redirect, and has no time-out."""
    return httpx2.AsyncClient(transport=_Transport(provider), trust_env=False, timeout=None)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, provider: VendorApi) -> None:
        self._provider = provider

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        provider, exchange = self._provider, _exchange.get(None) or Exchange()
        exchange.request, exchange.error = await request.aread(), None
        if exchange.max_request_bytes and len(exchange.request) > exchange.max_request_bytes:
            exchange.too_large = "request"
            raise httpx2.WriteError("the request is too large")
        # An SDK finds keys and headers in other variables too. Only the profile's may be sent, and only to its address.
        url = URL(str(request.url), encoded=True)
        headers = {name: value for name, value in request.headers.items() if _PASSED_ON.fullmatch(name)}
        if url.origin() == URL(provider.root).origin():
            url, headers = url.update_query(provider.query), headers | provider.headers
        exchange.connected = True
        with _as_httpx_error(exchange):
            response = await provider.session.request(
                request.method,
                url,
                data=exchange.request or None,
                headers=headers,
                proxy=provider.address.proxy,
                allow_redirects=False,
            )
            headers = _without(response.headers, _OF_THE_CONNECTION)
            if response.status < 300:
                return httpx2.Response(response.status, headers=_encoded(headers), stream=_Body(response, exchange))
            async with response:
                body = await read_body(response, _MAX_ERROR_BYTES) or b""
        exchange.error = (response.status, headers, body)
        return httpx2.Response(response.status, headers=_encoded(headers), content=body)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, exchange: Exchange) -> None:
        self._response = response
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, most = 0, self._exchange.max_reply_bytes
        with _as_httpx_error(self._exchange):
            async for chunk in self._response.content.iter_any():
                if most and (size := size + len(chunk)) > most:
                    self._exchange.too_large = "reply"
                    raise httpx2.ReadError("the reply is too large")
                yield chunk

    async def aclose(self) -> None:
        self._response.release()


@contextmanager
def _as_httpx_error(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        exchange.connected = not isinstance(error, aiohttp.ClientConnectorError)
        raise httpx2.NetworkError(str(error) or type(error).__name__) from error


def _without(headers: Mapping[str, str], names: set[str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in names}


def _encoded(headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(errors="replace"), value.encode(errors="replace")) for name, value in headers.items()]
