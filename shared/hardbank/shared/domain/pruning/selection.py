"""Which questions to drop, so that no rule that understands nothing beats chance on the rest."""

import math
import zlib
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from itertools import compress, count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardbank.shared.domain.pruning import rules
from hardbank.shared.domain.pruning.features import Floats, Integers, Options, features_of
from hardbank.shared.domain.shortcuts import LEAST_QUESTIONS, audit_shortcuts, fold_groups
from hardbank.v1.findings_pb2 import Pruning
from hardbank.v1.question_pb2 import Question

_POINT = 0.01
_DRAWS = 3
_STALE = 0.03  # A draw of folds counts until this share of its questions has been dropped.
_MOST_STEPS = 200
_LEAST_SHARE = 0.1  # Of the questions. A shortcut that outlasts the rest is the whole bank's, and no cut mends it.
_PACE = 0.4  # A step drops this share of what would bring the worst rule down, since the rules then learn anew.
_LARGEST_STEP = 0.08
# What a standard deviation of a rule's margin counts for, beside 1 for being right. A question that a learnt rule is
# sure of also teaches it most. For the other rules the margin only breaks ties.
_SURENESS = {True: 0.3, False: 0.05}
_WITHIN_BOUNDS = 0.25  # The weight of a guess that needs no pruning, so that the others' does not push it out.
_LEARNT_ROOM = 0.7  # Of the limit, since another learner may well find a little more than ours.


class Cause(NamedTuple):
    """Why one question was dropped."""

    rule: str
    reverse: bool  # The rule was wrong so often that ruling out its pick beat chance.


class _Scores(NamedTuple):
    """Arrays with a row for each guess and a column for each question."""

    rules: list[str]
    learnt: NDArray[np.bool_]
    gain: Floats  # The guess's chance of being right, less a random pick's.
    margin: Floats  # How far the key's appeal is above the best distractor's, in standard deviations.


def prune(questions: Sequence[Question]) -> tuple[dict[int, Cause], Pruning]:
    """The questions to drop, by their place, and the figures. The same questions always give the same result."""
    if len(questions) < LEAST_QUESTIONS:
        return {}, Pruning(questions=len(questions))
    scorer, kept = _Scorer(questions), np.ones(len(questions), bool)
    scores = first = scorer.score(kept, afresh=True)
    # Held-out folds put a learnt rule below chance in a bank that balances its keys on purpose. That is no shortcut.
    level = np.where(first.learnt, np.minimum(first.gain.mean(axis=1), 0), 0)
    dropped: dict[int, Cause] = {}
    fresh = True
    for _ in range(_MOST_STEPS):
        lead = scores.gain[:, kept].mean(axis=1)
        above, below = _allowed(scorer.sizes[kept], scores.learnt, begun=bool(dropped))
        over, under = lead > above, lead - level < -below
        if fresh and not (over | under).any():  # The report's own audit must not warn of the result either.
            audit = audit_shortcuts(list(compress(questions, kept)))
            over = np.isin(scores.rules, [each.name for each in audit.shortcuts if each.beats_chance])
        if (over | under).any():
            above, below = _allowed(scorer.sizes[kept], scores.learnt, begun=True)
            pull = np.maximum(lead - above / 2, over * _POINT / 2) + np.minimum(lead - level + below / 4, 0)
            dropped |= _surest(scores, kept, pull, over, under)
            kept[list(dropped)] = False
            if kept.sum() < max(LEAST_QUESTIONS, _LEAST_SHARE * len(kept)):
                break
        elif fresh:
            return dropped, _figures(first, scores, dropped)
        fresh = not (over | under).any()
        scores = scorer.score(kept, afresh=fresh)
    result = _figures(first, first, {})
    result.unmended_rule = max(result.rules, key=lambda each: each.lead_before).name
    return {}, result


