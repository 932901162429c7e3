"""How likely each question is to be broken. docs/calibration-method.md gives the model and its constants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Flags, Floats, Indexes, numbered
from hardbank.shared.calibration.panel import Panel
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.question_pb2 import Question

MIN_MODELS = 3  # Fewer cannot outvote a key.

_USUAL = 0.05  # The chance that a question is broken, before anything is known of it.
_NOTABLE = 2 * _USUAL
_SIGN_LOG_ODDS = 3  # What a sign in its text adds: that alone makes it about as likely broken as not.
_WRONG_KEYS = 0.5  # The share of broken questions in which another option is right. The others are unclear.
_UNNOTICED = 0.6  # The share of unclear questions that models answer as they would a sound one.
_HERDING = 0.2  # A distractor's Dirichlet concentration. Under 1, the models that err mostly pick the same one.
_KNOWN = np.array([0.1, 0.4, 0.75, 0.98])  # The levels of ease: the share of a panel that knows the right option.
# In questions. A task type's mix of levels is drawn to the bank's with this weight. It is also the most that a source's
# evidence of flaws counts for, since over thousands of questions any slight misfit of the model would look certain.
_SOURCE_SIZE = 100
_SHIFTS = np.linspace(-4, 4, 17)[:, None]  # What a source may add to the log odds. The prior is the standard normal.
_STEPS_IN_A_VOTE = 64  # Votes are rounded, so that the log gamma function is needed for few values.


@dataclass(frozen=True)
class Suspicions:
    """An entry for each question."""

    values: Floats
    rivals: Indexes  # The distractor with the most votes.
    outvoted: Flags  # The rival has more than half of the votes.
    notable: Flags  # Enough speaks against it to ask a person.
    by_task_type: Floats  # What the other questions of its task type add to its log odds.
    by_video: Floats


def suspect(answers: Answers, panel: Panel, signed: Flags) -> Suspicions:
    """Weighs the panel's votes, the signs in the text (`signed`), and the other questions of the same source."""
    votes = _votes(answers, panel)
    if_key, if_other = _likelihoods(answers, votes)
    if_hard = if_key[:, _KNOWN < 0.5].mean(axis=1)
    own = logit(np.full(len(votes), _USUAL)) + _SIGN_LOG_ODDS * signed
    prior, mixes = own, np.full(if_key.shape, 1 / len(_KNOWN))
    for _ in range(2):  # A source's ease and its rate of flaws each depend on the other.
        wrong_keys = _WRONG_KEYS * sigmoid(prior)[:, None]
        mixes = _mixes(mixes, (1 - wrong_keys) * if_key + wrong_keys * if_other, answers.task_types)
        if_sound = (mixes * if_key).sum(axis=1)
        if_unclear = _UNNOTICED * if_sound + (1 - _UNNOTICED) * if_hard
        ratios = (_WRONG_KEYS * (mixes * if_other).sum(axis=1) + (1 - _WRONG_KEYS) * if_unclear) / if_sound
        by_task_type = _source_shifts(own, ratios, answers.task_types)
        by_video = _source_shifts(own + by_task_type, ratios, answers.clusters)
        prior = own + by_task_type + by_video
    values, cast = sigmoid(prior + np.log(ratios)), votes.sum(axis=1)
    votes[np.arange(len(votes)), answers.keys] = -1
    for_rival = votes.max(axis=1) / np.maximum(cast, 1e-9)
    return Suspicions(
        values=values,
        rivals=votes.argmax(axis=1),
        outvoted=for_rival > 0.5 + 1e-9,
        notable=(values >= _NOTABLE) | signed | (for_rival > 1 - 1e-9),
        by_task_type=by_task_type,
        by_video=by_video,
    )


def relearn(
    calibration: Calibration,
    items: Sequence[ItemCalibration],
    questions: Sequence[Question],
    flawed: Mapping[str, bool],
) -> dict[str, float]:
    """The suspicion of each item that has one, given which questions people found broken. For those it is 1 or 0.

    It is a logistic regression on the decisions, which starts from the stored suspicion.
    """
    items = [each for each in items if each.HasField("suspicion")]
    ids = [each.question_id for each in items]
    stored = np.array([each.suspicion for each in items])
    decided = np.flatnonzero([each in flawed for each in ids])
    if not len(decided):
        return dict(zip(ids, stored.tolist(), strict=True))
    by_id = {each.question_id: each for each in questions}
    sources = [by_id.get(each) or Question() for each in ids]
    groupings = [
        numbered([each.task_type for each in sources]),
        numbered([each.video_id or row for row, each in enumerate(sources)]),
        numbered([each.signs[0] if each.signs else row for row, each in enumerate(items)]),
        numbered([bool(each.suggested_answer) for each in items]),
    ]
    broken = np.array([flawed[ids[row]] for row in decided], dtype=float)
    log_odds, effects = logit(stored), [np.zeros(len(ids)) for _ in groupings]
    for _ in range(30):
        for groups, effect in zip(groupings, effects, strict=True):
            chances = sigmoid(log_odds[decided])
            # Newton's step for each group, whose effect has a standard normal prior.
            slope = np.bincount(groups[decided], broken - chances, len(ids)) - effect
            curvature = np.bincount(groups[decided], chances * (1 - chances), len(ids)) + 1
            step = np.clip(slope / curvature, -1, 1)
            effect += step
            log_odds += step[groups]
    values = sigmoid(log_odds)
    values[decided] = broken
    return dict(zip(ids, values.tolist(), strict=True))


