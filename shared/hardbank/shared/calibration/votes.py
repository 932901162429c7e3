"""A panel's weighted votes, and how likely they are if the key is right and if it is not."""

import math

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats, Indexes
from hardbank.shared.calibration.panel import Panel

KNOWN = np.array([0.1, 0.4, 0.75, 0.98])  # The levels of ease: the share of a panel that knows the right option.
# A distractor's Dirichlet concentration. At the first, models that err mostly pick the same one, and at the second
# any. Values between them fit real panels a little better, but take more of their shared errors for wrong keys.
_CONCENTRATIONS = (0.2, 5.0)
_SAMPLE = 2000  # Questions, to choose among those.
_STEPS_IN_A_VOTE = 64  # Votes are rounded, so that the log gamma function is needed for few values.


def count_votes(answers: Answers, columns: Indexes, weights: Floats) -> Floats:
    """Each option's votes from these models, a row for each question."""
    width = answers.option_counts.max(initial=2) + 1  # The first column takes the missing answers.
    votes = np.zeros(len(answers.questions) * width)
    starts = np.arange(len(answers.questions)) * width + 1
    for column, weight in zip(columns, weights, strict=True):
        votes[starts + answers.picks[:, column]] += weight
    return votes.reshape(-1, width)[:, 1:]


def likelihoods(answers: Answers, panel: Panel, votes: Floats, wrong_keys: float) -> tuple[Floats, Floats]:
    """For each question and level of ease, how likely its votes are if the key is right, and if another option is.

    Whether the models err together is decided from the bank, taking the share `wrong_keys` of its keys to be wrong.
    """
    plain = count_votes(answers, panel.columns, panel.shares)  # Weights by skill would hide that weak models agree.
    sample = np.argsort(answers.lots, kind="stable")[:_SAMPLE]

    def fit(concentration: float) -> float:
        if_key, if_other, scales = _dirichlet_multinomial(answers, sample, plain, concentration)
        either, mix = (1 - wrong_keys) * if_key + wrong_keys * if_other, np.full(len(KNOWN), 1 / len(KNOWN))
        for _ in range(20):
            mix = (mix * ((1 / (either @ mix)) @ either) + 1) / (len(either) + len(KNOWN))
        # Rounded, so that the first wins where the votes cannot tell, as with one model.
        return round(float((np.log(either @ mix) + scales).sum()), 3)

    return _dirichlet_multinomial(answers, np.arange(len(votes)), votes, max(_CONCENTRATIONS, key=fit))[:2]


def _dirichlet_multinomial(
    answers: Answers, rows: Indexes, votes: Floats, concentration: float
) -> tuple[Floats, Floats, Floats]:
    """The two likelihoods of these rows, and the log of a factor that is taken out of each row."""
    (if_key, if_other), scales = np.empty((2, len(rows), len(KNOWN))), np.empty(len(rows))
    for count in np.unique(answers.option_counts[rows]):
        alike = answers.option_counts[rows] == count
        cast = np.rint(votes[rows[alike], :count] * _STEPS_IN_A_VOTE).astype(np.intp)
        keys = np.arange(len(cast)), answers.keys[rows[alike]]
        for_right = concentration * (1 + (count - 1) * KNOWN) / (1 - KNOWN)
        as_distractor = _log_rising(np.array([concentration]), cast)
        logs = _log_rising(for_right, cast) - as_distractor + as_distractor.sum(axis=1, keepdims=True)
        logs -= _log_rising(for_right + (count - 1) * concentration, cast.sum(axis=1, keepdims=True))
        scales[alike] = logs.max(axis=(1, 2))
        if_right = np.exp(logs - scales[alike, None, None]) + 1e-12
        if_key[alike] = if_right[keys]
        if_right[keys] = 0
        if_other[alike] = if_right.sum(axis=1) / (count - 1)
    return if_key, if_other, scales


def _log_rising(starts: Floats, steps: Indexes) -> Floats:
    """The log of the rising factorial of each count of votes, with a last axis for the starts."""
    log_gamma = np.vectorize(math.lgamma, otypes=[float])
    seen = np.flatnonzero(np.bincount(steps.ravel()))
    table = np.zeros((seen[-1] + 1, len(starts)))
    table[seen] = log_gamma(seen[:, None] / _STEPS_IN_A_VOTE + starts) - log_gamma(starts)
    return table[steps]
