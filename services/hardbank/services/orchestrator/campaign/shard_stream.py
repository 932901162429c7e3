"""One shard's stream to AgentGate."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.duration_pb2 import Duration

from hardbank.shared.rpc.peers import Peers
from hardbank.v1.agent_gate_pb2 import JudgeShardRequest, JudgeShardResponse, Shard

_SHARD_DEADLINE_SECONDS = 30 * 24 * 3600  # Only a backstop: each call within a shard has its own time-out.


@dataclass
class Heartbeat:
    """AgentGate drains the shard unless `renewed` is set at least every `seconds`."""

    seconds: float
    renewed: asyncio.Event = field(default_factory=asyncio.Event)


async def judge(
    peers: Peers, shard: Shard, stopping: asyncio.Event, heartbeat: Heartbeat | None = None
) -> AsyncGenerator[JudgeShardResponse, None]:
    """Yields the verdicts as they are stored. After `stopping`, it ends with the calls that were in flight."""
    call = peers.agent_gate.JudgeShard(timeout=_SHARD_DEADLINE_SECONDS)
    commands = asyncio.create_task(_command(call, shard, stopping, heartbeat))
    try:
        async for response in call:
            yield response
    finally:
        commands.cancel()
        call.cancel()


async def _command(call: Any, shard: Shard, stopping: asyncio.Event, heartbeat: Heartbeat | None) -> None:
    drain_after = (
        Duration(seconds=int(heartbeat.seconds), nanos=int(heartbeat.seconds % 1 * 1e9)) if heartbeat else None
    )
    with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The call has ended, and its reader learns why.
        await call.write(JudgeShardRequest(shard=shard, drain_after=drain_after))
        while heartbeat and await heartbeat.renewed.wait() and not stopping.is_set():
            heartbeat.renewed.clear()
            await call.write(JudgeShardRequest(drain_after=drain_after))
        await stopping.wait()
        await call.write(JudgeShardRequest(drain=True))
