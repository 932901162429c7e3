"""The rules that a bank is pruned against. Each gives every option an appeal, and picks the most appealing."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardbank.shared.domain.pruning.features import Features, Floats, Integers, Matrix, Options, random_leaves

FOLDS = 5

_STEPS = 4  # Of conjugate gradients. More change a regression's picks too little to be worth their time.
_PENALTY = 3.0
_TREES = 24
_DEPTH = 5


class Guess(NamedTuple):
    """One way to follow a rule. A rule may have several, such as length in letters and in words."""

    rule: str
    appeal: Floats
    learnt: bool = False


def fixed_guesses(features: Features) -> list[Guess]:
    """Those whose picks do not depend on what is kept."""
    measures = features.measures
    return [
        *(Guess("longest_option", measures[name]) for name in ("letters", "words")),
        *(Guess("shortest_option", -measures[name]) for name in ("letters", "words")),
        *(Guess("question_overlap", measures[name]) for name in ("overlap", "overlap_share", "any_overlap", "echo")),
        *(Guess("least_overlap", -measures[name]) for name in ("overlap", "any_overlap", "echo")),
        *(Guess("central_option", measures[name]) for name in ("likeness", "rare_likeness", "spelt_likeness")),
        *(Guess("odd_option", -measures[name]) for name in ("likeness", "rare_likeness", "spelt_likeness")),
        Guess("middle_number", measures["middle"]),
        Guess("telling_words", _telling_words(features)),
    ]


def _telling_words(features: Features) -> Floats:
    """Scores options by the few words that are in the whole bank's keys far more or less often than luck allows.

    They are followed to the end. Once such a word is weakened, a learnt rule loses it among the luck of all the others.
    """
    options, present = features.options, features.present
    holding = options.summing() @ present
    chances = holding.multiply(1 / options.sizes[:, None])
    expected = chances.sum(axis=0)
    variance = expected - chances.power(2).sum(axis=0)
    surprise = (present[options.keys].sum(axis=0) - expected) / np.sqrt(variance + 1)
    luckiest = math.sqrt(2 * math.log(max(present.shape[1], 1)))
    return np.asarray(present @ np.where(np.abs(surprise) > luckiest + 1, surprise, 0), np.float32)


def learnt_guesses(features: Features, kept: NDArray[np.bool_], folds: Integers, seed: int) -> Iterator[Guess]:
    """Each question's options are scored by what the kept questions of the other folds teach."""
    lesson = _Lesson(features.options, kept, folds)
    yield Guess("key_position", lesson.naive_bayes(features.places), True)
    yield Guess("options_alone", lesson.naive_bayes(features.present), True)
    for ranks in features.ranks:
        yield Guess("option_form", lesson.naive_bayes(ranks), True)
    fitted = []
    for rule, factors in (
        ("options_alone", [features.phrases]),
        ("option_spelling", features.spelling),
        ("word_pairs", [features.pairs]),
        ("option_form", [features.form]),
        ("option_form", [random_leaves(features.standings, seed, _TREES, _DEPTH)]),
    ):
        rough, close = lesson.regression(factors)
        fitted.append(close)
        yield Guess(rule, rough, True)
        yield Guess(rule, close, True)
    yield Guess("all_signs", np.sum(fitted, axis=0), True)


class _Lesson:
    """Learns for all folds at once. An array has a row for each option and a column for each fold."""

    def __init__(self, options: Options, kept: NDArray[np.bool_], folds: Integers) -> None:
        self._options = options
        self._summing = options.summing()
        self._own = np.arange(options.sizes.sum()), options.spread(folds)
        self._taught = options.spread(kept[:, None] & (folds[:, None] != np.arange(FOLDS))).astype(np.float32)
        self._keys = np.zeros_like(self._taught)
        self._keys[options.keys] = 1
        self._sizes = options.sizes[:, None].astype(np.float32)

    def naive_bayes(self, marks: Matrix) -> Floats:
        """Each mark counts by how much oftener it is in a key than chance would have it."""
        seen = marks.T @ (self._taught * self._keys)
        expected = marks.T @ (self._taught / self._options.spread(self._sizes))
        return np.asarray((marks @ np.log((seen + 1) / (expected + 1)))[self._own])

    def regression(self, factors: Sequence[Matrix]) -> tuple[Floats, Floats]:
        """Ridge regression of being the key on the product of the factors, within each question.

        Gives the fit after one step, which trusts only common features, and after the last, which uses rare ones too.
        """

        def forward(weights: Floats) -> Floats:
            for factor in reversed(factors):
                weights = factor @ weights
            return weights

        def backward(values: Floats) -> Floats:
            values = (values - self._options.spread(self._summing @ values / self._sizes)) * self._taught
            for factor in factors:
                values = factor.T @ values
            return values

        direction = residual = backward(self._keys)
        fit: Floats = np.zeros_like(self._keys)
        fits, size = [], _dot(residual, residual)
        for _ in range(_STEPS):
            moved = forward(direction)
            curve = backward(moved) + _PENALTY * direction
            step = size / _dot(direction, curve)
            fits.append(fit := fit + step * moved)
            residual = residual - step * curve
            size, before = _dot(residual, residual), size
            direction = residual + size / before * direction
        return fits[0][self._own], fits[-1][self._own]


def _dot(one: Floats, other: Floats) -> Floats:
    """For each fold. It is never 0, and uses no BLAS, whose sums depend on its threads."""
    return np.asarray(np.einsum("ij,ij->j", one, other) + np.float32(1e-12))
