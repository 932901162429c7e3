"""An evaluation's report: its calls from the record, and its figures and their reading from Comparison."""

from hardbank.services.orchestrator.campaign import sources
from hardbank.shared.calls.spending import total
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.comparison_pb2 import GetAnalysisRequest, GetComparisonRequest, GetMetricsRequest
from hardbank.v1.report_pb2 import Report


async def evaluation_report(peers: Peers, campaign: Campaign) -> Report:
    service, campaign_id = peers.comparison, campaign.campaign_id
    tally = await sources.tally(peers, campaign)
    return Report(
        campaign=campaign,
        calls=tally.calls,
        spend=total(tally.spend.values()),
        spend_by_role=tally.spend,
        metrics=(await service.GetMetrics(GetMetricsRequest(campaign_id=campaign_id))).metrics,
        analysis=(await service.GetAnalysis(GetAnalysisRequest(campaign_id=campaign_id))).analysis,
        comparison=(await service.GetComparison(GetComparisonRequest(campaign_id=campaign_id))).comparison,
    )
