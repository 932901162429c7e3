"""What hardbank's HTTP clients share: those for models, for the user's own agent and for webhooks."""

import math
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.request import getproxies, proxy_bypass

import aiohttp

from hardbank.shared.rpc.channels import is_loopback


def open_session() -> aiohttp.ClientSession:
    """Callers bound the concurrency and the time. It keeps no cookies, which would let one call affect the next."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
    )


def proxy_for(scheme: str, host: str) -> str | None:
    """The environment's proxy for a host. aiohttp's trust_env would look it up in a thread on every call."""
    proxy = None if is_loopback(host) or proxy_bypass(host) else getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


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
