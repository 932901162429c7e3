"""The calls for metrics, analyses, comparisons, history and the gate."""

import uuid
from collections.abc import Callable, Iterator

from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._connection import Connection, pages
from hardbank.shared.errors import PreconditionError
from hardbank.v1 import comparison_pb2 as pb
from hardbank.v1.analysis_pb2 import (
    GENERATION_STATUS_COMPLETED,
    GENERATION_STATUS_GENERATING,
    Analysis,
    Comparison,
    PeriodGate,
)
from hardbank.v1.metrics_pb2 import Metrics
from hardbank.v1.model_pb2 import ModelSpec


@checked
class Comparisons:
    def __init__(self, connection: Connection, warn: Callable[[str], None]) -> None:
        self._connection = connection
        self._warn = warn

    def metrics(self, campaign_id: str) -> Metrics:
        """Pass rate, availability and latency, for a campaign of either kind."""
        return self._connection.stubs().comparison.GetMetrics(pb.GetMetricsRequest(campaign_id=campaign_id)).metrics

    def analysis(self, campaign_id: str, *, wait: bool = False) -> Analysis:
        request = pb.GetAnalysisRequest(campaign_id=campaign_id, wait=wait)
        while True:
            found = self._connection.stubs().comparison.GetAnalysis(request).analysis
            if not (wait and found.generation.status == GENERATION_STATUS_GENERATING):
                return found
            request.campaign_id = found.campaign_id

    def analyse(self, campaign_id: str, *, analyst: str | None = None) -> Analysis:
        """Writes the analysis afresh and waits for it. See `generation.status` for how that ended."""
        request = pb.GenerateAnalysisRequest(
            campaign_id=campaign_id, analyst=ModelSpec(spec=analyst or ""), request_id=uuid.uuid4().hex
        )
        started = self._connection.stubs().comparison.GenerateAnalysis(request).analysis
        ended = self.analysis(started.campaign_id, wait=True)
        if not ended.HasField("failed_rewrite"):
            return ended
        self._warn(f"The earlier analysis of {ended.campaign_id} is kept, because the new one failed.")
        return Analysis(campaign_id=ended.campaign_id, generation=ended.failed_rewrite)

    def reset_analysis(self, campaign_id: str) -> None:
        self._connection.stubs().comparison.ResetAnalysis(pb.ResetAnalysisRequest(campaign_id=campaign_id))

    def get(self, campaign_id: str, *, baseline: str | None = None, wait: bool = False) -> Comparison:
        """The comparison as it stands, with its figures. It writes nothing."""
        request = pb.GetComparisonRequest(campaign_id=campaign_id, baseline_campaign_id=baseline or "", wait=wait)
        while True:
            found = self._connection.stubs().comparison.GetComparison(request).comparison
            if not (wait and found.generation.status == GENERATION_STATUS_GENERATING):
                return found
            request.campaign_id = found.campaign_id

    def compare(
        self, campaign_id: str, *, baseline: str | None = None, analyst: str | None = None, regenerate: bool = False
    ) -> Comparison:
        """The comparison, written first if need be, along with any missing analysis.

        The figures need no analyst. If there is none, or an analysis fails, they come with a warning and no narrative.
        """
        found = self.get(campaign_id, baseline=baseline, wait=True)
        if found.generation.status == GENERATION_STATUS_COMPLETED and not regenerate:
            return found
        campaign_id = found.campaign_id
        request = pb.GenerateComparisonRequest(
            campaign_id=campaign_id,
            baseline_campaign_id=found.baseline_campaign_id,
            analyst=ModelSpec(spec=analyst or ""),
            request_id=uuid.uuid4().hex,
        )
        try:
            for each in (campaign_id, found.baseline_campaign_id) if found.HasField("paired") else ():
                self._ensure_analysis(each, analyst)
            self._connection.stubs().comparison.GenerateComparison(request)
        except PreconditionError as error:
            if not (found.HasField("paired") and error.reason in ("NO_ANALYST", "ANALYSIS_FAILED")):
                raise
            self._warn(f"No narrative was written, because {error}")
            return found
        ended = self.get(campaign_id, wait=True)
        if ended.HasField("failed_rewrite"):
            self._warn(f"The earlier narrative of {campaign_id} is kept, because the new one failed.")
            ended.generation.CopyFrom(ended.failed_rewrite)
            for stale in ("narrative", "trend_contradicted", "failed_rewrite"):
                ended.ClearField(stale)
        return ended

    def history(self, target: str, *, include_accelerated: bool = False) -> Iterator[pb.Period]:
        """A target's finished evaluations, the newest first."""
        request = pb.ListPeriodsRequest(target=target, include_accelerated=include_accelerated)
        for page in pages(self._connection.stubs().comparison.ListPeriods, request):
            yield from page.periods

    def gate(self, campaign_id: str) -> PeriodGate:
        """The gate's verdict on a finished official evaluation: see `passed` and `failures`."""
        return self._connection.stubs().comparison.GetGate(pb.GetGateRequest(campaign_id=campaign_id)).gate

    def accept(self, campaign_id: str) -> pb.AcceptPeriodResponse:
        """Accepts a period as the new level that later ones are judged against. A pin of its series moves to it."""
        return self._connection.stubs().comparison.AcceptPeriod(pb.AcceptPeriodRequest(campaign_id=campaign_id))

    def pin(self, campaign_id: str) -> None:
        """Makes it the automatic baseline of all later campaigns with its plan."""
        self._connection.stubs().comparison.PinBaseline(pb.PinBaselineRequest(campaign_id=campaign_id))

    def unpin(self, target: str, *, campaign_id: str | None = None) -> list[str]:
        """Removes a target's pins, or only the one on `campaign_id`, and gives their campaign ids."""
        request = pb.UnpinBaselineRequest(target=target, campaign_id=campaign_id or "")
        return list(self._connection.stubs().comparison.UnpinBaseline(request).campaign_ids)

    def _ensure_analysis(self, campaign_id: str, analyst: str | None) -> None:
        if self.analysis(campaign_id, wait=True).generation.status == GENERATION_STATUS_COMPLETED:
            return
        if error := self.analyse(campaign_id, analyst=analyst).generation.error:
            raise PreconditionError(f"the analysis of {campaign_id} failed: {error}", reason="ANALYSIS_FAILED")
