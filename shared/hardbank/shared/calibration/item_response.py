"""The three-parameter logistic model: each question's difficulty and discrimination, and each model's ability.

The libraries that fit it expect many takers and few questions. Here a question has as few answers as there are models,
so its parameters are means over a grid under a prior, and only the abilities are fitted. docs/calibration-method.md has
the formula.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats, Indexes
from hardbank.shared.calibration.panel import Panel

_USUAL_SLOPE = 1.2
_DIFFICULTIES, _SLOPES = (each.ravel() for each in np.meshgrid(np.linspace(-6, 6, 31), np.linspace(-1.2, 3.6, 9)))
_DIFFICULTY_SPREAD, _SLOPE_SPREAD, _ABILITY_SPREAD = 2, 0.7, 3  # The standard deviations of normal priors.
_MOST_ROUNDS = 40
_SETTLED = 0.005
_ENOUGH_ANSWERS = 3000  # For a model's ability. A larger bank is sampled for that.
_BLOCK = 4096  # Questions at a time, to bound the memory.


@dataclass(frozen=True)
class Fit:
    """On a scale whose 0 is the ability of the panel's average model."""

    abilities: Floats
    difficulties: Floats
    discriminations: Floats


def fit(answers: Answers, panel: Panel) -> Fit:
    """Near-copies share a vote here too, or a question would seem to be known as well as if they were unrelated."""
    shares = np.zeros(len(answers.models))
    shares[panel.columns] = panel.shares
    fewest = answers.answered.sum(axis=0)[panel.columns].min(initial=max(len(answers.questions), 1))
    sample = np.argsort(answers.lots, kind="stable")[: _ENOUGH_ANSWERS * len(answers.questions) // fewest]
    abilities, bank = np.zeros(len(answers.models)), 0.0  # `bank` is the mean of the prior of the difficulties.
    for _ in range(_MOST_ROUNDS if shares.any() else 0):
        steps, common = _steps(answers, shares, sample, abilities, bank)
        steps = (steps - np.average(steps, weights=shares)) * (shares > 0)
        abilities, bank = abilities + steps, bank - common
        if max(np.abs(steps).max(), abs(common)) < _SETTLED:
            break
    difficulties, slopes = np.zeros((2, len(answers.questions)))
    for rows, count in _blocks(answers, np.arange(len(answers.questions))):
        weights = _posterior(*_outcomes(answers, rows), _chances(abilities, bank, count)[1], shares)
        difficulties[rows], slopes[rows] = bank + weights @ _DIFFICULTIES, weights @ _SLOPES
    return Fit(abilities, difficulties, slopes)


def _steps(answers: Answers, shares: Floats, sample: Indexes, abilities: Floats, bank: float) -> tuple[Floats, float]:
    """A step of EM for each ability, and a step of Fisher scoring for how much easier the whole bank is."""
    gradient, information = -abilities / _ABILITY_SPREAD**2, np.full(len(abilities), 1 / _ABILITY_SPREAD**2)
    easier, easier_information = bank / _ABILITY_SPREAD**2, 1 / _ABILITY_SPREAD**2
    for rows, count in _blocks(answers, sample):
        right, wrong = _outcomes(answers, rows)
        knows, chances = _chances(abilities, bank, count)
        weights = _posterior(right, wrong, chances, shares)
        hits, tries = right.T @ weights, (right + wrong).T @ weights
        gradient += ((hits - tries * chances) * _SLOPES * knows / chances).sum(axis=1)
        information += (tries * (_SLOPES * knows) ** 2 * (1 - chances) / chances).sum(axis=1)
        means = weights @ _DIFFICULTIES / _DIFFICULTY_SPREAD**2
        easier -= float(means.sum())
        easier_information += float(means @ means)
    return np.clip(gradient / information, -1, 1), float(np.clip(easier / easier_information, -1, 1))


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


def _outcomes(answers: Answers, rows: Indexes) -> tuple[Floats, Floats]:
    """1 where a model is right on one of these questions, and 1 where it is wrong."""
    return answers.right[rows].astype(float), (answers.answered[rows] & ~answers.right[rows]).astype(float)


def _posterior(right: Floats, wrong: Floats, chances: Floats, shares: Floats) -> Floats:
    """For each question, the weight of each point of the grid."""
    logs = right @ (shares[:, None] * np.log(chances)) + wrong @ (shares[:, None] * np.log1p(-chances))
    logs -= ((_DIFFICULTIES / _DIFFICULTY_SPREAD) ** 2 + ((_SLOPES - _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2) / 2
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
