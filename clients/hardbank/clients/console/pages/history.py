"""The targets, and each one's periods as a chart."""

from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.charts import line_chart
from hardbank.clients.console.links import link
from hardbank.clients.console.paging import Pager
from hardbank.clients.console.request_context import Get, Post
from hardbank.v1.comparison_pb2 import ListPeriodsRequest
from hardbank.v1.metrics_pb2 import Bucket
from hardbank.v1.orchestrator_pb2 import ListTargetsRequest

router = APIRouter()

Metric = Literal["pass_rate", "availability", "latency_ms"]


@router.get("/history")
def history(visit: Get, target: str = "", metric: Metric = "pass_rate", accelerated: bool = False) -> Response:
    pager = Pager(visit.request)
    with visit.services.calls() as stubs:
        if not target:
            targets = pager.fetch(stubs.orchestrator.ListTargets, ListTargetsRequest()).targets
            return visit.page("targets.html", targets=targets, pager=pager)
        asked = ListPeriodsRequest(target=target, include_accelerated=accelerated)
        found = list(pager.fetch(stubs.comparison.ListPeriods, asked).periods)
    values = [_value(period.metrics.overall, metric) for period in reversed(found)]
    chart = line_chart(values, least_step=1) if metric == "latency_ms" else line_chart(values, most=100, least_step=5)
    return visit.page(
        "history.html", target=target, found=found, chart=chart, metric=metric, accelerated=accelerated, pager=pager
    )


@router.post("/history/pin")
def pin(visit: Post, target: str, campaign: str) -> Response:
    visit.services.comparisons.pin(campaign)
    return visit.go_to(link("history", target=target), f"Later periods are now compared with {campaign}.")


@router.post("/history/unpin")
def unpin(visit: Post, target: str) -> Response:
    visit.services.comparisons.unpin(target)
    return visit.go_to(link("history", target=target), "Each period is now compared with the one before.")


def _value(bucket: Bucket, metric: Metric) -> float | None:
    if not bucket.HasField(metric):
        return None
    return bucket.latency_ms.p50 if metric == "latency_ms" else 100 * getattr(bucket, metric)