def logit(chances: Floats) -> Floats:
    chances = np.clip(chances, 1e-9, 1 - 1e-9)
    return np.log(chances / (1 - chances))


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _votes(answers: Answers, panel: Panel) -> Floats:
    """Each option's votes, a row for each question."""
    width = answers.option_counts.max(initial=2) + 1  # The first column takes the missing answers.
    votes = np.zeros(len(answers.questions) * width)
    starts = np.arange(len(answers.questions)) * width + 1
    for column, weight in zip(panel.columns, panel.shares * panel.skills, strict=True):
        votes[starts + answers.picks[:, column]] += weight
    return votes.reshape(-1, width)[:, 1:]


def _likelihoods(answers: Answers, votes: Floats) -> tuple[Floats, Floats]:
    """How likely the votes are at each level of ease, if the key is right and if another option is.

    They are Dirichlet-multinomial, up to a factor for each question.
    """
    if_key, if_other = np.empty((2, len(votes), len(_KNOWN)))
    steps = np.rint(votes * _STEPS_IN_A_VOTE).astype(np.intp)
    for count in np.unique(answers.option_counts):
        rows = np.flatnonzero(answers.option_counts == count)
        right = _HERDING * (1 + (count - 1) * _KNOWN) / (1 - _KNOWN)
        seen, at = np.unique(steps[rows, :count], return_inverse=True)
        totals, total_at = np.unique(steps[rows].sum(axis=1), return_inverse=True)
        logs = (_rising(right, seen) - _rising(np.array([_HERDING]), seen))[at.reshape(len(rows), count)]
        logs -= _rising(right + (count - 1) * _HERDING, totals)[total_at][:, None]
        each = np.exp(logs - logs.max(axis=(1, 2), keepdims=True)) + 1e-12
        if_key[rows] = each[np.arange(len(rows)), answers.keys[rows]]
        each[np.arange(len(rows)), answers.keys[rows]] = 0
        if_other[rows] = each.sum(axis=1) / (count - 1)
    return if_key, if_other


def _rising(starts: Floats, steps: Indexes) -> Floats:
    """The log of the rising factorial, with a row for each count of votes and a column for each start."""
    log_gamma = np.vectorize(math.lgamma, otypes=[float])
    return np.asarray(log_gamma(steps[:, None] / _STEPS_IN_A_VOTE + starts) - log_gamma(starts))


def _mixes(mixes: Floats, likelihoods: Floats, task_types: Indexes) -> Floats:
    """For each question, how the others of its task type spread over the levels. So a hard type is not a broken one."""
    sizes = np.bincount(task_types)[task_types, None]
    for _ in range(5):
        levels = mixes * likelihoods
        levels /= levels.sum(axis=1, keepdims=True)
        in_bank = (levels.sum(axis=0) + 1) / (len(levels) + len(_KNOWN))
        in_type = np.stack([np.bincount(task_types, each)[task_types] for each in levels.T], axis=1)
        mixes = (in_type - levels + _SOURCE_SIZE * in_bank) / (sizes - 1 + _SOURCE_SIZE)
    return mixes


def _source_shifts(log_odds: Floats, ratios: Floats, sources: Indexes) -> Floats:
    """What the other questions of a question's source add to its log odds. `ratios` are their likelihood ratios."""
    sizes = np.bincount(sources)
    if len(sizes) == len(sources):
        return np.zeros(len(sources))
    logs = np.log1p(sigmoid(log_odds + _SHIFTS) * (ratios - 1))
    others = np.stack([np.bincount(sources, each)[sources] for each in logs]) - logs
    posterior = others * np.minimum(_SOURCE_SIZE / sizes, 1)[sources] - _SHIFTS**2 / 2
    weights = np.exp(posterior - posterior.max(axis=0))
    return np.asarray((weights * _SHIFTS).sum(axis=0) / weights.sum(axis=0))
