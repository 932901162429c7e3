"""The models in order of accuracy, with intervals, and the neighbours that cannot be told apart."""

import math
from itertools import pairwise

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats, Indexes
from hardbank.shared.domain.statistics import wilson
from hardbank.v1.calibration_pb2 import ModelScore
from hardbank.v1.findings_pb2 import Rate

_Z = 1.959964


def rank(answers: Answers, abilities: Floats) -> tuple[list[int], list[ModelScore]]:
    """The models' columns, the best first, and their scores in that order. One that answered nothing comes last."""
    scores = [
        ModelScore(
            name=name,
            accuracy=_accuracy(answers.right[asked, column].astype(float), answers.clusters[asked]),
            unanswered=int((~asked).sum()),
            ability=abilities[column],
        )
        for column, (name, asked) in enumerate(zip(answers.models, answers.answered.T, strict=True))
    ]
    order = sorted(
        range(len(scores)), key=lambda at: (not scores[at].accuracy.count, -scores[at].accuracy.value, scores[at].name)
    )
    for better, worse in pairwise(order):
        scores[better].tied_with_next = not _is_ahead(answers, better, worse)
    return order, [scores[column] for column in order]


def _accuracy(scores: Floats, clusters: Indexes) -> Rate:
    """What `statistics.rate` gives, which is too slow for hundreds of models."""
    if not (count := len(scores)):
        return Rate()
    share = float(scores.mean())
    variance = share * (1 - share) / count
    effective = count * variance / max(variance, _standard_error(scores, clusters) ** 2) if variance else count
    low, high = wilson(share, effective)
    return Rate(count=count, value=share, low=low, high=high)


def _is_ahead(answers: Answers, better: int, worse: int) -> bool:
    both = answers.answered[:, better] & answers.answered[:, worse]
    gains = answers.right[both, better].astype(float) - answers.right[both, worse]
    if len(np.unique(answers.clusters[both])) < 2:
        return False
    # McNemar's error is the least: the clustered one is 0 when the few questions that there are all go one way.
    error = max(_standard_error(gains, answers.clusters[both]) * len(gains), math.sqrt(np.abs(gains).sum()))
    return bool(gains.sum() - 1 > _Z * error)


def _standard_error(scores: Floats, clusters: Indexes) -> float:
    if (groups := np.count_nonzero(np.bincount(clusters))) < 2:
        return 0
    shifts = np.bincount(clusters, scores - scores.mean())
    return math.sqrt((shifts**2).sum() * groups / (groups - 1)) / len(scores)
