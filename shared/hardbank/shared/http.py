"""What hardbank's HTTP clients share: those for models, for the user's own agent and for webhooks."""

import math
import socket
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.request import getproxies

import aiohttp

from hardbank.shared.rpc.channels import is_loopback

_KEEP_ALIVE_SECONDS = 30


def open_session() -> aiohttp.ClientSession:
    """Callers bound the concurrency and the time. It keeps no cookies, which would let one call affect the next."""
    connector = aiohttp.TCPConnector(limit=0, socket_factory=_kept_alive)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
    )


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """Routers forget a connection that is silent for some minutes, as it is while a model reasons."""
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # The second is macOS's name for the first.
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE_SECONDS)
    return opened


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    """The environment's proxy for a host. aiohttp's trust_env knows no ranges, and takes a thread on every call."""
    if is_loopback(host) or not (proxy := getproxies().get(scheme)):
        return None
    from requests.utils import should_bypass_proxies

    place = f"[{host}]" if ":" in host else host
    if should_bypass_proxies(f"{scheme}://{place}:{port or (443 if scheme == 'https' else 80)}", None):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes | None:
    """The response's body, or None when it is longer than `max_bytes`."""
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks to wait, given as a number or as a date."""
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    header = headers.get("retry-after", "")
    if (moment := _moment(header)) is None:
        return _number(header)
    # By the server's own clock, where it gives it, since ours may differ.
    return max(moment - (_moment(headers.get("date", "")) or time.time()), 0)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
