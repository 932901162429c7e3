"""Channels to our services that carry a secret and the trace, and TLS for both ends and for agents."""

import ssl
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import grpc

from hardbank.shared import wording
from hardbank.shared.access.credentials import AUTHORIZATION
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.channels import connection_options, service_options, target_of

Metadata = tuple[tuple[str, str | bytes], ...]

_TLS_SCHEME = "grpcs://"


def open_channel(address: str, config: HardbankSection, secret: str | None) -> grpc.Channel:
    """A client's channel, which sends its token."""
    channel = _open(grpc, address, config)
    return cast(grpc.Channel, _Interceptor(channel, lambda: (_bearer(secret),)) if secret else channel)


def open_async_channel(address: str, config: HardbankSection, secret: str) -> grpc.aio.Channel:
    """A service's channel to another, which sends the service key and the calling task's trace and subject."""
    from hardbank.shared.telemetry.context import outgoing  # Clients start faster without OpenTelemetry.

    channel = _open(grpc.aio, address, config)
    return cast(grpc.aio.Channel, _Interceptor(channel, lambda: (_bearer(secret), *outgoing())))


def open_agent_channel(address: str, tls: bool, authority: Path | None) -> grpc.aio.Channel:
    """A channel to the user's own agent, which gets none of our secrets. An `authority` to trust turns TLS on too."""
    if not (tls or authority):
        return grpc.aio.insecure_channel(address, connection_options(address))
    if authority:
        trusting(authority)  # Given a file with no certificate, gRPC would only fail each call.
    roots = _pem(authority, "tls_ca") if authority else None
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(roots), connection_options(address))


def trusting(authority: Path) -> ssl.SSLContext:
    """For HTTPS. The same file gives the same context, since connections are pooled by it."""
    return _context(_pem(authority, "tls_ca"), authority)


@cache
def _context(pem: bytes, path: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=path)
    except ssl.SSLError as error:
        raise InvalidInputError(f"tls_ca {path} holds no certificate", reason="BAD_CONFIG") from error


def each_address(address: str) -> list[str]:
    """The addresses in a list with commas, each with the list's scheme."""
    if address.startswith("unix:"):
        return [address]
    scheme, separator, listed = address.rpartition("://")
    return [scheme + separator + each.strip() for each in listed.split(",")]


def server_credentials(config: HardbankSection) -> grpc.ServerCredentials | None:
    if not (config.tls_cert or config.tls_key):
        return None
    if not (config.tls_cert and config.tls_key):
        raise InvalidInputError("give both tls_cert and tls_key, or neither", reason="BAD_CONFIG")
    key, chain = _pem(config.tls_key, "tls_key"), _pem(config.tls_cert, "tls_cert")
    try:  # gRPC would only say that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(config.tls_cert, config.tls_key, password="")
    except ssl.SSLError as error:
        raise InvalidInputError(
            f"{config.tls_key} is not the unencrypted key of the certificate in {config.tls_cert}", reason="BAD_CONFIG"
        ) from error
    return grpc.ssl_server_credentials([(key, chain)])


def _open(api: Any, address: str, config: HardbankSection) -> object:
    target = address.removeprefix(_TLS_SCHEME).removeprefix("grpc://")
    options = service_options(target, from_a_service=api is grpc.aio)
    if (address.startswith(_TLS_SCHEME) or config.tls_ca or config.tls_cert) and not target.startswith("unix:"):
        if config.tls_server_name:
            options.append(("grpc.ssl_target_name_override", config.tls_server_name))
        roots = _pem(config.tls_ca, "tls_ca") if config.tls_ca else None
        return api.secure_channel(target_of(target), grpc.ssl_channel_credentials(roots), options)
    return api.insecure_channel(target_of(target), options)


def _bearer(secret: str) -> tuple[str, str]:
    return AUTHORIZATION, f"Bearer {secret}"


def _pem(path: Path, setting: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {setting} {path}: {error.strerror}", reason="BAD_CONFIG") from error
    if b"-----BEGIN " not in content:
        raise InvalidInputError(f"{setting} {path} is not a PEM file", reason="BAD_CONFIG")
    return content


class _Interceptor:
    """The client interceptor: a channel of either API that adds metadata to every call, of any shape.

    gRPC's own interceptors need a class for each shape of an asyncio call, and its call credentials need TLS.
    """

    def __init__(self, channel: Any, added: Callable[[], Metadata]) -> None:
        self.close = channel.close
        self._added = added
        for shape in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            setattr(self, shape, partial(self._method, getattr(channel, shape)))

    def _method(self, make: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[..., Any]:
        method = make(*arguments, **options)

        def call(*request: Any, metadata: Metadata | None = None, **settings: Any) -> Any:
            return method(*request, metadata=(*(metadata or ()), *self._added(), *wording.metadata()), **settings)

        return call
