"""The few distributions that the paired tests need. SciPy would add a second to start-up for these."""

import math
from collections.abc import Mapping

_TINY = 1e-300
_MAX_TERMS = 10_000
_MANY_DEGREES = 200  # From here on, the normal test's level is under 5.15% where it should be 5%.


def mcnemar_p(gained: int, lost: int) -> float:
    """Exact and two-sided: how often a fair coin splits this unevenly."""
    fewer, more = sorted((gained, lost))
    return min(1.0, 2 * _incomplete_beta(more, fewer + 1, 0.5)) if more else 1.0


def student_p(t: float, freedom: float) -> float:
    """Two-sided. With many degrees of freedom it is the normal test, as published intervals are."""
    if freedom > _MANY_DEGREES:
        return math.erfc(abs(t) / math.sqrt(2))
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t))


def student_critical(level: float, freedom: float) -> float:
    """The t whose two-sided p is `level`."""
    low, high = 0.0, 1e3
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if student_p(middle, freedom) > level else (low, middle)
    return high


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    adjusted, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        adjusted[name] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[name]))
    return adjusted


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Regularised, by its continued fraction, evaluated with Lentz's method."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)  # The fraction converges quickly only on one side.
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)) / a
    fraction, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _MAX_TERMS):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        coefficient = top * x / ((a + term - 1) * (a + term))
        lower = 1 / ((1 + coefficient * lower) or _TINY)
        upper = (1 + coefficient / upper) or _TINY
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return front / fraction
