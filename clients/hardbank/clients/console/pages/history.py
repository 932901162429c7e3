"""The targets, and each one's periods as a chart."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.web.links import Pager, link
from hardbank.clients.console.web.request_context import Get, Post
from hardbank.v1.comparison_pb2 import ListPeriodsRequest
from hardbank.v1.metrics_pb2 import Bucket
from hardbank.v1.orchestrator_pb2 import ListTargetsRequest

router = APIRouter()

Metric = Literal["pass_rate", "availability", "latency_ms"]


@router.get("/history")
def history(context: Get, target: str = "", metric: Metric = "pass_rate", accelerated: bool = False) -> Response:
    pager = Pager(context.request)
    if not target:
        targets = pager.fetch(context.services.stubs.orchestrator.ListTargets, ListTargetsRequest()).targets
        return context.page("targets.html", targets=targets, pager=pager)
    asked = ListPeriodsRequest(target=target, include_accelerated=accelerated)
    found = list(pager.fetch(context.services.stubs.comparison.ListPeriods, asked).periods)
    values = [_value(period.metrics.overall, metric) for period in reversed(found)]
    chart = line_chart(values, least_step=1) if metric == "latency_ms" else line_chart(values, most=100, least_step=5)
    return context.page(
        "history.html", target=target, found=found, chart=chart, metric=metric, accelerated=accelerated, pager=pager
    )


@router.post("/history/pin")
def pin(context: Post, target: str, campaign: str) -> Response:
    context.services.comparisons.pin(campaign)
    return context.go_to(link("history", target=target), f"Later periods are now compared with {campaign}.")


@router.post("/history/unpin")
def unpin(context: Post, target: str) -> Response:
    context.services.comparisons.unpin(target)
    return context.go_to(link("history", target=target), "Each period is now compared with the one before.")


def _value(bucket: Bucket, metric: Metric) -> float | None:
    if not bucket.HasField(metric):
        return None
    return bucket.latency_ms.p50 if metric == "latency_ms" else 100 * getattr(bucket, metric)


_STEPS = 4
_LABELS = 5


class Point(NamedTuple):
    x: float
    y: float | None  # None leaves a gap in the line.
    value: float | None
    labelled: bool


class LineChart(NamedTuple):
    points: list[Point]
    ticks: list[tuple[float, float]]  # Each has its y and its value.


def line_chart(values: Sequence[float | None], *, most: float = math.inf, least_step: float) -> LineChart:
    """The axis spans the values in round steps, within 0 and `most`."""
    known = [value for value in values if value is not None] or [0]
    rough = max((max(known) - min(known)) / (_STEPS - 1), least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    low = max(math.ceil(min(known) / step - 1) * step, 0)
    high = min(math.floor(max(known) / step + 1) * step, most)

    def y(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    every = math.ceil(len(values) / _LABELS)
    points = [
        Point(
            round(100 * (at + 0.5) / len(values), 2),
            None if value is None else y(value),
            value,
            labelled=(len(values) - 1 - at) % every == 0,
        )
        for at, value in enumerate(values)
    ]
    ticks = [low + step * number for number in range(round((high - low) / step) + 1)]
    return LineChart(points, [(y(tick), tick) for tick in ticks])