class _Scorer:
    """Scores every guess on new folds each time. It averages a few draws of folds, or it would chase their luck."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self._features = features_of(questions)
        self.sizes = self._features.options.sizes
        self._fixed = _score(rules.fixed_guesses(self._features), self._features.options)
        self._hashes = np.array([zlib.crc32(each.encode()) for each in fold_groups(questions)], np.uint64)
        self._seeds = count(1)
        self._recent: deque[tuple[int, _Scores]] = deque(maxlen=_DRAWS)  # With how many questions were kept then.

    def score(self, kept: NDArray[np.bool_], *, afresh: bool) -> _Scores:
        """`afresh` uses no folds that have had a say in what was dropped."""
        for seed in islice(self._seeds, _DRAWS if afresh else 1):
            guesses = rules.learnt_guesses(self._features, kept, _folds(self._hashes, seed), seed)
            self._recent.append((int(kept.sum()), _score(list(guesses), self._features.options)))
        fixed, draws = self._fixed, [each for size, each in self._recent if size <= (1 + _STALE) * kept.sum()]
        return _Scores(
            fixed.rules + draws[0].rules,
            np.concatenate([fixed.learnt, draws[0].learnt]),
            np.concatenate([fixed.gain, np.mean([each.gain for each in draws], axis=0)]),
            np.concatenate([fixed.margin, np.mean([each.margin for each in draws], axis=0)]),
        )


def _folds(hashes: NDArray[np.uint64], draw: int) -> Integers:
    """A question's fold depends on no other question, so one that a review restores changes little else."""
    mixed = (hashes + np.uint64(draw << 32)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(32), np.int64) % rules.FOLDS


def _score(guesses: Sequence[rules.Guess], options: Options) -> _Scores:
    gains, margins = [], []
    for guess in guesses:
        appeal = guess.appeal
        best = appeal == options.spread(np.maximum.reduceat(appeal, options.starts))
        ties = np.add.reduceat(best, options.starts, dtype=np.int64)
        gains.append(best[options.keys] / ties - 1 / options.sizes)
        distractors = appeal.copy()
        distractors[options.keys] = -np.inf
        margin = appeal[options.keys] - np.maximum.reduceat(distractors, options.starts)
        margins.append(np.clip(margin / (margin.std() or 1), -3, 3))
    learnt = np.array([each.learnt for each in guesses])
    return _Scores([each.rule for each in guesses], learnt, np.array(gains, np.float32), np.array(margins, np.float32))


def _allowed(sizes: Integers, learnt: NDArray[np.bool_], *, begun: bool) -> tuple[Floats, Floats]:
    """How far above chance each guess may be, and how far below.

    The limit is one point, and more in a bank so small that luck moves a score further. Pruning begins only at twice
    that, because one of so many guesses passes the limit by luck in most fair banks.
    """
    error = math.sqrt(float(np.sum((1 - 1 / sizes) / sizes))) / len(sizes)
    limit = max(_POINT, 2 * error - _POINT)
    others = min(float(sizes.mean()) - 1, 2)  # What ruling out one option gains is shared among the others.
    if begun:
        above, below = np.where(learnt, _LEARNT_ROOM * limit, limit), np.where(learnt, 2 * limit, others * limit)
    else:
        alarm = min(2 * limit, max(limit, 3.5 * error))
        above, below = np.full(len(learnt), alarm), np.full(len(learnt), others * alarm)
    return above.astype(np.float32), below.astype(np.float32)


def _surest(
    scores: _Scores, kept: NDArray[np.bool_], pull: Floats, over: NDArray[np.bool_], under: NDArray[np.bool_]
) -> dict[int, Cause]:
    """One step's questions: those that do most for the rules above chance, and least for those below it.

    `pull` is how far each guess should fall, and is negative for one that should rise.
    """
    sureness = np.array([_SURENESS[each] for each in scores.learnt.tolist()])
    worth = np.where(over | under, pull, _WITHIN_BOUNDS * pull)[:, None] * (
        scores.gain + sureness[:, None] * scores.margin
    )
    blamed = (over[:, None] & (scores.gain > 0)) | (under[:, None] & (scores.gain < 0))
    able = np.flatnonzero(kept & blamed.any(axis=0))
    share = min(_PACE * float(np.abs(pull[over | under]).max()), _LARGEST_STEP)
    order = able[np.argsort(-worth[:, able].sum(axis=0), kind="stable")][: math.ceil(share * kept.sum())]
    # The guesses go from the plainest on. The reason names the first that is nearly as far out as any.
    claims = blamed[:, order] * np.abs(pull)[:, None]
    guesses = (claims >= claims.max(axis=0) / 2).argmax(axis=0)
    return {int(at): Cause(scores.rules[by], bool(under[by])) for at, by in zip(order, guesses, strict=True)}


def _figures(first: _Scores, last: _Scores, dropped: Mapping[int, Cause]) -> Pruning:
    """A rule's figure is that of its best guess."""
    result = Pruning(questions=first.gain.shape[1], dropped=len(dropped))
    before, after = first.gain.mean(axis=1), np.delete(last.gain, list(dropped), axis=1).mean(axis=1)
    blamed = Counter(cause.rule for cause in dropped.values())
    for name in dict.fromkeys(first.rules):
        its = np.array(first.rules) == name
        result.rules.add(name=name, lead_before=before[its].max(), lead_after=after[its].max(), dropped=blamed[name])
    return result
