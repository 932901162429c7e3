"""Where the marks of a chart go, in per cent of its width and height. The templates draw them as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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
