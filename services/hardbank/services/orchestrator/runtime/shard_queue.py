"""Spreads a campaign's shards over the replicas, through a DBOS queue.

A shard that is lost is never replayed. Its stage starts again instead, from the verdicts that were stored.
"""

import asyncio
import base64
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from dbos import DBOS

from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.campaign.work import Heartbeat, Patience, Work, stream_shard
from hardbank.services.orchestrator.runtime import workflow_ids
from hardbank.services.orchestrator.store import Campaigns
from hardbank.shared.durable.engine import ACTIVE, Engine, start_workflow
from hardbank.shared.errors import HardbankError, UnavailableError
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours, rebuilt
from hardbank.shared.telemetry.context import restored, saved_context
from hardbank.v1.agent_gate_pb2 import JudgeShardResponse, Shard

_log = logging.getLogger(__name__)

QUEUE = "shards"
_POLL_SECONDS = 0.25
_HEARTBEAT = 0.6  # Of a lease. A stalled replica's shards must have stopped before it is given up for dead.
_VERDICTS = "verdicts"
_SCORES = "scores"
_PICKS = "picks"
_DEFERRED = "deferred"
_LEFT_OUT = "left_out"
_DECLINED = "declined"
_FAILURE = "failure"


class ShardQueue:
    """Create this before DBOS launches."""

    def __init__(
        self, engine: Engine, campaigns: Campaigns, peers: Peers, lease_seconds: float, pause_seconds: float
    ) -> None:
        self.working: dict[asyncio.Task[Any], asyncio.Event] = {}  # With what tells each to stop.
        self._campaigns = campaigns
        self._peers = peers
        self._heartbeat_seconds = lease_seconds * _HEARTBEAT
        self._pause_seconds = pause_seconds
        self._leaving = False

        @DBOS.workflow(name=workflow_ids.SHARD)
        async def shard(encoded: str, run: int, metadata: dict[str, str]) -> Any:
            stopping, task = asyncio.Event(), asyncio.current_task()
            if self._leaving or task is None:
                return {_DECLINED: True}
            engine.track(DBOS.workflow_id)
            self.working[task] = stopping
            task.add_done_callback(self.working.pop)
            given = Shard.FromString(base64.b64decode(encoded))
            return await DBOS.run_step_async({"name": "judge"}, self._work_on, given, run, metadata, stopping)

        self._workflow = shard

    async def open(self) -> None:
        await DBOS.register_queue_async(QUEUE, polling_interval_sec=_POLL_SECONDS)

    def leave(self) -> None:
        """This replica ends its shards with the calls in flight, and takes no more."""
        self._leaving = True
        for stopping in self.working.values():
            stopping.set()

    async def judge(self, work: Work, shard: Shard) -> AsyncGenerator[JudgeShardResponse, None]:
        """Yields the verdicts as the replica that took the shard reports them."""
        yielded: set[str] = set()
        encoded = base64.b64encode(shard.SerializeToString()).decode()
        outcome: dict[str, Any] = {_DECLINED: True}
        while outcome.get(_DECLINED) and not work.stopping.is_set():
            workflow_id = workflow_ids.new_for_shard(work.campaign.campaign_id, work.campaign.run)
            await start_workflow(workflow_id, self._workflow, encoded, work.campaign.run, saved_context(), queue=QUEUE)
            ended = None
            while ended is None:
                await asyncio.sleep(_POLL_SECONDS)
                ended = await _outcome(workflow_id, withdraw=work.stopping.is_set())
                reported = ended.get(_VERDICTS) if ended else await DBOS.get_event_async(workflow_id, _VERDICTS, 0)
                if fresh := {name: kind for name, kind in (reported or {}).items() if name not in yielded}:
                    yielded.update(fresh)
                    yield JudgeShardResponse(verdicts=fresh)
            await DBOS.delete_workflow_async(workflow_id)
            outcome = ended
            yield JudgeShardResponse(
                scores=outcome.get(_SCORES),
                picks=outcome.get(_PICKS),
                deferred=outcome.get(_DEFERRED, 0),
                left_out=outcome.get(_LEFT_OUT),
            )
        if _FAILURE in outcome:
            raise rebuilt(*outcome[_FAILURE])
        if len(yielded) + outcome.get(_DEFERRED, 0) < len(shard.entries):
            work.stopping.set()  # Its replica may have heard of a pause first.

    async def _work_on(
        self, shard: Shard, run: int, metadata: dict[str, str], stopping: asyncio.Event
    ) -> dict[str, Any]:
        """Judges a shard here. A failure is a value, since DBOS would replay an exception as another type."""
        verdicts: dict[str, Any] = {}
        scores: dict[str, int] = {}
        picks: dict[str, int] = {}
        deferred, left_out = 0, set[str]()
        heartbeat, patience = Heartbeat(self._heartbeat_seconds), Patience()
        watcher = asyncio.create_task(self._watch(shard, run, verdicts, stopping, patience, heartbeat))
        try:
            if not await self._should_stop(shard.campaign_id, run):
                with restored(metadata):
                    async with aclosing(stream_shard(self._peers, shard, stopping, patience, heartbeat)) as stream:
                        async for more in stream:
                            verdicts.update(more.verdicts)
                            scores.update(more.scores)
                            picks.update(more.picks)
                            left_out.update(more.left_out)
                            deferred += more.deferred
            if len(verdicts) + deferred < len(shard.entries) and not await self._should_stop(shard.campaign_id, run):
                raise UnavailableError("the replica that had one of its shards is stopping, or had stalled")
        except Exception as error:
            if (failure := as_ours(error)) is None:
                _log.error("a shard of campaign %s failed", shard.campaign_id, exc_info=error)
                failure = HardbankError(repr(error))
            return {_VERDICTS: verdicts, _FAILURE: [failure.code, failure.reason, str(failure)]}
        finally:
            watcher.cancel()
        return {_VERDICTS: verdicts, _SCORES: scores, _PICKS: picks, _DEFERRED: deferred, _LEFT_OUT: [*left_out]}

    async def _watch(
        self,
        shard: Shard,
        run: int,
        verdicts: dict[str, Any],
        stopping: asyncio.Event,
        patience: Patience,
        heartbeat: Heartbeat,
    ) -> None:
        """Reports new verdicts. Stops the shard with its run, or if this replica was given up for dead."""
        reported = 0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(Exception):  # The shard's own calls find out about an outage.
                campaign = await self._campaigns.get(shard.campaign_id)
                if lifecycle.should_stop(campaign, run) or await _outcome(str(DBOS.workflow_id)):
                    stopping.set()
                    is_urgent = self._leaving or lifecycle.is_urgent(campaign)
                    patience.run_out(self._pause_seconds, shard.limits, is_urgent=is_urgent)
                heartbeat.renewed.set()
                if reported < (known := len(verdicts)):
                    await DBOS.set_event_async(_VERDICTS, dict(verdicts))
                    reported = known

    async def _should_stop(self, campaign_id: str, run: int) -> bool:
        return lifecycle.should_stop(await self._campaigns.get(campaign_id), run)


async def _outcome(workflow_id: str, *, withdraw: bool = False) -> dict[str, Any] | None:
    """None while it is under way. With `withdraw`, one that no replica has taken counts as declined."""
    found = await DBOS.list_workflows_async(workflow_ids=[workflow_id], load_input=False)
    status = found[0].status if found else ""
    if withdraw and status == "ENQUEUED":
        return {_DECLINED: True}
    if status in ACTIVE:
        return None
    if status == "SUCCESS" and isinstance(output := found[0].output, dict):
        return output
    return {_FAILURE: [UnavailableError.code, "UNREACHABLE", "the replica that had one of its shards is gone"]}
