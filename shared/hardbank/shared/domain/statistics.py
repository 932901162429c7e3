"""Intervals, standard errors and percentiles, for questions that come in clusters such as videos."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import quantiles

from hardbank.v1.findings_pb2 import Rate

Z = 1.959964


def rate(scores: Sequence[float], clusters: Sequence[str] | None = None) -> Rate:
    """Wilson's interval, on fewer effective questions where those of a cluster rise and fall together."""
    if not (count := len(scores)):
        return Rate()
    share = sum(scores) / count
    variance = share * (1 - share) / count
    effective = (
        count * variance / max(variance, standard_error(scores, clusters) ** 2) if clusters and variance else count
    )
    low, high = wilson(share, effective)
    return Rate(count=count, value=share, low=low, high=high)


def wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a proportion."""
    pull = Z**2 / count
    centre, spread = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    return max((centre - spread) / (1 + pull), 0), min((centre + spread) / (1 + pull), 1)


def standard_error(scores: Sequence[float], clusters: Sequence[Hashable], *, jackknife: bool = False) -> float:
    """The standard error of the mean, robust to any likeness within a cluster. 0 when there is only one.

    The `jackknife` leaves out one cluster at a time. It gives the same for clusters of one size, and more where a few
    hold most of the scores. That suits a test which must raise no false alarm, but not one which must miss no shortcut.
    """
    sums, sizes = _by_cluster(scores, clusters)
    if (groups := len(sums)) < 2:
        return 0
    count, mean = len(scores), math.fsum(scores) / len(scores)
    others = count * (groups - 1) / groups  # The scores outside a cluster, on average.
    squares = [
        ((whole - size * mean) / (count - size if jackknife else others)) ** 2
        for whole, size in zip(sums, sizes, strict=True)
    ]
    return math.sqrt(math.fsum(squares) * (groups - 1) / groups)


def _by_cluster(scores: Sequence[float], clusters: Sequence[Hashable]) -> tuple[Sequence[float], list[int]]:
    """Each cluster's sum and size."""
    if len(set(clusters)) == len(clusters) == len(scores):  # As in most banks of text.
        return scores, [1] * len(scores)
    groups: dict[Hashable, list[float]] = defaultdict(list)
    for score, cluster in zip(scores, clusters, strict=True):
        groups[cluster].append(score)
    return list(map(math.fsum, groups.values())), list(map(len, groups.values()))


def percentile(values: Sequence[float], percent: int) -> float:
    """Interpolates between the two nearest values. `percent` is from 1 to 99."""
    return quantiles(values, n=100, method="inclusive")[percent - 1] if len(values) > 1 else values[0]
