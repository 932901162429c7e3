"""Where an endpoint is, how to get there, and with which key."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qs, urlsplit

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.http import proxy_for
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import BAD_KEY, ModelHaltedError

_SECRET_NAME = re.compile("key|token|secret|password|sig", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"//[^/@\s]+@")
_OTHER_KEY_VARIABLES = {"GEMINI": "GOOGLE_API_KEY"}
_KEY_HEADERS = {"api-key", "authorization", "x-api-key", "x-goog-api-key"}
_SHORT_SECRET = 6  # A shorter one, such as a region, is hidden only where it is a whole word.


@dataclass(frozen=True)
class Address:
    """A provider's endpoint, as the profile and the environment set it."""

    kind: str  # The provider's name in the registry.
    base_url: str
    shown: str  # The base URL without its query, for messages.
    host: str
    port: int
    url_variable: str
    key_variable: str
    key: str = field(repr=False)
    proxy: str | None = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # From headers_env. They are secrets.
    header_variables: tuple[str, ...] = ()

    def quoted(self, text: str) -> str:
        """Part of an error, fit to be shown and stored."""
        # A server may repeat a header's token without its scheme, such as "Bearer".
        secrets = {self.key, *(part for _, value in self.headers for part in (value, value.rpartition(" ")[2]))}
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            alone = rf"(?<!\w){re.escape(secret)}(?!\w)" if len(secret) < _SHORT_SECRET else re.escape(secret)
            text = re.sub(alone, "[key]", text)
        words = _PASSWORD_IN_URL.sub("//", text[:2000]).split()
        return "".join(filter(str.isprintable, " ".join(words)))[:300]


def locate(kind: str, default_url: str, settings: EndpointSettings) -> Address:
    """What the settings leave out comes from KIND_BASE_URL and KIND_API_KEY, so no key goes to another provider."""
    vendor = kind.partition("-")[0].upper()  # A vendor's APIs, as openai and openai-responses, share its variables.
    url_variable, key_variable = f"{vendor}_BASE_URL", settings.api_key_env or _key_variable(vendor)
    base_url = (settings.base_url or os.environ.get(url_variable, "").strip() or default_url).strip().rstrip("/")
    url = _checked(base_url, "base_url" if settings.base_url else url_variable)
    host = url.hostname or ""
    # The usual variable may hold a key for the vendor itself, which Azure or a gateway must not get.
    key_is_in_header = not settings.api_key_env and any(name.lower() in _KEY_HEADERS for name in settings.headers_env)
    return Address(
        kind=kind,
        base_url=base_url,
        shown=f"{url.scheme}://{url.netloc}{url.path}",
        host=host,
        port=url.port or (443 if url.scheme == "https" else 80),
        url_variable=url_variable,
        key_variable=key_variable,
        key="" if key_is_in_header else _key(key_variable),
        proxy=proxy_for(url.scheme, host, url.port),
        headers=tuple((name, _header(name, variable)) for name, variable in settings.headers_env.items()),
        header_variables=tuple(settings.headers_env.values()),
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


def _key_variable(vendor: str) -> str:
    usual, other = f"{vendor}_API_KEY", _OTHER_KEY_VARIABLES.get(vendor, "")
    return other if other and os.environ.get(other) and not os.environ.get(usual) else usual


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelHaltedError(f"the key in {variable} holds characters that no key has", reason=BAD_KEY)
    return key


def _header(name: str, variable: str) -> str:
    if not (value := _key(variable)):
        # The variable goes unnamed, since people write the secret itself in its place.
        raise ModelHaltedError(f"the variable that headers_env names for the header {name} is not set", reason=BAD_KEY)
    return value
