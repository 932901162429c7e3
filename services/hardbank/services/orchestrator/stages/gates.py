"""The stage that sends a round's open questions to AgentGate.

Shards overlap: the next goes out while the last still has questions open, so a slow question holds up no other.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc

from hardbank.services.orchestrator import lifecycle, sources
from hardbank.services.orchestrator.stages.work import Work
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.rpc.paging import pages
from hardbank.shared.telemetry.context import outgoing
from hardbank.v1.agent_gate_pb2 import JudgeShardRequest, Shard
from hardbank.v1.verdict_pb2 import VERDICT_KIND_UNDECIDED, Entry
from hardbank.v1.verdict_store_pb2 import ListEntriesRequest

_SHARD_SIZE = 200
_SHARD_DEADLINE_SECONDS = 30 * 24 * 3600  # Only a backstop: each call within a shard has its own time-out.


async def run(work: Work) -> Event:
    tally = await sources.tally(work.peers, work.campaign)
    work.progress.total = sum(cell.count for cell in tally.cells if cell.verdict == VERDICT_KIND_UNDECIDED)
    await _Feeder(work).feed()
    work.note.say(
        f"The gates of round {work.campaign.checkpoint.round} took "
        f"{work.progress.done:,} of {names.counted(work.progress.total, 'open question')}."
    )
    return lifecycle.gated


class _Feeder:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._sent = 0
        self._moved = asyncio.Event()
        self._fault: Exception | None = None

    async def feed(self) -> None:
        """A fault drains the other shards before it is raised, so that their calls in flight are kept."""
        async with asyncio.TaskGroup() as shards:
            try:
                await self._send_shards(shards)
            except Exception as error:
                self._fail(error)
        if self._fault:
            raise self._fault

    async def _send_shards(self, shards: asyncio.TaskGroup) -> None:
        work = self._work
        backlog = 2 * work.campaign.limits.concurrency + _SHARD_SIZE
        request = ListEntriesRequest(
            campaign_id=work.campaign.campaign_id, verdict=VERDICT_KIND_UNDECIDED, page_size=_SHARD_SIZE
        )
        async for page in pages(work.peers.verdict_store.ListEntries, request):
            while self._sent - work.progress.done >= backlog and not work.stopping.is_set():
                self._moved.clear()
                await self._moved.wait()
            if work.stopping.is_set() or not page.entries:
                return
            self._sent += len(page.entries)
            shards.create_task(self._judge(page.entries))

    async def _judge(self, entries: Sequence[Entry]) -> None:
        call = self._work.peers.agent_gate.JudgeShard(timeout=_SHARD_DEADLINE_SECONDS, metadata=outgoing())
        commands = asyncio.create_task(self._command(call, sources.shard(self._work.campaign, entries)))
        try:
            async for response in call:
                self._work.progress.done += len(response.verdicts)
                self._moved.set()
        except Exception as error:
            self._fail(error)
        finally:
            commands.cancel()
            call.cancel()
            self._moved.set()

    async def _command(self, call: Any, shard: Shard) -> None:
        with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The call has ended, and its reader learns why.
            await call.write(JudgeShardRequest(shard=shard))
            await self._work.stopping.wait()
            await call.write(JudgeShardRequest(drain=True))

    def _fail(self, error: Exception) -> None:
        self._fault = self._fault or error
        self._work.stopping.set()
