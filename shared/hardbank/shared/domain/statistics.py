"""Shares with 95% intervals, for questions that come in clusters such as videos."""

import math
from collections import defaultdict
from collections.abc import Sequence

from hardbank.v1.findings_pb2 import Rate

_Z = 1.959964


def rate(scores: Sequence[float], clusters: Sequence[str] | None = None) -> Rate:
    """Wilson's interval, on fewer effective questions where those of a cluster rise and fall together."""
    if not (count := len(scores)):
        return Rate()
    share = sum(scores) / count
    variance = share * (1 - share) / count
    effective = (
        count * variance / max(variance, standard_error(scores, clusters) ** 2) if clusters and variance else count
    )
    centre = (share + _Z**2 / (2 * effective)) / (1 + _Z**2 / effective)
    half = _Z * math.sqrt(share * (1 - share) / effective + _Z**2 / (4 * effective**2)) / (1 + _Z**2 / effective)
    return Rate(count=count, value=share, low=max(centre - half, 0), high=min(centre + half, 1))


def standard_error(scores: Sequence[float], clusters: Sequence[str]) -> float:
    """Of the mean, robust to any likeness within a cluster. 0 when there is only one."""
    mean = sum(scores) / len(scores)
    residuals: dict[str, float] = defaultdict(float)
    for score, cluster in zip(scores, clusters, strict=True):
        residuals[cluster] += score - mean
    correction = len(residuals) / (len(residuals) - 1) if len(residuals) > 1 else 0
    return math.sqrt(correction * sum(each**2 for each in residuals.values())) / len(scores)
