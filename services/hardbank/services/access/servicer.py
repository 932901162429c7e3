"""The RPCs for tokens, and the verifier that the Orchestrator's own process uses."""

import asyncio
import logging
import math
from contextlib import AsyncExitStack, suppress
from typing import TypeVar

import grpc

from hardbank.services.access import store
from hardbank.shared import limits
from hardbank.shared.access.callers import OWNER, Caller, Role, current_caller
from hardbank.shared.access.credentials import TOKEN_PREFIX, hash_of, may_have_tokens, new_secret
from hardbank.shared.database.engine import LazyDatabase, Work
from hardbank.shared.database.storage import Storage
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.paging import Page
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.server import Context
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import access_pb2 as pb
from hardbank.v1 import access_pb2_grpc as rpc
from hardbank.v1.review_pb2 import ReleaseClaimsRequest

T = TypeVar("T")

_log = logging.getLogger(__name__)
_MAX_NAME_LENGTH = 100
_RELEASE_SECONDS = 5
_MAX_LIFETIME_SECONDS = 36_525 * 86_400
_HOLD_SECONDS = 30
_SHARED_HOLD_SECONDS = 2  # A revocation on another replica wakes nobody here.
_NO_ADMIN_LEFT = "No admin's token is left. To make one, run `hardbank token create` on the server."
_GRANTABLE: list[int] = [role for role in Role if role != Role.SERVICE]


class Access(rpc.AccessServiceServicer):
    """Opens its database on first use, and makes it with the first token. `resources` closes it."""

    def __init__(self, storage: Storage, resources: AsyncExitStack, peers: Peers) -> None:
        self._peers = peers
        self._home = storage.home
        self._guarded = bool(storage.url)  # Any replica may have made a token.
        self._hold_seconds = _SHARED_HOLD_SECONDS if storage.url else _HOLD_SECONDS
        self._database = LazyDatabase(lambda: store.STORE.open(storage), resources)
        self._changed = asyncio.Event()

    async def has_valid_tokens(self) -> bool:
        return self._is_guarded() and await self._read(store.any_valid)

    async def verify(self, secret_hash: str, *, await_refusal: bool = False) -> Caller | None:
        changed = self._changed
        caller: Caller | None = OWNER
        seconds_left = math.inf
        if self._is_guarded():
            caller, seconds_left = await self._read(lambda db: store.holder(db, secret_hash))
        if caller is None or not await_refusal:
            return caller
        with suppress(TimeoutError):
            async with asyncio.timeout(min(self._hold_seconds, seconds_left)):
                await changed.wait()
        return await self.verify(secret_hash)

    async def CreateToken(self, request: pb.CreateTokenRequest, context: Context) -> pb.CreateTokenResponse:
        _check(request)
        secret = new_secret(TOKEN_PREFIX)
        token = await self._write(lambda db: store.create(db, request, hash_of(secret)))
        return pb.CreateTokenResponse(token=token, secret=secret)

    async def ListTokens(self, request: pb.ListTokensRequest, context: Context) -> pb.ListTokensResponse:
        if not self._is_guarded():
            return pb.ListTokensResponse()
        found, next_page = await self._read(lambda db: store.list_tokens(db, Page(request)))
        return pb.ListTokensResponse(tokens=found, next_page_token=next_page)

    async def RevokeToken(self, request: pb.RevokeTokenRequest, context: Context) -> pb.RevokeTokenResponse:
        token, left = await self._write(lambda db: (store.revoke(db, request.token_id), store.valid(db)))
        if not any(each.name == token.name and each.role >= Role.REVIEWER for each in left):
            await self._release_claims(token.name)
        is_last = token.role == pb.ROLE_ADMIN and all(each.role != pb.ROLE_ADMIN for each in left)
        return pb.RevokeTokenResponse(token=token, warnings=[_NO_ADMIN_LEFT] if is_last else [])

    async def GetCaller(self, request: pb.GetCallerRequest, context: Context) -> pb.GetCallerResponse:
        caller = current_caller()
        return pb.GetCallerResponse(name=caller.name, role=pb.Role.ValueType(caller.role))

    async def VerifyToken(self, request: pb.VerifyTokenRequest, context: Context) -> pb.VerifyTokenResponse:
        caller = await self.verify(request.secret_hash, await_refusal=request.await_refusal)
        if caller is None:
            return pb.VerifyTokenResponse()
        return pb.VerifyTokenResponse(name=caller.name, role=pb.Role.ValueType(caller.role))

    async def _release_claims(self, holder: str) -> None:
        """A revocation must work while Review is down. The claims then end at their own time."""
        try:
            await self._peers.review.ReleaseClaims(ReleaseClaimsRequest(reviewer=holder), timeout=_RELEASE_SECONDS)
        except grpc.RpcError as error:
            _log.warning("the claims of %s were not released: %s", holder, as_ours(error))

    def _is_guarded(self) -> bool:
        """Once true it stays so, even if the file is deleted under a running server."""
        self._guarded = self._guarded or may_have_tokens(self._home)
        return self._guarded

    async def _read(self, work: Work[T]) -> T:
        # Shielded, because a stream's watcher is cancelled at any moment, and that would spoil a pooled connection.
        return await asyncio.shield(self._database.read(work))

    async def _write(self, work: Work[T]) -> T:
        async def write() -> T:
            result = await self._database.write(work)
            self._changed.set()
            self._changed = asyncio.Event()
            return result

        return await asyncio.shield(write())  # Open streams hear of a revocation even if its caller has gone.


def _check(request: pb.CreateTokenRequest) -> None:
    name = request.name
    if not (0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise InvalidInputError(
            f"a token's name must be 1 to {_MAX_NAME_LENGTH} printable characters, with no space at either end"
        )
    if request.role not in _GRANTABLE:
        raise InvalidInputError(f"a token's role must be one of {', '.join(map(str, _GRANTABLE))}")
    if request.HasField("lifetime") and not 1 <= request.lifetime.seconds <= _MAX_LIFETIME_SECONDS:
        raise InvalidInputError("a token's lifetime must be from one second to a hundred years")
    if len(request.request_id) > limits.MAX_ID_LENGTH:
        raise InvalidInputError(f"request_id is longer than {limits.MAX_ID_LENGTH} characters")
