"""Lays out a calibration's plots. Places are in percent of the plot, so that it fits any width."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from hardbank.v1.findings_pb2 import Rate

# Questions in one cell share a point, so a plot has at most 648 points however large the bank is.
_COLUMNS, _ROWS = 36, 18
_MOST_STEPS = 6
_LEAST_RADIUS, _MOST_RADIUS = 3, 9


@dataclass(frozen=True)
class Scale:
    """An axis, which starts and ends on a round number."""

    ticks: Sequence[float]

    @classmethod
    def over(cls, values: Iterable[float], least_step: float) -> "Scale":
        ordered = sorted(values) or [0.0]
        low, high = ordered[0], ordered[-1]
        rough = max((high - low) / _MOST_STEPS, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        if first == last:  # All at one round number. Stepping towards 0 keeps a share within 100%.
            first, last = (first - 1, last) if first > 0 else (first, last + 1)
        return cls([round(number * step, 6) for number in range(first, last + 1)])

    def place(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class Located(NamedTuple):
    question_id: str
    difficulty: float
    discrimination: float
    is_suspect: bool


@dataclass(frozen=True)
class Point:
    """The questions in one cell of the plot, the suspects first."""

    question_ids: Sequence[str]
    suspects: int
    difficulty: float
    discrimination: float


@dataclass(frozen=True)
class ItemPlot:
    """Difficulty across, and discrimination up."""

    across: Scale
    up: Scale
    points: Sequence[Point]  # In the order to draw them: those with suspects last, so that nothing covers them.
    largest: int

    def radius(self, count: int) -> float:
        """In pixels. It grows with the logarithm, since one point can hold most of a bank."""
        growth = math.log(count) / math.log(max(self.largest, 50))
        return round(_LEAST_RADIUS + (_MOST_RADIUS - _LEAST_RADIUS) * growth, 1)


def item_plot(items: Sequence[Located]) -> ItemPlot:
    """Within a point, the suspects and the others each keep the order of `items`."""
    across = Scale.over((each.difficulty for each in items), 0.1)
    up = Scale.over((each.discrimination for each in items), 0.1)
    cells = defaultdict(list)
    for each in sorted(items, key=lambda each: not each.is_suspect):
        cells[_cell(across.place(each.difficulty), _COLUMNS), _cell(up.place(each.discrimination), _ROWS)].append(each)
    points = [
        Point(
            [each.question_id for each in cell],
            sum(each.is_suspect for each in cell),
            fmean(each.difficulty for each in cell),
            fmean(each.discrimination for each in cell),
        )
        for cell in cells.values()
    ]
    points.sort(key=lambda point: (point.suspects > 0, -len(point.question_ids)))
    return ItemPlot(across, up, points, max(map(len, cells.values()), default=0))


def rate_scale(rates: Iterable[Rate]) -> Scale:
    """An axis that holds their intervals and little more, so that close models can be compared."""
    return Scale.over((end for rate in rates if rate.count for end in (rate.low, rate.high)), 0.01)


def _cell(place: float, cells: int) -> int:
    return min(int(place * cells / 100), cells - 1)
