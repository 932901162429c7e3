"""How a process without the Orchestrator checks a token."""

import asyncio
from pathlib import Path

import grpc

from hardbank.shared.access.callers import OWNER, Caller, Role
from hardbank.shared.access.credentials import may_have_tokens
from hardbank.shared.errors import UnavailableError
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.access_pb2 import VerifyTokenRequest
from hardbank.v1.access_pb2_grpc import AccessServiceStub

_RECHECK_SECONDS = 1


class RemoteVerifier:
    """Asks every time and keeps nothing, so that a revocation holds at once. Services' own calls never come here."""

    def __init__(self, orchestrator: grpc.aio.Channel, shared_home: Path | None) -> None:
        self._access = AccessServiceStub(orchestrator)
        self._shared_home = shared_home

    async def verify(self, secret_hash: str, *, await_refusal: bool = False) -> Caller | None:
        request = VerifyTokenRequest(secret_hash=secret_hash, await_refusal=await_refusal)
        try:
            found = await self._access.VerifyToken(request)
        except grpc.RpcError as error:
            failure = from_rpc_error(error)
            if not isinstance(failure, UnavailableError):
                raise failure from error
            if self._shared_home is None or may_have_tokens(self._shared_home):
                raise UnavailableError(f"tokens are checked by the Orchestrator, and {failure}") from error
            await asyncio.sleep(_RECHECK_SECONDS if await_refusal else 0)
            return OWNER  # So that one service can be tried out alone.
        return Caller(found.name, Role(found.role)) if found.role else None
