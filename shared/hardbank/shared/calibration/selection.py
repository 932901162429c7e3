"""Which questions the calibrated preset keeps, and what a new model will score on them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers
from hardbank.shared.calibration.suspicion import MIN_MODELS
from hardbank.v1.calibration_pb2 import ItemCalibration
from hardbank.v1.findings_pb2 import Rate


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
    target_met: bool | None  # None when there is no target, or no prediction.
    lowest: float | None  # The lowest accuracy that any cut is predicted to give.
    warnings: Sequence[str]


def select(
    answers: Answers,
    items: Sequence[ItemCalibration],
    *,
    review_share: float = 0.07,
    target_accuracy: float | None = None,
    trusted: Collection[str] = (),
) -> Selection:
    """Keeps what the panel misses, less the most suspect. `trusted` are never held."""
    by_id = {each.question_id: each for each in items}
    ids = np.array([each.question_id for each in answers.questions], dtype=object)
    suspicions = np.array([by_id[each].suspicion for each in ids])
    holdable = np.array([each not in trusted for each in ids], dtype=bool)
    right, answered = answers.right.sum(axis=1), answers.answered.sum(axis=1)
    judged = (answered > 0) & (answered * 2 >= len(answers.models))
    most = int(review_share * len(items)) if len(answers.models) >= MIN_MODELS else 0
    shares = right / np.maximum(answered, 1)
    order = np.argsort(-suspicions, kind="stable")

    def folds(cut: float) -> Rate:
        scores = []
        for hit, asked in zip(answers.right.T, answers.answered.T, strict=True):
            hard = judged & (answered > asked) & (right - hit <= cut * (answered - asked))
            hard[order[(hard & holdable)[order]][:most]] = False
            if (hard & asked).any():
                scores.append(float(hit[hard & asked].mean()))
        return (
            Rate(count=len(ids), value=sum(scores) / len(scores), low=min(scores), high=max(scores))
            if scores
            else Rate()
        )

    cuts = {cut: rate for cut in np.linspace(0, 1, 21).tolist() if (rate := folds(cut)).count}
    cut = 0.61
    if target_accuracy is not None and cuts:
        cut = min(cuts, key=lambda each: abs(cuts[each].value - target_accuracy))
    hard = judged & (shares <= cut)
    held = order[(hard & holdable)[order]][:most]
    kept = hard.copy()
    kept[held] = False
    reasons = {each: f"{right[row]} of {answered[row]} models got it right" for row, each in enumerate(ids)}
    reasons |= {each: by_id[each].reason or reasons[each] for each in ids[held]}
    lowest = min((each.value for each in cuts.values()), default=None)
    return Selection(
        too_easy=ids[judged & ~hard].tolist(),
        kept=ids[kept].tolist(),
        held=ids[held].tolist(),
        unjudged=ids[~judged].tolist(),
        reasons=reasons,
        cut=f"A question is hard when at most {cut:.0%} of the models get it right.",
        predicted=folds(cut),
        target_met=None if target_accuracy is None or lowest is None else lowest <= target_accuracy,
        lowest=lowest,
        warnings=[],
    )


def predict(answers: Answers, selection: Selection, kept_ids: Collection[str]) -> Rate:
    """A new model's accuracy on `kept_ids`, after later steps have removed kept questions or restored held ones."""
    rows = np.array([each.question_id in kept_ids for each in answers.questions], dtype=bool)
    first = np.isin([each.question_id for each in answers.questions], list(selection.kept))
    if not selection.predicted.count or not rows.any() or not first.any():
        return Rate()
    now, before = (answers.right[each].sum() / max(answers.answered[each].sum(), 1) for each in (rows, first))
    was = selection.predicted
    value, low, high = np.clip(np.array([was.value, was.low, was.high]) + now - before, 0, 1)
    return Rate(count=int(rows.sum()), value=value, low=low, high=high)
