"""A panel's order of the questions, the hardest first, and what a cut through it keeps and holds."""

from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Flags, Floats, Indexes
from hardbank.shared.calibration.panel import Panel
from hardbank.shared.calibration.suspicion import logit, sigmoid
from hardbank.shared.domain.campaigns import answers_needed

_MOST_MISS = 0.48  # Under a half, so that slightly unequal votes do not tip an even split.
_MANY_MISS = 0.705  # Three in ten.
_DISCRIMINATION = 0.1  # Small, so that it decides only among questions of much the same ease.


@dataclass(frozen=True)
class Order:
    """A cut is a number: that many questions from the start of the order are hard."""

    places: Indexes  # Each question's place in the order.
    all_miss: int  # How many no model gets right.
    most_miss: int  # The cut after those that most of the panel misses.
    many_miss: int  # The cut after those that two or more models, and three in ten, miss.
    judged: int  # The cut after those that enough models answered.
    suspects: Indexes  # The questions that may be held, the most suspect first.
    most_held: int

    def split(self, cut: int) -> tuple[Flags, Indexes]:
        """Which questions the cut keeps, and those that it holds."""
        kept = self.places < min(cut, self.judged)
        held = self.suspects[kept[self.suspects]][: self.most_held]
        kept[held] = False
        return kept, held


def order_by(answers: Answers, panel: Panel, suspicions: Floats, holdable: Flags, most_held: int) -> Order:
    """Orders by the share of the panel that is right. Near-copies share a vote, and a missing answer is no vote."""
    right, answered = answers.right[:, panel.columns], answers.answered[:, panel.columns]
    hits, count = right.sum(axis=1), answered.sum(axis=1)
    weights = np.stack([panel.shares, panel.shares * panel.accuracies], axis=1).astype(np.float32)
    (for_key, ability_right), (cast, ability) = ((each @ weights).T.astype(float) for each in (right, answered))
    cast = np.maximum(cast, 1e-9)
    share, usual = for_key / cast, panel.shares @ panel.accuracies / (panel.shares.sum() or 1)
    # Where the abler models gave no answer, the question is easier than the rest make it look.
    absent = np.maximum(logit(np.array([usual])) - logit(ability / cast), 0)
    at_most = np.where((hits > 0) & (hits < count), sigmoid(logit(share) + absent), share)
    judged = count >= answers_needed(len(panel.columns))
    many = (at_most < _MANY_MISS) & (count - hits > 1)
    tiers = np.select([~judged, at_most < _MOST_MISS, many], [3, 0, 1], 2)

    # One more vote, at the panel's usual accuracy, so that four misses of four count for less than ten of ten.
    ease = sigmoid(logit((for_key + usual) / (cast + 1)) + absent)
    # A question that the abler models get right ranks other models better than one that the weaker ones guess.
    spread = panel.accuracies.std() if len(panel.columns) else 0
    ease -= _DISCRIMINATION * (ability_right - share * ability) / cast / max(spread, 0.1)

    order = np.lexsort((answers.lots, suspicions.round(6), ease.round(6), tiers))
    suspects = np.lexsort((answers.lots, -suspicions.round(9)))
    most_miss, many_miss, enough = np.bincount(tiers, minlength=4).cumsum()[:3].tolist()
    all_miss = int((judged & (hits == 0)).sum())
    return Order(np.argsort(order), all_miss, most_miss, many_miss, enough, suspects[holdable[suspects]], most_held)
