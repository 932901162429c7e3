"""Which questions a pilot asks, and what their calls say of the whole campaign. docs/cost.md has the method."""

import math
import random
from collections.abc import Sequence
from itertools import count

from hardbank.shared.domain.identity import shared_material
from hardbank.shared.domain.statistics import standard_error, wilson
from hardbank.v1.campaign_pb2 import Amounts, Projection
from hardbank.v1.verdict_pb2 import Entry

_MOST_TOGETHER = 5
_LEAST_GROUPS = 4
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_JITTER = 0.05  # Of the bank. Without it, two seeds could give the same questions, a few turns apart.
_AMOUNTS = [field.name for field in Amounts.DESCRIPTOR.fields]


def choose(entries: Sequence[Entry], size: int, seed: str) -> list[list[Entry]]:
    """Groups of a few questions about one video, so that the prompt cache works as it will in the whole campaign.

    They are spread evenly over the bank, in a way that no pattern in its order can fall in with. Each campaign
    needs a seed of its own: the questions of an earlier pilot would all have answers to reuse, and seem to be free.
    """
    by_material: dict[object, list[Entry]] = {}
    for at, entry in enumerate(entries):
        by_material.setdefault(shared_material(entry) or at, []).append(entry)
    most = min(_MOST_TOGETHER, math.ceil(size / _LEAST_GROUPS))
    groups = [same[at : at + most] for same in by_material.values() for at in range(0, len(same), most)]
    if size >= len(entries):
        return groups
    chosen: dict[int, list[Entry]] = {}
    start = (chance := random.Random(seed)).random()
    for turn in count():
        if (at := int((start + turn * _GOLDEN_RATIO + chance.random() * _JITTER) % 1 * len(groups))) not in chosen:
            chosen[at] = groups[at][:size]
            if not (size := size - len(chosen[at])):
                break
    return list(chosen.values())


def project(name: str, groups: Sequence[Sequence[Amounts]], population: int, repeats: float = 1) -> Projection:
    """What `population` questions would use, each asked `repeats` times as often as these were."""
    from scipy.special import stdtrit

    used, labels = [each for group in groups for each in group], [at for at, group in enumerate(groups) for _ in group]
    labels = labels if len(groups) > 1 else list(range(len(used)))
    unasked = 1 - len(used) / population
    found = Projection(name=name)
    for amount in _AMOUNTS:
        values = [getattr(each, amount) for each in used]
        mean, factor = math.fsum(values) / len(values), 1.0
        # The range is even on a log scale, since a few long replies make most of a bill.
        if mean and unasked > 0 and len(used) > 1:
            # A few groups can agree by chance, and then give less than the questions' own spread does.
            errors = standard_error(values, labels, jackknife=True), standard_error(values, range(len(values)))
            error = max(errors) * math.sqrt(unasked)
            factor = math.exp(float(stdtrit(len(set(labels)) - 1, 0.975)) * error / mean)
        for bound, scale in ((found.likely, 1), (found.low, 1 / factor), (found.high, factor)):
            setattr(bound, amount, mean * scale * population * repeats)
    return found


def refills(
    first_round: Projection, draft: Amounts, kept: Sequence[bool], population: int, target: int, rounds: int
) -> Projection:
    """New questions are taken to fare as the bank's own do. The least is nothing, since the writer may decline."""

    def used(asking: Amounts, kept_share: float) -> Amounts:
        written = new_questions(target - kept_share * population, kept_share, rounds)
        return added([added([asking], 1 / population), draft], written)

    share = sum(kept) / len(kept)
    high = used(first_round.high, wilson(share, len(kept))[0])
    return Projection(name="refills", likely=used(first_round.likely, share), low=Amounts(), high=high)


def new_questions(deficit: float, kept_share: float, refills: int) -> float:
    """How many are written in all, when each refill writes what is still lacking."""
    return max(deficit, 0) * math.fsum((1 - kept_share) ** done for done in range(refills))


def added(parts: Sequence[Amounts], factor: float = 1) -> Amounts:
    return Amounts(**{amount: factor * math.fsum(getattr(each, amount) for each in parts) for amount in _AMOUNTS})


def in_all(parts: Sequence[Projection]) -> Projection:
    bounds = {bound: added([getattr(part, bound) for part in parts]) for bound in ("likely", "low", "high")}
    return Projection(name="in all", **bounds)
