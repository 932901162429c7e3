"""The three-parameter logistic model: each question's difficulty and discrimination, and each model's ability.

The libraries that fit it expect many takers and few questions. Here a question has as few answers as there are models,
so its parameters are means over a grid under a prior, and only the abilities are fitted. docs/calibration-method.md has
the formula.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats, Indexes

_USUAL_SLOPE = 1.2
_DIFFICULTIES, _SLOPES = (each.ravel() for each in np.meshgrid(np.linspace(-6, 6, 31), np.linspace(-1.2, 3.6, 9)))
_DIFFICULTY_SPREAD, _SLOPE_SPREAD, _ABILITY_SPREAD = 2, 0.7, 3  # The standard deviations of normal priors.
_MOST_ROUNDS = 25
_SETTLED = 0.005
_ENOUGH_ANSWERS = 3000  # For a model's ability. A larger bank is sampled for that.
_BLOCK = 4096  # Questions at a time, to bound the memory.


@dataclass(frozen=True)
class Fit:
    """On a scale whose 0 is the ability of the panel's average model."""

    abilities: Floats
    difficulties: Floats
    discriminations: Floats


def fit(answers: Answers) -> Fit:
    counts = answers.answered.sum(axis=0)
    fewest = counts.min(where=counts > 0, initial=max(len(answers.questions), 1))
    sample = np.argsort(answers.lots, kind="stable")[: _ENOUGH_ANSWERS * len(answers.questions) // fewest]
    abilities, bank = np.zeros(len(answers.models)), 0.0  # `bank` is the mean of the prior of the difficulties.
    for _ in range(_MOST_ROUNDS if counts.any() else 0):
        step = _step(answers, sample, abilities, bank)
        # Raising every ability is the same as making the bank easier.
        common = step[counts > 0].mean()
        abilities, bank = abilities + (step - common) * (counts > 0), bank - common
        if np.abs(step[counts > 0]).max() < _SETTLED:
            break
    difficulties, slopes = np.zeros((2, len(answers.questions)))
    for rows, count in _blocks(answers, np.arange(len(answers.questions))):
        weights = _posterior(answers, rows, _chances(abilities, bank, count)[1])
        difficulties[rows], slopes[rows] = bank + weights @ _DIFFICULTIES, weights @ _SLOPES
    return Fit(abilities, difficulties, slopes)


def _step(answers: Answers, sample: Indexes, abilities: Floats, bank: float) -> Floats:
    """A step of Fisher scoring on the abilities, with each question's parameters integrated out."""
    gradient = (bank - abilities) / _ABILITY_SPREAD**2
    information = np.eye(len(abilities)) / _ABILITY_SPREAD**2
    for rows, count in _blocks(answers, sample):
        knows, chances = _chances(abilities, bank, count)
        weights = _posterior(answers, rows, chances)
        if_right, if_wrong = _SLOPES * knows * (1 - chances) / chances, -_SLOPES * knows
        scores = np.where(answers.right[rows], weights @ if_right.T, weights @ if_wrong.T) * answers.answered[rows]
        gradient += scores.sum(axis=0)
        information += scores.T @ scores
    return np.asarray(np.clip(np.linalg.solve(information, gradient), -1, 1))


def _blocks(answers: Answers, rows: Indexes) -> Iterator[tuple[Indexes, int]]:
    """These rows in blocks, each with the number of options that its questions have."""
    for count in np.unique(answers.option_counts[rows]).tolist():
        alike = rows[answers.option_counts[rows] == count]
        for start in range(0, len(alike), _BLOCK):
            yield alike[start : start + _BLOCK], count


def _chances(abilities: Floats, bank: float, option_count: int) -> tuple[Floats, Floats]:
    """For each model and point of the grid, the chance that it knows the answer, and that it knows or guesses it."""
    # The difficulty has the usual slope, not its own, so that a question which only weak models get is still hard.
    knows = 1 / (1 + np.exp(_USUAL_SLOPE * (bank + _DIFFICULTIES) - _SLOPES * abilities[:, None]))
    return knows, np.minimum(knows + (1 - knows) / option_count, 1 - 1e-9)


def _posterior(answers: Answers, rows: Indexes, chances: Floats) -> Floats:
    """For each of these questions, the weight of each point of the grid."""
    right = answers.right[rows]
    wrong = answers.answered[rows] & ~right
    logs = right.astype(float) @ np.log(chances) + wrong.astype(float) @ np.log1p(-chances)
    logs -= ((_DIFFICULTIES / _DIFFICULTY_SPREAD) ** 2 + ((_SLOPES - _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2) / 2
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
