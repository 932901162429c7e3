"""What a stage is given to work with, and the stream on which it has AgentGate judge a shard."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc
from google.protobuf.duration import from_nanoseconds

from hardbank.services.orchestrator.campaign.causes import most_common_error
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.telemetry.audit import Audit, Note
from hardbank.v1.agent_gate_pb2 import JudgeShardRequest, JudgeShardResponse, Shard
from hardbank.v1.campaign_pb2 import Campaign, Progress
from hardbank.v1.model_pb2 import CallLimits

T = TypeVar("T")
Judge = Callable[["Work", Shard], AsyncGenerator[JudgeShardResponse, None]]
_SHARD_DEADLINE_SECONDS = 30 * 24 * 3600  # Only a backstop: each call within a shard has its own time-out.


class StageDeferredError(Exception):
    """Some of the stage's calls wait for a batch. It runs again when no batch is out."""


@dataclass
class Patience:
    """How long a stop that was asked for waits for the calls in flight. One that a stage makes itself waits for all."""

    for_hung: asyncio.Event = field(default_factory=asyncio.Event)  # It has run out for calls that seem to hang.
    for_all: asyncio.Event = field(default_factory=asyncio.Event)

    def run_out(self, seconds: float, limits: CallLimits, *, is_urgent: bool) -> None:
        """Unless it is urgent, a call that may still answer keeps its whole time-out."""
        loop = asyncio.get_running_loop()
        loop.call_later(seconds, self.for_hung.set)
        loop.call_later(seconds if is_urgent else seconds + limits.timeout.ToNanoseconds() / 1e9, self.for_all.set)


@dataclass
class Work:
    """The context of one stage. A stage can run again after a crash, so all that it stores is safe to repeat."""

    campaign: Campaign
    peers: Peers
    audit: Audit
    note: Note
    judge: Judge
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    patience: Patience = field(default_factory=Patience)
    progress: Progress = field(default_factory=Progress)
    stored_only: bool = False  # As in Shard.
    # The questions that have failed, which its later passes leave out: by a solver's fingerprint, or "" at the gates.
    failed: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    left_out: set[str] = field(default_factory=set)  # As in JudgeShardResponse.

    async def unless_stopped(self, call: Awaitable[T]) -> T | None:
        """Gives None as soon as the work is stopping. It is for a call that loses nothing when it is cut off."""
        return await _until(call, self.stopping)

    async def side_by_side(self, calls: Sequence[Callable[[], Awaitable[T]]]) -> list[T | None]:
        """Makes the calls within the concurrency limit. After a stop or a failure, those not begun give None.

        A failure is raised only when the calls in flight have ended, since they are being paid for. A stop
        that is out of patience cuts them off, and they give None too.
        """
        slots = asyncio.Semaphore(self.campaign.limits.concurrency)
        failures: list[Exception] = []

        async def in_turn(call: Callable[[], Awaitable[T]]) -> T | None:
            async with slots:
                try:
                    if failures or self.stopping.is_set():
                        return None
                    return await _until(call(), self.stopping, self.patience.for_all)
                except Exception as error:
                    failures.append(error)
                    return None

        results = await asyncio.gather(*map(in_turn, calls))
        if failures:
            raise most_common_error(failures)
        return results


async def _until(call: Awaitable[T], *events: asyncio.Event) -> T | None:
    """Cancels the call, and gives None, once all the events are set."""

    async def all_set() -> None:
        for event in events:
            await event.wait()

    calling, stopped = asyncio.ensure_future(call), asyncio.create_task(all_set())
    try:
        await asyncio.wait((calling, stopped), return_when=asyncio.FIRST_COMPLETED)
        return calling.result() if calling.done() else None
    finally:
        calling.cancel()
        stopped.cancel()


@dataclass
class Heartbeat:
    """AgentGate drains the shard unless `renewed` is set at least every `seconds`."""

    seconds: float
    renewed: asyncio.Event = field(default_factory=asyncio.Event)


async def stream_shard(
    peers: Peers, shard: Shard, stopping: asyncio.Event, patience: Patience, heartbeat: Heartbeat | None = None
) -> AsyncGenerator[JudgeShardResponse, None]:
    """Yields the verdicts as they are stored. After `stopping`, it ends with the calls in flight or the patience."""
    call = peers.agent_gate.JudgeShard(timeout=_SHARD_DEADLINE_SECONDS)
    commands = asyncio.create_task(_command(call, shard, stopping, patience, heartbeat))
    try:
        async for response in call:
            yield response
    finally:
        commands.cancel()
        call.cancel()


async def _command(
    call: Any, shard: Shard, stopping: asyncio.Event, patience: Patience, heartbeat: Heartbeat | None
) -> None:
    drain_after = from_nanoseconds(int(heartbeat.seconds * 1e9)) if heartbeat else None
    with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The call has ended, and its reader learns why.
        await call.write(JudgeShardRequest(shard=shard, drain_after=drain_after))
        while heartbeat and await heartbeat.renewed.wait() and not stopping.is_set():
            heartbeat.renewed.clear()
            await call.write(JudgeShardRequest(drain_after=drain_after))
        await stopping.wait()
        await call.write(JudgeShardRequest(drain=True))
        await patience.for_hung.wait()
        await call.write(JudgeShardRequest(cut_off_if_hung=True))
        await patience.for_all.wait()
        await call.write(JudgeShardRequest(cut_off=True))


def judge_here(work: Work, shard: Shard) -> AsyncGenerator[JudgeShardResponse, None]:
    return stream_shard(work.peers, shard, work.stopping, work.patience)
