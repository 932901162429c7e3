"""The Orchestrator's RPCs."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from hardbank.services.orchestrator import store, upgrade
from hardbank.services.orchestrator.calibrate import admission as calibration_admission
from hardbank.services.orchestrator.calibrate import panel
from hardbank.services.orchestrator.calibrate.suspects import Reorderer
from hardbank.services.orchestrator.campaign import batches, lifecycle, settings, sources, versions
from hardbank.services.orchestrator.campaign.upkeep import Upkeep
from hardbank.services.orchestrator.check_bank import check_bank
from hardbank.services.orchestrator.corrections import publish_corrections
from hardbank.services.orchestrator.evaluate import admission as evaluation_admission
from hardbank.services.orchestrator.evaluate import plans, retries
from hardbank.services.orchestrator.evaluate.chain import evaluation_report
from hardbank.services.orchestrator.evaluate.forecast import forecast
from hardbank.services.orchestrator.evaluate.schedules import Schedules
from hardbank.services.orchestrator.harden import admission, audit_sample, findings
from hardbank.services.orchestrator.harden.estimate import estimate
from hardbank.services.orchestrator.harden.report import build_report, funnel
from hardbank.services.orchestrator.read_document import read_document
from hardbank.services.orchestrator.runtime.runner import Runner
from hardbank.services.orchestrator.runtime.stepper import Stepper
from hardbank.services.orchestrator.runtime.timers import DAILY, SCHEDULES, SWEEP, Timers
from hardbank.services.orchestrator.store import Campaigns, Event
from hardbank.shared import names
from hardbank.shared.calls.spending import total
from hardbank.shared.config.profiles import FROM_FILES
from hardbank.shared.config.settings import Profile
from hardbank.shared.database.idempotency import Request
from hardbank.shared.domain.campaigns import AT_WORK, IDLE, calibrates, is_fresh, models_of, solver_name
from hardbank.shared.domain.lineage import label
from hardbank.shared.errors import NotFoundError, OverloadedError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.models.registry import is_model
from hardbank.shared.rpc.server import Context
from hardbank.shared.telemetry import metrics
from hardbank.shared.telemetry.context import Subject, about, new_trace
from hardbank.shared.wiring import Host
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1 import orchestrator_pb2_grpc as rpc
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, Campaign
from hardbank.v1.comparison_pb2 import ForgetCampaignRequest
from hardbank.v1.decision_pb2 import DECISION_KIND_STAGE, Decision
from hardbank.v1.model_pb2 import CallLimits
from hardbank.v1.report_pb2 import Report
from hardbank.v1.review_pb2 import CountReviewsRequest, WithdrawReviewsRequest
from hardbank.v1.verdict_store_pb2 import PurgeCampaignRequest, RecordRequest

Changed = TypeVar("Changed", pb.PauseCampaignResponse, pb.ResumeCampaignResponse, pb.CancelCampaignResponse)
Change = pb.PauseCampaignRequest | pb.ResumeCampaignRequest | pb.CancelCampaignRequest


async def add_to(host: Host, campaigns: Campaigns) -> Runner:
    host.probes[names.ORCHESTRATOR].append(campaigns.database.ping)
    host.gauges[metrics.CAMPAIGNS] = partial(campaigns.read, store.count_by_state)
    host.gauges[metrics.QUEUED_QUESTIONS] = partial(campaigns.read, store.count_queued_questions)
    orchestrator = Orchestrator(host, campaigns)
    rpc.add_OrchestratorServiceServicer_to_server(orchestrator, host.server)
    await host.resources.enter_async_context(host.lease(campaigns.database, store.replica_leases))
    return orchestrator.runner


class Orchestrator(rpc.OrchestratorServiceServicer):
    def __init__(self, host: Host, campaigns: Campaigns) -> None:
        self._campaigns = campaigns
        self._config = host.config
        self._is_server = host.long_lived
        self._peers = host.peers
        self._audit = host.audit(names.ORCHESTRATOR)
        self._reorderer = Reorderer(host.peers)
        self._acknowledged: set[str] = set()  # Not yet stored.
        lease_seconds = host.config.lease_seconds if host.engine.is_shared else None
        stepper = Stepper(campaigns, host.peers, self._audit, host.config.pause_seconds, lease_seconds)
        self.runner = runner = Runner(host, campaigns, stepper)
        self._upkeep = upkeep = Upkeep(campaigns, host.peers, runner.ensure_running, host.config.review.reminder_days)
        timers = Timers(host.engine)
        self._schedules = Schedules(campaigns, host.peers, timers, self._start)

        host.before_serving.extend([runner.pause_abandoned, upkeep.expire])
        if host.long_lived:
            timers.jobs = {SWEEP: upkeep.sweep, DAILY: upkeep.remind, SCHEDULES: self._schedules.fire_due}
            host.when_ready.extend([runner.recover, timers.start])
        else:
            host.when_ready.append(upkeep.withdraw_expired)
        host.when_stopping[:0] = [timers.stop, upkeep.close, runner.drain]
        host.resources.push_async_callback(self._store_acknowledgements)

    async def CreateCampaign(self, request: pb.CreateCampaignRequest, context: Context) -> pb.CreateCampaignResponse:
        return await self._start(request)

    async def EstimateCampaign(
        self, request: pb.EstimateCampaignRequest, context: Context
    ) -> pb.EstimateCampaignResponse:
        limits = CallLimits(batch=request.batch)
        if request.HasField("calibrate"):
            return await calibration_admission.estimate(self._peers, request.calibrate, limits)
        if request.HasField("evaluate"):
            return await forecast(self._peers, request.evaluate, limits)
        return await estimate(self._peers, request.harden, limits)

    async def GetCampaign(self, request: pb.GetCampaignRequest, context: Context) -> pb.GetCampaignResponse:
        return pb.GetCampaignResponse(campaign=await self._campaigns.get(request.campaign_id))

    async def ListCampaigns(self, request: pb.ListCampaignsRequest, context: Context) -> pb.ListCampaignsResponse:
        found, token = await self._campaigns.read(lambda db: store.list_campaigns(db, request))
        return pb.ListCampaignsResponse(campaigns=found, next_page_token=token)

    async def WatchCampaign(
        self, request: pb.WatchCampaignRequest, context: Context
    ) -> AsyncIterator[pb.WatchCampaignResponse]:
        async for campaign in self._campaigns.follow(request.campaign_id):
            yield pb.WatchCampaignResponse(campaign=campaign)
            if campaign.state not in AT_WORK:
                return

    async def PauseCampaign(self, request: pb.PauseCampaignRequest, context: Context) -> pb.PauseCampaignResponse:
        return await self._change(request, lifecycle.pause, pb.PauseCampaignResponse)

    async def ResumeCampaign(self, request: pb.ResumeCampaignRequest, context: Context) -> pb.ResumeCampaignResponse:
        warnings = []
        if request.limits.batch and not (campaign := await self._campaigns.get(request.campaign_id)).limits.batch:
            warnings = await batches.check_support(self._peers, campaign)

        def event(campaign: Campaign) -> None:
            lifecycle.resume(campaign, request.limits, give_up=request.give_up)
            lifecycle.warn(campaign, *warnings)

        self.runner.prepare()
        response = await self._change(request, event, pb.ResumeCampaignResponse)
        await self.runner.ensure_running(await self._campaigns.get(request.campaign_id))
        return response

    async def CancelCampaign(self, request: pb.CancelCampaignRequest, context: Context) -> pb.CancelCampaignResponse:
        if await batches.out(self._peers, request.campaign_id):
            self.runner.prepare()
            response = await self._change(request, lifecycle.cancel_with_batches, pb.CancelCampaignResponse)
            await self.runner.ensure_running(await self._campaigns.get(request.campaign_id))
        else:
            response = await self._change(request, lifecycle.cancel, pb.CancelCampaignResponse)
        await self._upkeep.withdraw(request.campaign_id)
        return response

    async def WakeCampaign(self, request: pb.WakeCampaignRequest, context: Context) -> pb.WakeCampaignResponse:
        if self._is_server:  # A command that stores a decision must not spend money.
            self._upkeep.wake_soon(request.campaign_id)
        with suppress(NotFoundError):  # A flag outlives its campaign.
            if calibrates(campaign := await self._campaigns.get(request.campaign_id)):
                await self._reorderer.reorder(campaign.campaign_id, campaign.run)
        return pb.WakeCampaignResponse()

    async def AcknowledgeCampaign(
        self, request: pb.AcknowledgeCampaignRequest, context: Context
    ) -> pb.AcknowledgeCampaignResponse:
        """A server stores an acknowledgement at once, and a command's own services only as they stop.

        Stopping takes a while, and a command that is killed meanwhile has not told its caller that it finished. Run
        again, it must find its campaign rather than pay for a new one.
        """
        if (await self._campaigns.get(request.campaign_id)).state == CAMPAIGN_STATE_COMPLETED:
            self._acknowledged.add(request.campaign_id)
        if self._is_server:
            await self._store_acknowledgements()
        return pb.AcknowledgeCampaignResponse()

    async def GetReport(self, request: pb.GetReportRequest, context: Context) -> pb.GetReportResponse:
        campaign = await self._campaigns.get(request.campaign_id)
        if campaign.HasField("evaluate"):
            return pb.GetReportResponse(report=await evaluation_report(self._peers, campaign))
        tally = await sources.tally(self._peers, campaign)
        audit = await audit_sample.result(self._peers, campaign) if audit_sample.is_sampled(campaign) else None
        if campaign.HasField("calibrate"):
            report = Report(
                campaign=campaign, overall=funnel(tally.cells), calls=tally.calls, spend_by_role=tally.spend
            )
            report.spend.CopyFrom(total(tally.spend.values()))
        else:
            tested = dict(campaign.findings.tested)
            if not tested and campaign.state not in AT_WORK:  # It stopped within a round, or release 0.1.0 ended it.
                entries = await sources.entries(self._peers, campaign)
                tested = await asyncio.to_thread(findings.tested, campaign, entries)
            report = build_report(campaign, tally, tested, audit, request.through_round)
        if calibrates(campaign) and (calibration := await panel.summary(self._peers, campaign)):
            report.calibration.CopyFrom(calibration)
        reviews = await self._peers.review.CountReviews(CountReviewsRequest(campaign_id=campaign.campaign_id))
        report.reviews.extend(reviews.counts)
        return pb.GetReportResponse(report=report)

    def ReadDocument(self, request: pb.ReadDocumentRequest, context: Context) -> AsyncIterator[pb.ReadDocumentResponse]:
        return read_document(self._peers, request)

    async def CheckBank(
        self, request_iterator: AsyncIterator[pb.CheckBankRequest], context: Context
    ) -> AsyncIterator[pb.CheckBankResponse]:
        for response in await check_bank(self._peers, request_iterator):
            yield response

    async def PublishCorrections(
        self, request: pb.PublishCorrectionsRequest, context: Context
    ) -> pb.PublishCorrectionsResponse:
        return await publish_corrections(self._peers, request)

    async def DeleteCampaign(self, request: pb.DeleteCampaignRequest, context: Context) -> pb.DeleteCampaignResponse:
        """The row goes first, so that nobody reads half a campaign. Deleting again clears what a crash left behind."""
        delete = partial(store.delete, campaign_id=request.campaign_id)
        with suppress(NotFoundError):
            idle = (await self._campaigns.get(request.campaign_id)).state in IDLE
            if idle and await batches.out(self._peers, request.campaign_id):
                message = f"campaign {request.campaign_id} has a batch out at a vendor. Cancel the campaign first"
                raise PreconditionError(message, reason="WRONG_STATE")
        try:
            response = await self._campaigns.write_once(request, pb.DeleteCampaignResponse, delete)
        except NotFoundError:
            await self._purge(request.campaign_id)
            raise
        await self._purge(request.campaign_id)
        return response

    async def ListTargets(self, request: pb.ListTargetsRequest, context: Context) -> pb.ListTargetsResponse:
        return await self._campaigns.read(lambda db: store.list_targets(db, request))

    async def ListProfiles(self, request: pb.ListProfilesRequest, context: Context) -> pb.ListProfilesResponse:
        return listed_profiles(self._config.profiles)

    async def CreateSchedule(self, request: pb.CreateScheduleRequest, context: Context) -> pb.CreateScheduleResponse:
        return await self._schedules.add(request)

    async def ListSchedules(self, request: pb.ListSchedulesRequest, context: Context) -> pb.ListSchedulesResponse:
        return await self._schedules.listing(request)

    async def DeleteSchedule(self, request: pb.DeleteScheduleRequest, context: Context) -> pb.DeleteScheduleResponse:
        return await self._schedules.remove(request)

    async def _start(self, request: pb.CreateCampaignRequest, schedule_id: str = "") -> pb.CreateCampaignResponse:
        await self._store_acknowledgements()
        once = Request(store.requests, request.request_id, digest(request), pb.CreateCampaignResponse)
        trail: list[Decision] = []
        response = await self._campaigns.read(once.earlier)
        if response is None:
            if request.HasField("evaluate"):
                campaign = await evaluation_admission.admit(self._peers, request.evaluate, request.limits)
                campaign.evaluation.schedule_id = schedule_id
            elif request.HasField("calibrate"):
                campaign = await calibration_admission.admit(self._peers, request.calibrate, request.limits)
            else:
                campaign = await admission.admit(self._peers, request, self.runner.preload)
            await self._keep_input(request, campaign)
            campaign.checkpoint_lifetime.FromTimedelta(timedelta(days=self._config.checkpoint_days))
            self.runner.prepare()
            create = partial(self._create, request, campaign, trail)
            response = await self._campaigns.write_once(request, pb.CreateCampaignResponse, create)
        await self.runner.ensure_running(await self._campaigns.get(response.campaign.campaign_id))
        if trail:
            await self._peers.verdict_store.Record(RecordRequest(decisions=trail[-1:]))
        return response

    async def _keep_input(self, request: pb.CreateCampaignRequest, campaign: Campaign) -> None:
        """A full server refuses a new campaign, and must do so before its upload becomes a version."""

        def refuse_if_full(db: sa.Connection) -> None:
            if not (request.continue_matching and _matching(db, campaign)):
                self._require_room(db)

        if campaign.input_bank.provisional:
            await self._campaigns.read(refuse_if_full)
        await versions.keep_input(self._peers, campaign)

    async def _change(self, request: Change, event: Event, response_type: type[Changed]) -> Changed:
        def change(db: sa.Connection) -> Changed:
            return response_type(campaign=store.update(db, request.campaign_id, event))

        return await self._campaigns.write_once(request, response_type, change)

    async def _store_acknowledgements(self) -> None:
        campaign_ids, self._acknowledged = self._acknowledged, set()
        if campaign_ids:
            await self._campaigns.write(lambda db: store.set_awaits_acknowledgement(db, campaign_ids, False))

    async def _purge(self, campaign_id: str) -> None:
        await self._peers.review.WithdrawReviews(WithdrawReviewsRequest(campaign_id=campaign_id, deleted=True))
        await self._peers.comparison.ForgetCampaign(ForgetCampaignRequest(campaign_id=campaign_id))
        await self._peers.verdict_store.PurgeCampaign(PurgeCampaignRequest(campaign_id=campaign_id))

    def _create(
        self, request: pb.CreateCampaignRequest, campaign: Campaign, trail: list[Decision], db: sa.Connection
    ) -> pb.CreateCampaignResponse:
        earlier = _matching(db, campaign) if request.continue_matching else None
        if earlier is None:
            self._require_room(db)
            self._open_trace(campaign, trail)
            lifecycle.start(campaign)
            store.add(db, campaign, _identity(campaign))
        elif earlier.state == CAMPAIGN_STATE_COMPLETED:
            campaign = earlier
        else:
            campaign = store.update(db, earlier.campaign_id, partial(_continue, campaign))
        if request.continue_matching:
            store.set_awaits_acknowledgement(db, [campaign.campaign_id], True)
        return pb.CreateCampaignResponse(campaign=campaign, continued=earlier is not None)

    def _require_room(self, db: sa.Connection) -> None:
        if store.count_at_work(db) >= (most := self._config.max_campaigns):
            raise OverloadedError(
                f"{names.counted(most, 'campaign')} at work is all that max_campaigns allows. "
                "Try again when one has ended"
            )

    def _open_trace(self, campaign: Campaign, trail: list[Decision]) -> None:
        """The root span ends at once: the campaign may outlive many processes."""
        bank = campaign.input_bank
        given = {"bank_id": bank.bank_id, "solver": campaign.solver.fingerprint, "writer": campaign.writer.fingerprint}
        with (
            new_trace(),
            about(Subject(campaign.campaign_id, 1)),
            self._audit.decision("campaign", DECISION_KIND_STAGE, trail, **given) as note,
        ):
            note.say(f"The campaign began on {label(bank)}, against {solver_name(campaign)}.")
        campaign.trace_id, campaign.root_span_id = trail[-1].trace_id, trail[-1].span_id


def _identity(campaign: Campaign) -> str:
    return plans.identity(campaign) if campaign.HasField("evaluate") else settings.identity(campaign)


def _matching(db: sa.Connection, asked: Campaign) -> Campaign | None:
    """The unfinished campaign that the request describes. One from before an upgrade has another stored identity."""
    identity = _identity(asked)
    found = store.unfinished(db, identity, fresh=is_fresh(asked))
    if not found and any(model.earlier_fingerprints for model in models_of(asked)):
        others = store.unfinished(db, None, fresh=is_fresh(asked))
        found = [each for each in others if _identity(upgrade.upgraded(each, asked)) == identity]
    if found and asked.HasField("evaluate"):  # Only the latest: an older one was passed over when that began.
        superseded = store.is_superseded(db, found[0].campaign_id)
        return found[0] if retries.serves(found[0], asked, datetime.now(UTC), superseded=superseded) else None
    return found[0] if found else None


def listed_profiles(named: Mapping[str, Profile]) -> pb.ListProfilesResponse:
    specs = {name: named[name].spec or name for name in sorted(named)}
    usable = {name: spec for name, spec in specs.items() if not spec.startswith(FROM_FILES)}
    return pb.ListProfilesResponse(
        profiles=[pb.Profile(name=name, is_model=is_model(spec)) for name, spec in usable.items()]
    )


def _continue(asked: Campaign, campaign: Campaign) -> None:
    """The same models may go by other profile names now, and a cap that the request leaves out is lifted."""
    if campaign.HasField("evaluate"):
        retries.take_up(campaign, asked, datetime.now(UTC))
    elif campaign.HasField("calibrate"):
        campaign.calibrate.ClearField("solvers")
        campaign.calibrate.solvers.extend(asked.calibrate.solvers)
    else:
        fresh = campaign.harden.fresh
        asked.harden.bank_id = campaign.harden.bank_id
        campaign.harden.CopyFrom(asked.harden)
        campaign.harden.fresh = fresh
    campaign.limits.Clear()
    campaign.checkpoint_lifetime.CopyFrom(asked.checkpoint_lifetime)
    lifecycle.resume(campaign, asked.limits)
    if asked.limits.batch:
        lifecycle.warn(campaign, *asked.warnings)
