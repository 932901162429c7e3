"""The three-parameter logistic model: each question's difficulty and discrimination, and each model's ability."""

from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats

# A question has as few answers as there are models, so its figures are means over a grid, weighted by a prior.
_DIFFICULTIES, _SLOPES = (each.ravel() for each in np.meshgrid(np.linspace(-6, 6, 21), np.linspace(-1, 3, 6)))
_LOG_PRIOR = -((_DIFFICULTIES / 2) ** 2) / 2 - ((_SLOPES - 1.2) / 0.7) ** 2 / 2
_ROUNDS = 12


@dataclass(frozen=True)
class Fit:
    abilities: Floats
    difficulties: Floats
    discriminations: Floats


def fit(answers: Answers) -> Fit:
    right, wrong = answers.right.astype(np.float32), (answers.answered & ~answers.right).astype(np.float32)
    abilities = np.zeros(len(answers.models))
    difficulties, slopes = np.zeros(len(right)), np.zeros(len(right))
    for _ in range(_ROUNDS):
        gradient, information = -abilities / 9, np.full(len(abilities), 1 / 9)
        for count in np.unique(answers.option_counts):
            rows = answers.option_counts == count
            knows = 1 / (1 + np.exp(1.2 * _DIFFICULTIES - _SLOPES * abilities[:, None]))
            chance = np.clip(1 / count + (1 - 1 / count) * knows, 1e-6, 1 - 1e-6)
            logs = right[rows] @ np.log(chance) + wrong[rows] @ np.log1p(-chance) + _LOG_PRIOR
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            weights /= weights.sum(axis=1, keepdims=True)
            difficulties[rows], slopes[rows] = weights @ _DIFFICULTIES, weights @ _SLOPES
            hits, misses = right[rows].T @ weights, wrong[rows].T @ weights
            gradient += ((hits - (hits + misses) * chance) * _SLOPES * knows / chance).sum(axis=1)
            information += ((hits + misses) * (_SLOPES * knows) ** 2 * (1 - chance) / chance).sum(axis=1)
        abilities = abilities + np.clip(gradient / information, -1, 1)
    return Fit(abilities, difficulties, slopes)
