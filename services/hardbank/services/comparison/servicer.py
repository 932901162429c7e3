"""Comparison's RPCs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hardbank.services.comparison import store
from hardbank.services.comparison.analysts.registry import Analysts
from hardbank.services.comparison.answers import Answers
from hardbank.services.comparison.comparisons import Comparisons
from hardbank.services.comparison.generation_jobs import Analyses
from hardbank.services.comparison.periods import Periods, Target
from hardbank.services.comparison.record import Record
from hardbank.shared import names
from hardbank.shared.database.engine import Database, LazyDatabase
from hardbank.shared.domain.campaigns import is_finished
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.metered import Models
from hardbank.shared.rpc.server import Context
from hardbank.shared.wiring import Host
from hardbank.v1 import comparison_pb2 as pb
from hardbank.v1 import comparison_pb2_grpc as rpc
from hardbank.v1.evaluation_pb2 import LINE_OFFICIAL
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest

_PERIODS_PER_PAGE = 50


async def add_to(host: Host) -> None:
    rpc.add_ComparisonServiceServicer_to_server(ComparisonServicer(host), host.server)


@asynccontextmanager
async def _open_store(host: Host) -> AsyncIterator[Database]:
    async with store.STORE.open(host.storage) as database, host.lease(database, store.replica_leases):
        yield database


class ComparisonServicer(rpc.ComparisonServiceServicer):
    def __init__(self, host: Host) -> None:
        db = LazyDatabase(lambda: _open_store(host), host.resources)
        self._record = Record(host.peers)
        self._analysts = Analysts(host.config.analyst, Models(host, names.COMPARISON))
        self._analyses = Analyses(host.engine, db, self._record, self._analysts)
        self._periods = Periods(db, self._record)
        self._comparisons = Comparisons(host.engine, db, self._record, self._analysts, self._analyses, self._periods)
        self._answers = Answers(self._record, self._comparisons.baseline_of)
        if host.long_lived:
            host.when_ready.extend([self._analyses.recover, self._comparisons.recover])
        if host.long_lived or host.engine.is_shared:  # A command's probe must not make the file.
            host.probes[names.COMPARISON].append(db.ping)
        host.when_stopping.extend([self._analyses.close, self._comparisons.close])

    async def GetMetrics(self, request: pb.GetMetricsRequest, context: Context) -> pb.GetMetricsResponse:
        return pb.GetMetricsResponse(
            metrics=await self._record.metrics(await self._record.campaign(request.campaign_id))
        )

    async def ListAnswers(self, request: pb.ListAnswersRequest, context: Context) -> pb.ListAnswersResponse:
        return await self._answers.listing(request)

    async def DescribeAnalyst(self, request: pb.DescribeAnalystRequest, context: Context) -> pb.DescribeAnalystResponse:
        analyst = self._analysts.open(request.analyst)
        return pb.DescribeAnalystResponse(analyst=analyst.info if analyst else None)

    async def GenerateAnalysis(
        self, request: pb.GenerateAnalysisRequest, context: Context
    ) -> pb.GenerateAnalysisResponse:
        return pb.GenerateAnalysisResponse(analysis=await self._analyses.generate(request))

    async def GetAnalysis(self, request: pb.GetAnalysisRequest, context: Context) -> pb.GetAnalysisResponse:
        await self._record.campaign(request.campaign_id)
        return pb.GetAnalysisResponse(analysis=await self._analyses.get(request.campaign_id, wait=request.wait))

    async def ResetAnalysis(self, request: pb.ResetAnalysisRequest, context: Context) -> pb.ResetAnalysisResponse:
        await self._periods.withdraw(await self._record.campaign(request.campaign_id))
        await self._analyses.remove(request.campaign_id)
        return pb.ResetAnalysisResponse()

    async def GenerateComparison(
        self, request: pb.GenerateComparisonRequest, context: Context
    ) -> pb.GenerateComparisonResponse:
        return pb.GenerateComparisonResponse(comparison=await self._comparisons.generate(request))

    async def GetComparison(self, request: pb.GetComparisonRequest, context: Context) -> pb.GetComparisonResponse:
        campaign = await self._record.campaign(request.campaign_id)
        comparison = await self._comparisons.read(campaign, request.baseline_campaign_id, wait=request.wait)
        return pb.GetComparisonResponse(comparison=comparison)

    async def ListPeriods(self, request: pb.ListPeriodsRequest, context: Context) -> pb.ListPeriodsResponse:
        if not request.target.strip():
            raise InvalidInputError("target is required")
        listing = ListCampaignsRequest(
            target=request.target.strip(),
            page_size=min(request.page_size or _PERIODS_PER_PAGE, _PERIODS_PER_PAGE),
            page_token=request.page_token,
        )
        page = await self._record.peers.orchestrator.ListCampaigns(listing)
        listed = [
            campaign
            for campaign in page.campaigns
            if is_finished(campaign) and (request.include_accelerated or campaign.evaluate.line == LINE_OFFICIAL)
        ]
        response = pb.ListPeriodsResponse(next_page_token=page.next_page_token)
        target = await self._periods.target(listing.target, listed[0]) if listed else Target()
        for campaign in listed:
            response.periods.add(
                campaign=campaign,
                metrics=await self._periods.metrics(campaign, target),
                comparison=await self._comparisons.brief(campaign, target),
                pinned=campaign.campaign_id in target.pins.values(),
            )
        return response

    async def GetGate(self, request: pb.GetGateRequest, context: Context) -> pb.GetGateResponse:
        return pb.GetGateResponse(gate=await self._periods.gate(await self._record.campaign(request.campaign_id)))

    async def AcceptPeriod(self, request: pb.AcceptPeriodRequest, context: Context) -> pb.AcceptPeriodResponse:
        return await self._periods.accept(await self._record.campaign(request.campaign_id))

    async def PinBaseline(self, request: pb.PinBaselineRequest, context: Context) -> pb.PinBaselineResponse:
        await self._periods.pin(await self._record.campaign(request.campaign_id))
        return pb.PinBaselineResponse()

    async def UnpinBaseline(self, request: pb.UnpinBaselineRequest, context: Context) -> pb.UnpinBaselineResponse:
        only = {"campaign_id": request.campaign_id} if request.campaign_id else {}
        return pb.UnpinBaselineResponse(campaign_ids=await self._periods.unpin(target=request.target.strip(), **only))

    async def ForgetCampaign(self, request: pb.ForgetCampaignRequest, context: Context) -> pb.ForgetCampaignResponse:
        await self._comparisons.remove(request.campaign_id)
        await self._analyses.remove(request.campaign_id)
        await self._periods.forget(request.campaign_id)
        return pb.ForgetCampaignResponse()
