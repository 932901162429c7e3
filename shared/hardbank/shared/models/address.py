"""Where an endpoint is, how to get there, and with which key."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qs, urlsplit
from urllib.request import getproxies, proxy_bypass

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import BAD_KEY, ModelHaltedError
from hardbank.shared.rpc.channels import is_loopback

_PATH = "/chat/completions"
_SECRET_NAME = re.compile("key|token|secret|password|sig", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"//[^/@\s]+@")


@dataclass(frozen=True)
class Address:
    url: str  # Where chats are posted.
    shown: str  # The base URL, for messages.
    host: str
    port: int
    key_variable: str
    key: str = field(repr=False)
    proxy: str | None = field(repr=False)

    def headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})

    def quoted(self, text: str) -> str:
        """Part of an error, fit to be shown and stored."""
        text = text.replace(self.key, "[key]") if self.key else text
        words = _PASSWORD_IN_URL.sub("//", text[:2000]).split()
        return "".join(filter(str.isprintable, " ".join(words)))[:300]


def locate(settings: EndpointSettings) -> Address:
    url = _checked(settings.url(), "base_url" if settings.base_url else "OPENAI_BASE_URL")
    host, base = url.hostname or "", url.path.rstrip("/").removesuffix(_PATH)
    return Address(
        url=url._replace(path=base + _PATH, fragment="").geturl(),
        shown=f"{url.scheme}://{url.netloc}{base}",
        host=host,
        port=url.port or (443 if url.scheme == "https" else 80),
        key_variable=settings.key_variable(),
        key=_key(settings.key_variable()),
        proxy=proxy_for(url.scheme, host),
    )


def _checked(base_url: str, setting: str) -> SplitResult:
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and (url.hostname or "").encode("idna") and url.port != 0
    except ValueError:
        valid = False
    if not valid or " " in base_url or not base_url.isprintable():
        raise InvalidInputError(f"{setting} must be a URL such as http://localhost:8000/v1", reason="BAD_ADDRESS")
    if "@" in url.netloc or any(map(_SECRET_NAME.search, parse_qs(url.query))):
        raise InvalidInputError(
            f"{setting} holds a password or key, which would be stored. Use api_key_env", reason="BAD_ADDRESS"
        )
    return url


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelHaltedError(f"the key in {variable} holds characters that no key has", BAD_KEY)
    return key


def proxy_for(scheme: str, host: str) -> str | None:
    """Looked up once: aiohttp's trust_env would do it in a thread on every call."""
    proxy = None if is_loopback(host) or proxy_bypass(host) else getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
