"""One shard's stream to AgentGate."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import grpc

from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import JudgeShardRequest, Shard
from hardbank.v1.verdict_pb2 import VerdictKind

Verdicts = Mapping[str, VerdictKind.ValueType]
Metadata = Sequence[tuple[str, str | bytes]]

_SHARD_DEADLINE_SECONDS = 30 * 24 * 3600  # Only a backstop: each call within a shard has its own time-out.


async def judge(
    peers: Peers, shard: Shard, stopping: asyncio.Event, metadata: Metadata
) -> AsyncGenerator[Verdicts, None]:
    """Yields the verdicts as they are stored. After `stopping`, it ends with the calls that were in flight."""
    call = peers.agent_gate.JudgeShard(timeout=_SHARD_DEADLINE_SECONDS, metadata=tuple(metadata))
    commands = asyncio.create_task(_command(call, shard, stopping))
    try:
        async for response in call:
            yield response.verdicts
    finally:
        commands.cancel()
        call.cancel()


async def _command(call: Any, shard: Shard, stopping: asyncio.Event) -> None:
    with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The call has ended, and its reader learns why.
        await call.write(JudgeShardRequest(shard=shard))
        await stopping.wait()
        await call.write(JudgeShardRequest(drain=True))
