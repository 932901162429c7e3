"""Decides who a caller is, and whether the call may go on."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, Protocol

from hardbank.shared.access.addresses import models_in, profile_name
from hardbank.shared.access.callers import OWNER, SERVICE, Caller, Role
from hardbank.shared.access.credentials import AUTHORIZATION, ON_BEHALF_OF, SERVICE_KEY_VARIABLE, TOKEN_PREFIX, hash_of
from hardbank.shared.access.least_roles import LEAST_ROLES
from hardbank.shared.config.profiles import RECORDED
from hardbank.shared.errors import NotAllowedError, UnauthenticatedError


class Verifier(Protocol):
    async def verify(self, secret_hash: str, *, await_refusal: bool = False) -> Caller | None:
        """The secret's holder, or None. While there are no tokens, everyone is the owner.

        With `await_refusal` it waits a while for the answer to become None.
        """


class Admission(NamedTuple):
    caller: Caller
    # None when no token could be revoked under this caller.
    secret_hash: str | None = None


class Guard:
    def __init__(
        self, verifier: Verifier, service_key: str, profiles: Collection[str], *, on_loopback: bool, behind: bool
    ) -> None:
        """`behind`: the Orchestrator is in another process, and may forward its callers' calls to this one."""
        self._verifier = verifier
        self._service_key = service_key.encode()
        self._profiles = profiles
        self._on_loopback = on_loopback
        self._behind = behind

    async def admit(self, method: str, request: object, metadata: Mapping[str, Any], peer: str) -> Admission:
        admitted = await self._identify(metadata, peer)
        role, least = admitted.caller.role, LEAST_ROLES.get(method)
        if least is None:
            raise NotAllowedError(f"no role may call {method}", reason="NO_ROLE_FOR_RPC")
        if role < least:
            needed = "admin" if least == Role.SERVICE else least  # Nobody can be given the services' role.
            raise NotAllowedError(
                f"{method.partition('/')[2]} needs the {needed} role, and this token's is {role}", reason="ROLE_TOO_LOW"
            )
        if role < Role.SERVICE:
            _refuse_inline_models(request, self._profiles)
        return admitted

    @asynccontextmanager
    async def until_revoked(self, secret_hash: str) -> AsyncIterator[None]:
        """Cuts the block short as soon as the secret is refused, or can no longer be checked."""

        async def watch() -> Exception:
            failure: Exception = _refusal(secret_hash and TOKEN_PREFIX)
            try:
                while await self._holder(secret_hash, await_refusal=True):
                    pass
            except Exception as error:
                failure = error
            cut.reschedule(0)
            return failure

        try:
            async with asyncio.timeout(None) as cut:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not cut.expired():
                raise
            raise watcher.result() from None

    async def _identify(self, metadata: Mapping[str, Any], peer: str) -> Admission:
        scheme, _, secret = metadata.get(AUTHORIZATION, "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        if hmac.compare_digest(secret.encode(errors="replace"), self._service_key):
            if self._behind and ON_BEHALF_OF in metadata:
                name, role = json.loads(metadata[ON_BEHALF_OF])
                return Admission(Caller(name, Role(role)))
            return Admission(SERVICE)
        if not secret and peer.startswith("unix:"):
            return Admission(OWNER)  # Only the user who runs this process can reach its socket.
        secret_hash = hash_of(secret)
        if (caller := await self._holder(secret_hash)) is None:
            raise _refusal(secret)
        return Admission(caller, secret_hash)

    async def _holder(self, secret_hash: str, *, await_refusal: bool = False) -> Caller | None:
        caller = await self._verifier.verify(secret_hash, await_refusal=await_refusal)
        return caller if caller and (caller.name or self._on_loopback) else None


def on_behalf_of(caller: Caller) -> tuple[str, bytes]:
    """Metadata for a call that is forwarded."""
    return ON_BEHALF_OF, json.dumps(caller).encode()


def _refusal(secret: str) -> UnauthenticatedError:
    if not secret:
        return UnauthenticatedError(
            'this server needs a token. Set HARDBANK_TOKEN, or send the metadata "authorization: Bearer TOKEN"',
            reason="NO_TOKEN",
        )
    if secret.startswith(TOKEN_PREFIX):
        return UnauthenticatedError(
            "the token is unknown to this server, was revoked or has expired", reason="INVALID_TOKEN"
        )
    return UnauthenticatedError(
        f"that is no token, since tokens start with {TOKEN_PREFIX}. If a service sent it, "
        f"give every service the same {SERVICE_KEY_VARIABLE}",
        reason="INVALID_TOKEN",
    )


def _refuse_inline_models(request: object, profiles: Collection[str]) -> None:
    """Refuses a model's address anywhere in a request, with which a caller could aim our keys at any host."""
    for field, model in models_in(request):
        if ":" in model.spec and not model.spec.startswith(RECORDED) and profile_name(model.spec) not in profiles:
            raise NotAllowedError(
                f"only an admin may describe a model inline, so the {field} must be a profile in the server's config",
                reason="INLINE_MODEL",
            )
