"""Which questions the calibrated preset keeps, and what a new model will score on them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from hardbank.shared.calibration.answers import Answers, Flags, Floats
from hardbank.shared.calibration.cuts import Order, order_by
from hardbank.shared.calibration.panel import answering, shared_errors, weigh
from hardbank.shared.calibration.prediction import Fold, leave_out, score
from hardbank.shared.calibration.suspicion import suspect
from hardbank.shared.domain.campaigns import LEAST_TO_FIND_BAD_KEYS
from hardbank.v1.calibration_pb2 import ItemCalibration
from hardbank.v1.findings_pb2 import Rate

_USUAL_SIZE = 0.13  # Of the bank. With no target, a smaller selection is filled up with questions that many miss.
_FEWEST = 100  # For a target, or a tenth of a smaller bank. On fewer questions, a low prediction is mostly luck.


@dataclass(frozen=True)
class Selection:
    """Every question's id is in one of `too_easy`, `kept`, `held` and `unjudged`."""

    too_easy: Sequence[str]
    kept: Sequence[str]
    held: Sequence[str]  # For review, the most suspect first.
    unjudged: Sequence[str]  # Too few models answered them.
    reasons: Mapping[str, str]  # For every question, as a clause.
    cut: str  # Which questions count as hard, as a sentence.
    predicted: Rate  # A new model's accuracy on `kept`. It has no value when it cannot be measured.
    warnings: Sequence[str]
    folds: Sequence[Fold] = field(default=(), repr=False, compare=False)  # For `predict`.


def select(
    answers: Answers,
    items: Sequence[ItemCalibration],
    *,
    review_share: float = 0.07,
    target_accuracy: float | None = None,
) -> Selection:
    """Keeps what the panel misses, less the most suspect.

    `items` has one for each of the questions, in any order, and may have others.
    """
    by_id = {each.question_id: each for each in items}
    items = [by_id[each.question_id] for each in answers.questions]
    ids = np.array([each.question_id for each in items], dtype=object)
    signed = np.array([bool(each.signs) for each in items], dtype=bool)
    shared = shared_errors(answers)
    panel = weigh(answers, shared, answering(answers))
    can_hold = len(panel.columns) >= LEAST_TO_FIND_BAD_KEYS
    most_held = math.floor(review_share * len(items) + 1e-9) if can_hold else 0
    holdable = suspect(answers, panel, signed).notable
    order = order_by(answers, panel, np.array([each.suspicion for each in items]), holdable, most_held)
    folds = leave_out(answers, panel, shared, signed, most_held)

    @cache
    def predicted(cut: int) -> Rate:
        return score(folds, lambda fold: fold.split(cut)[0], int(order.split(cut)[0].sum()))

    tried = [each for each in _cuts_to_try(order) if predicted(each).count]
    lowest = min((predicted(each).value for each in tried), default=None)
    if target_accuracy is None or lowest is None:
        cut, target_met = _usual_cut(order, predicted), None
    else:
        cut = _widest_cut(tried, predicted, max(target_accuracy, lowest))
        lowest = min(lowest, predicted(cut).value)  # The search goes between the cuts that were tried.
        target_met = lowest <= target_accuracy
    kept, held = order.split(cut)
    hard, judged = order.places < cut, order.places < order.judged
    reasons = _reasons(answers, len(panel.columns), hard, judged)
    for row in held:
        reasons[row] = items[row].reason or reasons[row]
    still_suspect = int((kept & holdable).sum()) if can_hold else 0
    return Selection(
        too_easy=ids[judged & ~hard].tolist(),
        kept=ids[kept].tolist(),
        held=ids[held].tolist(),
        unjudged=ids[~judged].tolist(),
        reasons=dict(zip(ids, reasons, strict=True)),
        cut=_cut_in_words(answers, order, cut, target_met),
        predicted=predicted(cut),
        warnings=list(_warnings(target_accuracy, lowest, still_suspect, bool(folds))),
        folds=folds,
    )


def predict(answers: Answers, selection: Selection, kept_ids: Collection[str]) -> Rate:
    """A new model's accuracy on `kept_ids`, after later steps have removed kept questions or restored held ones.

    A fold chooses a few questions that the whole panel did not, and so the later steps never saw. Those count by the
    share of the kept or the held ones that came through.
    """
    final, kept, held = (_among(answers, each) for each in (kept_ids, selection.kept, selection.held))
    stayed, restored = ((final & each).sum() / max(each.sum(), 1) for each in (kept, held))
    cut = len(selection.kept) + len(selection.held)

    def weights(fold: Order) -> Floats:
        fold_kept, fold_held = fold.split(cut)
        weight = fold_kept * np.where(kept, final, stayed)
        weight[fold_held] = np.where(held, final, restored)[fold_held]
        return np.where(final & ~kept & ~held, 1.0, weight)

    return score(selection.folds, weights, int(final.sum()))


