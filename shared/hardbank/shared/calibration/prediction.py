"""What a new model will score on the questions that a cut keeps, from leaving each panel model out in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Flags, Floats, Indexes
from hardbank.shared.calibration.cuts import Order, order_by
from hardbank.shared.calibration.panel import Panel, weigh
from hardbank.shared.calibration.suspicion import logit, sigmoid, suspect
from hardbank.shared.domain.statistics import wilson
from hardbank.v1.findings_pb2 import Rate

_MOST_FOLDS = 16  # A larger panel is left out several models at a time.


@dataclass(frozen=True)
class Fold:
    """Models that are left out, and the order that the others give."""

    order: Order
    shares: Floats  # Of a vote, for each model that is left out.
    right: Flags  # A row for each of them.
    answered: Flags


def leave_out(answers: Answers, panel: Panel, shared: Floats, signed: Flags, most_held: int) -> list[Fold]:
    """Every model is left out once, with its near-copies, since a copy would choose questions against it."""
    families = sorted(panel.families(), key=lambda each: panel.accuracies[each].mean())
    folds = []
    for start in range(min(len(families), _MOST_FOLDS) if len(families) > 1 else 0):
        out: Indexes = np.concatenate(families[start::_MOST_FOLDS])
        rest = weigh(answers, shared, np.delete(panel.columns, out))
        suspicions = suspect(answers, rest, signed)
        order = order_by(answers, rest, suspicions.values, suspicions.notable, most_held)
        columns = panel.columns[out]
        folds.append(Fold(order, panel.shares[out], answers.right.T[columns], answers.answered.T[columns]))
    return folds


def score(folds: Sequence[Fold], weights: Callable[[Order], Floats | Flags], count: int) -> Rate:
    """The left-out models' median accuracy, on questions as each fold `weights` them. `count` are really kept."""
    scores: list[float] = []
    shares: list[float] = []
    for fold in folds if count else ():
        weight = weights(fold.order).astype(np.float32)
        right, answered = fold.right @ weight, fold.answered @ weight
        counted = answered > 0
        scores += (right[counted] / answered[counted]).tolist()
        # A model that answered few of the questions says little about them.
        shares += (fold.shares * answered / (weight.sum() or 1))[counted].tolist()
    if not scores:
        return Rate()
    value = _median(np.array(scores), np.array(shares))
    low, high = _range(np.array(scores), np.array(shares), count)
    least, most = wilson(value, count)  # A few models can score alike by chance.
    return Rate(count=count, value=value, low=min(low, least, value), high=max(high, most, value))


def _median(scores: Floats, shares: Floats) -> float:
    """Not the mean, which one model that is far ahead of the others would pull up."""
    order = np.argsort(scores)
    middles = np.cumsum(shares[order]) - shares[order] / 2
    return float(np.clip(np.interp(shares.sum() / 2, middles, scores[order]), 0, 1))


def _range(scores: Floats, shares: Floats, count: int) -> tuple[float, float]:
    """Student's 95% prediction interval for one more model, taken over the log odds."""
    if len(scores) < 2:
        return 0, 1
    log_odds = logit((scores * count + 0.5) / (count + 1))
    mean, freedom = np.average(log_odds, weights=shares), max(shares.sum() - 1, 1)
    variance = np.average((log_odds - mean) ** 2, weights=shares) * (freedom + 2) / freedom
    student = 1.96 + 2.37 / freedom + 2.8 / freedom**2 + 5.6 / freedom**4  # Within 3% of the quantile.
    low, high = sigmoid(mean + student * np.sqrt(variance) * np.array([-1, 1])).tolist()
    return low, high
