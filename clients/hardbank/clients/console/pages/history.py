"""The targets, and each one's periods as a chart."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from fastapi import APIRouter
from starlette.responses import Response

from hardbank.clients.console.web.links import Pager, link
from hardbank.clients.console.web.request_context import Get, Post
from hardbank.clients.sdk import Client, NotFoundError, PreconditionError
from hardbank.shared.domain.periods import answered_enough, min_availability
from hardbank.v1.analysis_pb2 import PeriodGate
from hardbank.v1.comparison_pb2 import ListPeriodsRequest, Period
from hardbank.v1.orchestrator_pb2 import ListTargetsRequest

router = APIRouter()

Metric = Literal["pass_rate", "availability", "latency_ms"]


@router.get("/history")
def history(context: Get, target: str = "", metric: Metric = "pass_rate", accelerated: bool = False) -> Response:
    pager = Pager(context.request)
    if not target:
        targets = pager.fetch(context.services.stubs.orchestrator.ListTargets, ListTargetsRequest()).targets
        gates = gates_of(context.services, (each.latest.campaign_id for each in targets))
        return context.page("targets.html", targets=targets, gates=gates, pager=pager)
    asked = ListPeriodsRequest(target=target, include_accelerated=accelerated)
    found = list(pager.fetch(context.services.stubs.comparison.ListPeriods, asked).periods)
    values = [_value(period, metric) for period in reversed(found)]
    chart = line_chart(values, least_step=1) if metric == "latency_ms" else line_chart(values, most=100, least_step=5)
    return context.page(
        "history.html",
        target=target,
        found=found,
        chart=chart,
        series=_series(found[::-1]),
        metric=metric,
        accelerated=accelerated,
        pager=pager,
    )


@router.post("/history/pin")
def pin(context: Post, target: str, campaign: str) -> Response:
    context.services.comparisons.pin(campaign)
    notice = f"New periods of its series will be judged against {campaign}. Those here keep their baselines."
    return context.go_to(link("history", target=target), notice)


@router.post("/history/unpin")
def unpin(context: Post, target: str, campaign: str = "") -> Response:
    context.services.comparisons.unpin(target, campaign_id=campaign)
    whose = "its series" if campaign else "this target"
    notice = f"New periods of {whose} will be judged against the last that passed. Those here keep their baselines."
    return context.go_to(link("history", target=target), notice)


def gates_of(services: Client, campaign_ids: Iterable[str]) -> dict[str, PeriodGate]:
    """The verdicts of those campaigns that have one."""
    gates = {}
    for campaign_id in campaign_ids:
        with suppress(PreconditionError, NotFoundError):
            gates[campaign_id] = services.comparisons.gate(campaign_id)
    return gates


def _value(period: Period, metric: Metric) -> float | None:
    """A period that answered too little has only its availability."""
    overall, estimate = period.metrics.overall, period.metrics.estimate
    if metric != "availability" and not answered_enough(overall, min_availability(period.campaign)):
        return None
    if not overall.HasField(metric):
        return None
    if metric == "pass_rate" and estimate.HasField("pass_rate"):
        return 100 * estimate.pass_rate
    return overall.latency_ms.p50 if metric == "latency_ms" else 100 * getattr(overall, metric)


def _series(oldest_first: Sequence[Period]) -> list[list[int]]:
    """For each line of the chart, the places of its periods."""
    places: dict[tuple[str, int], list[int]] = {}
    for at, period in enumerate(oldest_first):
        places.setdefault((period.campaign.evaluation.plan_fingerprint, period.campaign.evaluate.line), []).append(at)
    return list(places.values())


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
