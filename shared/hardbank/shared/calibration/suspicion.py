"""How likely each question is to be broken. docs/calibration-method.md gives the model and its constants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Flags, Floats, Indexes, numbered
from hardbank.shared.calibration.panel import Panel
from hardbank.shared.calibration.votes import KNOWN, count_votes, likelihoods
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.question_pb2 import Question

_USUAL = 0.05  # The chance that a question is broken, before anything is known of it.
_SIGN_LOG_ODDS = 3  # What a sign in its text adds: that alone makes it about as likely broken as not.
_WRONG_KEYS = 0.5  # The share of broken questions in which another option is right. The others are unclear.
_UNNOTICED = 0.6  # The share of unclear questions that models answer as they would a sound one.
# In questions. A task type's mix of levels is drawn to the bank's with this weight. It is also the most that a source's
# evidence of flaws counts for, since over thousands of questions any slight misfit of the model would look certain.
_SOURCE_SIZE = 100
_SHIFTS = np.linspace(-4, 4, 17)[:, None]  # What a source may add to the log odds. The prior is the standard normal.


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
    votes = count_votes(answers, panel.columns, panel.shares * panel.skills)
    if_key, if_other = likelihoods(answers, panel, votes, _WRONG_KEYS * _USUAL)
    if_hard = if_key[:, KNOWN < 0.5].mean(axis=1)
    own = logit(np.full(len(votes), _USUAL)) + _SIGN_LOG_ODDS * signed
    prior, mixes = own, np.full(if_key.shape, 1 / len(KNOWN))
    tells_sources = panel.shares.sum() > 1.5  # One model's misses cannot tell a hard source from a broken one.
    for _ in range(2):  # A source's ease and its rate of flaws each depend on the other.
        wrong_keys = _WRONG_KEYS * sigmoid(prior)[:, None]
        mixes = _mixes(mixes, (1 - wrong_keys) * if_key + wrong_keys * if_other, answers.task_types)
        if_sound = (mixes * if_key).sum(axis=1)
        if_unclear = _UNNOTICED * if_sound + (1 - _UNNOTICED) * if_hard
        ratios = (_WRONG_KEYS * (mixes * if_other).sum(axis=1) + (1 - _WRONG_KEYS) * if_unclear) / if_sound
        by_task_type = _source_shifts(own, ratios, answers.task_types) * tells_sources
        by_video = _source_shifts(own + by_task_type, ratios, answers.clusters) * tells_sources
        prior = own + by_task_type + by_video
    values, cast = sigmoid(prior + np.log(ratios)), votes.sum(axis=1)
    votes[np.arange(len(votes)), answers.keys] = -1
    for_rival = votes.max(axis=1) / np.maximum(cast, 1e-9)
    twice_usual = 2 * max(_USUAL, values.sum() / max(len(values), 1))
    return Suspicions(
        values=values,
        rivals=votes.argmax(axis=1),
        outvoted=for_rival > 0.5 + 1e-9,
        notable=(values >= min(twice_usual, 0.5)) | signed | (for_rival > 1 - 1e-9),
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


def _mixes(mixes: Floats, likelihoods: Floats, task_types: Indexes) -> Floats:
    """For each question, how the others of its task type spread over the levels. So a hard type is not a broken one."""
    sizes = np.bincount(task_types)[task_types, None]
    for _ in range(5):
        levels = mixes * likelihoods
        levels /= levels.sum(axis=1, keepdims=True)
        in_bank = (levels.sum(axis=0) + 1) / (len(levels) + len(KNOWN))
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