def _among(answers: Answers, ids: Collection[str]) -> Flags:
    ids = set(ids)
    return np.array([each.question_id in ids for each in answers.questions], dtype=bool)


def _cut_that_keeps(order: Order, count: int) -> int:
    return bisect_left(range(order.judged), count, key=lambda cut: int(order.split(cut)[0].sum()))


def _cuts_to_try(order: Order) -> list[int]:
    """From the narrowest that a target may choose to the whole bank."""
    narrowest = max(order.all_miss, _cut_that_keeps(order, min(_FEWEST, math.ceil(order.judged / 10))))
    return np.unique(np.geomspace(narrowest, order.judged, 16).round()).astype(int).tolist() if narrowest else []


def _usual_cut(order: Order, predicted: Callable[[int], Rate]) -> int:
    """What most of the panel misses. Too small a bank is filled up, while a new model will still miss most of it."""
    filled = min(_cut_that_keeps(order, math.ceil(_USUAL_SIZE * len(order.places))), order.many_miss)
    if filled <= order.most_miss or not predicted(filled).count:
        return order.most_miss
    return _widest_cut([order.most_miss, filled], predicted, 0.5)


def _widest_cut(cuts: Sequence[int], predicted: Callable[[int], Rate], accuracy: float) -> int:
    """The widest cut, within the span of these, that is predicted to give at most `accuracy`. Else the first."""
    low = max((each for each in cuts if predicted(each).value <= accuracy), default=cuts[0])
    high = min((each for each in cuts if each > low), default=low)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if predicted(middle).value <= accuracy else (low, middle)
    return low


def _reasons(answers: Answers, models: int, hard: Flags, judged: Flags) -> list[str]:
    reasons = []
    counts = zip(answers.right.sum(axis=1).tolist(), answers.answered.sum(axis=1).tolist(), strict=True)
    for (right, answered), is_hard, is_judged in zip(counts, hard, judged, strict=True):
        if not is_judged:
            reasons.append(f"only {answered} of {models} models answered it" if answered else "no model answered it")
        elif answered == 1:
            reasons.append(f"the only model {'got it right' if right else 'missed it'}")
        else:
            outcome = "missed it" if is_hard else "got it right"
            close = "" if is_hard or right * 2 > answered else ", and the cut keeps only harder ones"
            which = "models" if answered == models else "models that answered"
            reasons.append(f"{answered - right if is_hard else right} of {answered} {which} {outcome}{close}")
    return reasons


def _cut_in_words(answers: Answers, order: Order, cut: int, target_met: bool | None) -> str:
    if target_met is None and cut == order.most_miss:
        return "A question is hard when most of the panel misses it."
    hard = order.places < cut
    easiest = (answers.right[hard].sum(axis=1) / answers.answered[hard].sum(axis=1)).max()
    limit = f"{f'At most {easiest:.0%} of the models get' if easiest else 'No model gets'} any of them right."
    if target_met is None:
        return (
            f"The {order.most_miss:,} questions that most of the panel misses count as hard, and so do the next "
            f"{cut - order.most_miss:,}, to keep the bank large enough. {limit}"
        )
    aim = "meet the target" if target_met else "come nearest to the target"
    return f"The {cut:,} questions that the panel misses most count as hard, to {aim}. {limit}"


def _warnings(target: float | None, lowest: float | None, still_suspect: int, has_folds: bool) -> Iterator[str]:
    if not has_folds:
        unused = "" if target is None else " The target accuracy was not used."
        yield f"A new model's accuracy cannot be predicted without at least two different models.{unused}"
    elif target is not None and lowest is None:
        yield "The target accuracy was not used, since too few questions have enough answers for a prediction."
    elif target is not None and lowest is not None and lowest > target:
        yield f"No cut reaches the target accuracy of {target:.1%}. The lowest prediction is {lowest:.1%}."
    if still_suspect:
        looks, them = ("looks", "it") if still_suspect == 1 else ("look", "them")
        yield f"{still_suspect:,} of the kept questions {looks} suspect too. A larger review share would hold {them}."
