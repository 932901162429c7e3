"""Which addresses a webhook may have."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from hardbank.shared.errors import InvalidInputError, NotAllowedError

_MAX_URL_LENGTH = 2048
_PORTS = {"http": 80, "https": 443}


class Destination(NamedTuple):
    scheme: str
    host: str
    port: int
    path: tuple[str, ...]

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + ("" if self.port == _PORTS[self.scheme] else f":{self.port}")

    def covers(self, other: "Destination") -> bool:
        same_host = other.host.endswith(self.host[1:]) if self.host.startswith("*.") else other.host == self.host
        below = other.path[: len(self.path)] == self.path
        return same_host and below and (self.scheme, self.port) == (other.scheme, other.port)


class AllowList:
    def __init__(self, entries: Sequence[str]) -> None:
        self._entries = [_parsed(entry, f"entry {at} of webhook_allow") for at, entry in enumerate(entries, 1)]

    def check(self, url: str) -> Destination:
        """An error never quotes the path, which is often a secret."""
        destination = _parsed(url, "a webhook's address")
        if "*" in destination.host or not any(entry.covers(destination) for entry in self._entries):
            raise NotAllowedError(
                f"this address at {destination.origin} matches nothing in webhook_allow, in the server's config",
                reason="DESTINATION_NOT_ALLOWED",
            )
        return destination


def _parsed(url: str, what: str) -> Destination:
    """Refuses whatever two parsers might read differently."""
    try:
        parts = urlsplit(url)
        port = _PORTS[parts.scheme] if parts.port is None else parts.port
        path = tuple(filter(None, unquote(parts.path).replace("\\", "/").split("/")))
        plain = url.isascii() and url.isprintable() and not {*" \\#"} & {*url} and not {*"@%"} & {*parts.netloc}
        climbs = any(segment.partition(";")[0] == ".." for segment in path)
        if parts.scheme in _PORTS and parts.hostname and port and plain and not climbs and len(url) <= _MAX_URL_LENGTH:
            return Destination(parts.scheme, parts.hostname, port, path)
    except (ValueError, KeyError):
        pass
    raise InvalidInputError(
        f"{what} must be an http:// or https:// URL of up to {_MAX_URL_LENGTH} ASCII characters, "
        'with no user name, space, "#" or ".."',
        reason="BAD_ADDRESS",
    )
