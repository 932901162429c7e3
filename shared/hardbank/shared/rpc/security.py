"""Channels to our services that carry a secret, and TLS for both ends."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import grpc

from hardbank.shared.access.credentials import AUTHORIZATION
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.channels import service_options, target_of

_TLS_SCHEME = "grpcs://"


def open_channel(address: str, config: HardbankSection, secret: str | None) -> grpc.Channel:
    return cast(grpc.Channel, _open(grpc, address, config, secret))


def open_async_channel(address: str, config: HardbankSection, secret: str) -> grpc.aio.Channel:
    return cast(grpc.aio.Channel, _open(grpc.aio, address, config, secret))


def each_address(address: str) -> list[str]:
    """The addresses in a list with commas, each with the list's scheme."""
    scheme, separator, listed = address.rpartition("://")
    return (
        [address] if address.startswith("unix:") else [scheme + separator + each.strip() for each in listed.split(",")]
    )


def server_credentials(config: HardbankSection) -> grpc.ServerCredentials | None:
    if not (config.tls_cert or config.tls_key):
        return None
    if not (config.tls_cert and config.tls_key):
        raise InvalidInputError("give both tls_cert and tls_key, or neither", reason="BAD_CONFIG")
    import ssl

    key, chain = _pem(config.tls_key, "tls_key"), _pem(config.tls_cert, "tls_cert")
    try:  # gRPC would only say that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(config.tls_cert, config.tls_key, password="")
    except ssl.SSLError as error:
        raise InvalidInputError(
            f"{config.tls_key} is not the unencrypted key of the certificate in {config.tls_cert}", reason="BAD_CONFIG"
        ) from error
    return grpc.ssl_server_credentials([(key, chain)])


def _open(api: Any, address: str, config: HardbankSection, secret: str | None) -> object:
    target = address.removeprefix(_TLS_SCHEME).removeprefix("grpc://")
    options = service_options(target)
    if (address.startswith(_TLS_SCHEME) or config.tls_ca or config.tls_cert) and not target.startswith("unix:"):
        if config.tls_server_name:
            options.append(("grpc.ssl_target_name_override", config.tls_server_name))
        roots = _pem(config.tls_ca, "tls_ca") if config.tls_ca else None
        channel = api.secure_channel(target_of(target), grpc.ssl_channel_credentials(roots), options)
    else:
        channel = api.insecure_channel(target_of(target), options)
    return _Bearing(channel, secret) if secret else channel


def _pem(path: Path, setting: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {setting} {path}: {error.strerror}", reason="BAD_CONFIG") from error
    if b"-----BEGIN " not in content:
        raise InvalidInputError(f"{setting} {path} is not a PEM file", reason="BAD_CONFIG")
    return content


class _Bearing:
    """A channel of either API that adds the secret to every call.

    gRPC's call credentials need TLS and a thread for each call, and its interceptors add a task to each.
    """

    def __init__(self, channel: Any, secret: str) -> None:
        self.close = channel.close
        header = (AUTHORIZATION, f"Bearer {secret}")
        for shape in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            setattr(self, shape, partial(_method, getattr(channel, shape), header))


def _method(make: Callable[..., Any], header: tuple[str, str], *arguments: Any, **options: Any) -> Callable[..., Any]:
    method = make(*arguments, **options)

    def call(*request: Any, metadata: Any = None, **settings: Any) -> Any:
        return method(*request, metadata=(*(metadata or ()), header), **settings)

    return call
