"""Runs a stage whose calls go in batches: a pass sends them, and after a wait the next pass finds their replies."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.orchestrator.campaign.work import StageDeferredError, Work, judge_here
from hardbank.services.orchestrator.store import Event
from hardbank.shared import names
from hardbank.shared.calls.batches import BatchStore
from hardbank.shared.calls.spending import BUDGET
from hardbank.shared.config.profiles import LOCAL, NONE
from hardbank.shared.domain.campaigns import can_write_new, checker_of, kind_of, spec_of
from hardbank.shared.errors import HaltedError, UnavailableError
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.v1 import campaign_pb2 as pb
from hardbank.v1.agent_gate_pb2 import CheckBatchSupportRequest, CollectBatchesRequest
from hardbank.v1.batch_pb2 import BATCH_STATE_COLLECTED, BATCH_STATE_DELETED, Batch
from hardbank.v1.campaign_pb2 import Campaign, Progress
from hardbank.v1.gates_pb2 import PRESET_STRICT
from hardbank.v1.verdict_store_pb2 import ForgetBatchFailuresRequest

Stage = Callable[[Work], Awaitable[Event]]

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.2, 60
_CANCEL_SECONDS = 15 * 60  # OpenAI takes up to ten minutes.
_CANCEL_IN_AN_OUTAGE_SECONDS = 20
_ASKING = (pb.STAGE_GATES, pb.STAGE_ASK, pb.STAGE_CALIBRATE, pb.STAGE_PUBLISH)  # The last asks held-out solvers.


async def check_support(peers: Peers, campaign: Campaign) -> list[str]:
    """Refuses a campaign whose models have no batch API. Gives warnings of the work that goes direct."""
    spec = campaign.harden
    solvers = {
        "harden": [spec.solver, *spec.panel, spec.holdout, *spec.more_holdouts],
        "evaluate": [campaign.evaluate.solver],
        "calibrate": list(campaign.calibrate.solvers),
    }[kind_of(campaign)]
    checker = spec.writer if spec.settings.preset == PRESET_STRICT and not spec.checker.spec else checker_of(spec)
    request = CheckBatchSupportRequest(
        solvers=[each for each in solvers if each.spec],
        others=[spec.captioner] if spec.captioner.spec not in ("", NONE) else [],
        checker=checker if checker.spec not in ("", NONE) else None,
        has_materials=bool(spec_of(campaign).material_set_id),
    )
    warnings = [*(await peers.agent_gate.CheckBatchSupport(request)).warnings, *writer_warnings(campaign)]
    if spec_of(campaign).transcriber.spec not in ("", LOCAL, NONE):
        warnings.append("The transcriber's calls go direct, at the full price.")
    return warnings


def writer_warnings(campaign: Campaign) -> list[str]:
    spec = campaign.harden
    writes = spec.writer.spec not in ("", LOCAL) and (can_write_new(campaign) or spec.settings.repair)
    return ["The writer works in steps, so its calls go direct, at the full price."] if writes else []


async def out(peers: Peers, campaign_id: str) -> list[Batch]:
    return [each for each in await BatchStore(peers).of(campaign_id) if each.state < BATCH_STATE_COLLECTED]


class Passes:
    """Runs one stage as often as its batches need."""

    def __init__(self, work: Work, is_cancelling: Callable[[], Awaitable[bool]]) -> None:
        self._warnings: list[str] = []
        self._work = work
        self._is_cancelling = is_cancelling
        self._campaign_id = work.campaign.campaign_id

    async def run(self, stage: Stage) -> Event:
        work = self._work
        if not (work.campaign.limits.batch or await self._unfinished()):
            return await stage(work)
        then = await self._run(stage)
        calls = sum(each.reserved.calls for each in await out(work.peers, self._campaign_id))

        def event(campaign: Campaign) -> None:
            lifecycle.warn(campaign, *dict.fromkeys(self._warnings))
            then(campaign)
            if calls and campaign.state == pb.CAMPAIGN_STATE_PAUSED:
                campaign.state_reason += (
                    f" The vendor goes on with {names.counted(calls, 'call')} in batches, which a resume collects."
                )

        return event

    async def _run(self, stage: Stage) -> Event:
        work = self._work
        await work.peers.verdict_store.ForgetBatchFailures(ForgetBatchFailuresRequest(campaign_id=self._campaign_id))
        await self._wait()  # A model may go direct by now, and a direct call does not look for itself in the batches.
        while not work.stopping.is_set():
            try:
                return await self._last_pass(stage)
            except StageDeferredError:
                pass
            except Exception as error:
                if not isinstance(failure := as_ours(error), HaltedError):
                    raise
                # What is out may cost less than it is counted as.
                if failure.reason != BUDGET or not await out(work.peers, self._campaign_id):
                    await self._judge_stored(stage)
                    raise
            await self._wait()
        await self._cancel_if_asked(stage)
        return await stage(work)

    async def _last_pass(self, stage: Stage) -> Event:
        """Raises StageDeferredError unless it is the last. A fault stops only this pass, so it has its own event."""
        work = replace(self._work, stopping=asyncio.Event())
        work.progress.Clear()
        relay = asyncio.create_task(self._work.stopping.wait())
        relay.add_done_callback(lambda _: work.stopping.set())
        try:
            result = await stage(work)
        finally:
            stopped = work.stopping.is_set()
            relay.cancel()
        if not stopped:
            await self._wait()  # For a batch whose questions were settled meanwhile, as by a reviewer.
        await self._cancel_if_asked(stage)
        return result

    async def _judge_stored(self, stage: Stage) -> None:
        """Turns the replies that were collected into attempts and verdicts, with no new call."""
        work = self._work
        if work.campaign.checkpoint.stage in _ASKING:
            quiet = replace(work, stopping=asyncio.Event(), progress=Progress(), judge=judge_here, stored_only=True)
            with suppress(StageDeferredError):
                await stage(quiet)

    async def _cancel_if_asked(self, stage: Stage) -> None:
        if not (self._work.stopping.is_set() and await self._is_cancelling()):
            return
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._poll(cancel=True)
        except Exception as error:
            if (failure := as_ours(error)) is None and not isinstance(error, TimeoutError):
                raise
            why = failure or "it did not end in time"
            self._warnings.append(
                f"A batch may still be at its vendor. To try again, cancel once more. The cause: {why}"
            )
        await self._judge_stored(stage)

    async def _wait(self) -> None:
        """Until no batch is out, or the campaign is stopping."""
        if await self._unfinished():
            await self._work.unless_stopped(self._poll(cancel=False))

    async def _poll(self, *, cancel: bool) -> None:
        work, began = self._work, time.monotonic()
        request = CollectBatchesRequest(campaign_id=self._campaign_id, cancel=cancel, give_up=work.campaign.give_up)
        try:
            while (response := await work.peers.agent_gate.CollectBatches(request)).wait.batches:
                work.progress.batch_wait.CopyFrom(response.wait)
                waited = time.monotonic() - began
                if cancel and response.wait.problem and waited > _CANCEL_IN_AN_OUTAGE_SECONDS:
                    raise UnavailableError(response.wait.problem)
                await asyncio.sleep(min(max(waited / 10, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS))
            self._warnings.extend(response.warnings)
        finally:
            work.progress.ClearField("batch_wait")

    async def _unfinished(self) -> bool:
        """Whether a vendor still holds any batch, or its files."""
        stored = await BatchStore(self._work.peers).of(self._campaign_id)
        return any(each.state != BATCH_STATE_DELETED for each in stored)
