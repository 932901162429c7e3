"""Runs the stage at a campaign's checkpoint, and stores the next checkpoint."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import partial
from weakref import WeakValueDictionary

import sqlalchemy as sa

from hardbank.services.orchestrator import pending_preflight, pilot, transcribe, upgrade
from hardbank.services.orchestrator.calibrate import stages as calibration
from hardbank.services.orchestrator.campaign import batches, failed_calls, lifecycle, versions
from hardbank.services.orchestrator.campaign.lifecycle import label, should_stop
from hardbank.services.orchestrator.campaign.work import Judge, Work, judge_here
from hardbank.services.orchestrator.evaluate import chain, measure
from hardbank.services.orchestrator.harden import audit_sample, calibrated, caption, refill, rounds
from hardbank.services.orchestrator.store import Campaigns, Event
from hardbank.shared import names
from hardbank.shared.config.profiles import MODEL_CHANGED
from hardbank.shared.database import failures
from hardbank.shared.domain.campaigns import kind_of
from hardbank.shared.errors import HardbankError, UnavailableError
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry.audit import Audit
from hardbank.shared.telemetry.context import Subject, about, under
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.campaign_pb2 import Campaign, Progress
from hardbank.v1.decision_pb2 import DECISION_KIND_STAGE

_log = logging.getLogger(__name__)

_HARDENING_STAGES: dict[int, Callable[[Work], Awaitable[Event]]] = {
    pb.STAGE_TRANSCRIBE: transcribe.run,
    pb.STAGE_CAPTION: caption.run,
    pb.STAGE_CHECK: rounds.check,
    pb.STAGE_CALIBRATE: calibrated.run,
    pb.STAGE_REFILL: refill.run,
    pb.STAGE_GATES: rounds.gates,
    pb.STAGE_PUBLISH: rounds.publish,
}
_EVALUATION_STAGES: dict[int, Callable[[Work], Awaitable[Event]]] = {
    pb.STAGE_TRANSCRIBE: transcribe.run,
    pb.STAGE_CHECK: measure.check,
    pb.STAGE_WAIT: measure.wait,
    pb.STAGE_ASK: measure.ask,
    pb.STAGE_ANALYSE: chain.analyse,
    pb.STAGE_COMPARE: chain.compare,
}
_CALIBRATION_STAGES: dict[int, Callable[[Work], Awaitable[Event]]] = {
    pb.STAGE_TRANSCRIBE: transcribe.run,
    pb.STAGE_CHECK: calibration.check,
    pb.STAGE_CALIBRATE: calibration.calibrate,
}
_STAGES = {"harden": _HARDENING_STAGES, "evaluate": _EVALUATION_STAGES, "calibrate": _CALIBRATION_STAGES}
_FIRST_PROGRESS_SECONDS = 0.25
_PROGRESS_SLOWS_BY = 1.05  # Each report is a commit that every follower reads, so a long stage makes fewer.
_LONGEST_PROGRESS_SECONDS = 1
_TRIES_WITHOUT_PROGRESS = 5  # With the channels' own retries, long enough for a service to restart.
_RETRY_SECONDS = 2
_TICKS_A_LEASE, _TICKS_FOR_A_READ = 10, 6  # Counted in ticks, so that one long turn of the event loop is no silence.


class _CutOffError(UnavailableError):
    """The stage was stopped because the database did not answer. Its outcome is not that of the whole stage."""


class Stepper:
    def __init__(
        self, campaigns: Campaigns, peers: Peers, audit: Audit, pause_seconds: float, lease_seconds: float | None = None
    ) -> None:
        """There is a lease where another process could take the campaign over."""
        self._lease_seconds = lease_seconds
        self.judge: Judge = judge_here
        self.await_turn: Callable[[str, int], Awaitable[None]] | None = None  # For work in other processes.
        self._campaigns = campaigns
        self._peers = peers
        self._audit = audit
        self._pause_seconds = pause_seconds
        # A run that was resumed while it was still draining waits for its calls, rather than repeating them.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def step(self, campaign_id: str, run: int, expected: str) -> str:
        """Gives the label of the next step. A step that is replayed after its checkpoint was stored does nothing."""
        # `await_turn` waits for earlier runs to end, which they cannot do while they wait for this lock.
        turn = nullcontext() if self.await_turn else self._turns.setdefault(campaign_id, asyncio.Lock())
        async with turn:
            campaign = await self._campaigns.get(campaign_id)
            if label(campaign, run) == expected:
                root = campaign.root_span_id
                with under(campaign.trace_id, root), about(Subject(campaign_id, campaign.checkpoint.round)):
                    event = await self._outcome(campaign)
                await self._audit.flush()
                campaign = await self._campaigns.update_run(campaign_id, run, event)
            return label(campaign, run)

    async def crashed(self, campaign_id: str, run: int, error: Exception) -> None:
        """A step or its checkpoint could not be stored. After an outage, the supervisor starts a new run."""
        failure = _failure(campaign_id, error)
        if not isinstance(failure, UnavailableError):
            try:
                await self._campaigns.update_run(campaign_id, run, partial(lifecycle.crashed, error=failure))
            except HardbankError:
                _log.error("campaign %s has stopped, because %s", campaign_id, failure)
                self._campaigns.unstored[campaign_id, run] = failure

    async def _outcome(self, campaign: Campaign) -> Event:
        """The stage's event. A failure is an event too, since DBOS would replay an exception as another type."""
        run_stage = _STAGES[kind_of(campaign)][campaign.checkpoint.stage]
        if campaign.limits.pilot and campaign.checkpoint.stage in pilot.STAGES:
            run_stage = pilot.run
        if pending_preflight.is_due(campaign):
            run_stage = pending_preflight.run
        tries = furthest = 0
        while True:
            progress = Progress()
            try:
                if self.await_turn:
                    await self.await_turn(campaign.campaign_id, campaign.run)
                return await self._run_stage(run_stage, campaign, progress)
            except Exception as error:
                failure = _failure(campaign.campaign_id, error)
            tries = 1 if progress.done > furthest else tries + 1
            if campaign.checkpoint.stage != pb.STAGE_GATES:  # Only the gates do not count stored work again.
                furthest = max(furthest, progress.done)
            stopping = should_stop(await self._campaigns.get(campaign.campaign_id), campaign.run)
            if isinstance(failure, _CutOffError) and not stopping:  # The database has just answered.
                tries = 0
                continue
            if failure.reason == MODEL_CHANGED and run_stage is not upgrade.run and not stopping:
                run_stage = upgrade.run
                continue
            if stopping or not isinstance(failure, UnavailableError) or tries >= _TRIES_WITHOUT_PROGRESS:
                return partial(lifecycle.on_failure, error=failure)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _run_stage(
        self, run_stage: Callable[[Work], Awaitable[Event]], campaign: Campaign, progress: Progress
    ) -> Event:
        stage, campaign.limits.stage_id = campaign.checkpoint.stage, uuid.uuid4().hex
        with self._audit.decision(names.STAGES[stage], DECISION_KIND_STAGE, run=campaign.run) as note:
            work = Work(campaign, self._peers, self._audit, note, progress=progress, judge=self.judge)
            if should_stop(campaign, campaign.run):
                work.stopping.set()
            async with asyncio.TaskGroup() as group:
                relays = [group.create_task(self._relay_stop(work)), group.create_task(self._relay_progress(work))]
                relays.append(group.create_task(failed_calls.follow(work)))
                cut_off = asyncio.Event()
                if self._lease_seconds:
                    relays.append(group.create_task(self._stop_when_cut_off(work, self._lease_seconds, cut_off)))
                event = await batches.Passes(work, partial(self._is_cancelling, campaign)).run(run_stage)
                if cut_off.is_set():
                    raise _CutOffError("the database did not answer, so the stage was stopped and will start again")
                await audit_sample.draw_at_the_end(self._peers, campaign, event)
                if campaign.HasField("harden"):
                    latest = await self._campaigns.get(campaign.campaign_id)  # It may have been cancelled meanwhile.
                    if latest.run == campaign.run:
                        event = await versions.keep_result(self._peers, latest, event)
                for relay in relays:
                    relay.cancel()
        return partial(lifecycle.sent_without, left_out=work.left_out, then=event) if work.left_out else event

    async def _is_cancelling(self, campaign: Campaign) -> bool:
        latest = await self._campaigns.get(campaign.campaign_id)
        return (latest.run, latest.state) == (campaign.run, pb.CAMPAIGN_STATE_CANCELLING)

    async def _relay_stop(self, work: Work) -> None:
        async for latest in self._campaigns.follow(work.campaign.campaign_id):
            if should_stop(latest, work.campaign.run):
                work.stopping.set()
                work.patience.run_out(self._pause_seconds, work.campaign.limits, is_urgent=lifecycle.is_urgent(latest))

    async def _stop_when_cut_off(self, work: Work, lease_seconds: float, cut_off: asyncio.Event) -> None:
        """Another replica is about to take the campaign over, and the two would pay for the same calls."""
        tick = lease_seconds / _TICKS_A_LEASE
        while True:
            await asyncio.sleep(tick)
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(self._campaigns.get(work.campaign.campaign_id))
                for _ in range(_TICKS_FOR_A_READ):
                    await asyncio.wait([reading], timeout=tick)
                if not reading.done():
                    cut_off.set()
                    work.stopping.set()

    async def _relay_progress(self, work: Work) -> None:
        def show(campaign: Campaign) -> None:
            campaign.progress.CopyFrom(work.progress)

        shown, pause = work.campaign, _FIRST_PROGRESS_SECONDS
        while True:
            await asyncio.sleep(pause)
            pause = min(pause * _PROGRESS_SLOWS_BY, _LONGEST_PROGRESS_SECONDS)
            if shown.progress != work.progress:
                with suppress(HardbankError):  # It is only for show, and must not cut off the calls in flight.
                    shown = await self._campaigns.update_run(shown.campaign_id, work.campaign.run, show)


def _failure(campaign_id: str, error: BaseException) -> HardbankError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, sa.exc.DBAPIError):
        return failures.as_ours(error, "of workflows")
    if (failure := as_ours(error)) is None:
        _log.error("campaign %s failed", campaign_id, exc_info=error)
    return failure or HardbankError(repr(error))
