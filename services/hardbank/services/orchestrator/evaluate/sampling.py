"""Which questions a sample holds, and how many of the bank's each stands for. docs/evaluation.md has the method.

Every question has about the same chance, so a sample's plain counts and paired changes need no weights. Chance comes
from hashes of the ids, so a draw does not depend on the order of the bank's rows.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardbank.v1.question_pb2 import Question

Drawn = dict[str, float]  # Each question's weight, by id. Neighbours are alike, which the interval relies on.
Floats = NDArray[np.float64]

WIDEST_SPREAD = 0.25  # Of a score that is right half of the time.
_HALVINGS = 5
_PATTERNS = 16
_LEVELS = 20
_MODELS_TRIED = 20
_NO_PICK = ord("-")


class Candidate(NamedTuple):
    question_id: str
    task_type: str = ""
    video_id: str = ""
    label: str = ""  # The difficulty that the bank itself gives.
    key: str = "A"
    picks: str = ""  # As in ItemCalibration. Empty when it was not calibrated.


def candidate(question: Question, picks: str = "") -> Candidate:
    fields = (question.question_id, question.task_type, question.video_id, question.difficulty, question.answer)
    return Candidate(*fields, picks)


def draw(candidates: Sequence[Candidate], size: int) -> Drawn:
    """Cuts each task type into runs of like questions, and takes one question of each run."""
    if not size:
        return {}
    bank = sorted(candidates, key=_place)
    level, traits = _profile(bank)
    runs: list[list[int]] = []
    for number, (members, count) in enumerate(_strata(bank, min(size, len(bank)))):
        if traits is not None:
            members.sort(key=lambda at: (level[at], traits[at, 0]))
        own = [members[len(members) * at // count : len(members) * (at + 1) // count] for at in range(count)]
        runs += own[::-1] if number % 2 else own  # So the hard end of one type meets the hard end of the next.
    chance = [_hash(each.question_id) for each in bank]
    shuffled = [sorted(run, key=chance.__getitem__) for run in runs]
    chosen = [run[0] for run in shuffled] if traits is None else _balanced(shuffled, traits, sum(chance))
    return {bank[at].question_id: len(run) for at, run in zip(chosen, runs, strict=True)}


def carry_over(earlier: Drawn, earlier_bank: Collection[str], candidates: Sequence[Candidate], size: int) -> Drawn:
    """Keeps as much of an earlier sample as leaves the bank's new questions their fair share."""
    if size >= len(candidates):
        return draw(candidates, size)
    added = [each for each in candidates if each.question_id not in earlier_bank]
    present = {each.question_id for each in candidates}
    # Rounded by chance, so that a bank which gains a few questions each week has them sampled in the end.
    chance = sum(_hash(each.question_id) for each in added) % 2**32 / 2**32
    new_count = math.floor(size * len(added) / len(candidates) + chance)
    kept = _thinned({name: weight for name, weight in earlier.items() if name in present}, size - new_count, chance)
    unused = [each for each in candidates if each.question_id in earlier_bank and each.question_id not in kept]
    sample: Drawn = {}
    for part in (kept, draw(unused, size - new_count - len(kept)), draw(added, new_count)):
        total = sum(part.values())
        sample |= {name: weight / total * len(candidates) * len(part) / size for name, weight in part.items()}
    return sample


def spread(candidates: Sequence[Candidate]) -> float | None:
    """The variance of a score between like questions, for a model such as the calibration's. None without one."""
    bank = sorted(candidates, key=_place)
    if (picks := _picks(bank)) is None or len(bank) < 2:
        return None
    right, types = picks == _keys(bank), np.unique([each.task_type for each in bank], return_inverse=True)[1]
    covered = np.array([bool(each.picks) for each in bank])
    total, variances = right.sum(axis=1), []
    for model in range(0, picks.shape[1], math.ceil(picks.shape[1] / _MODELS_TRIED)):
        own, answered = right[:, model], picks[:, model] != _NO_PICK
        # A model that answered under half of the bank says little about a solver that will be asked all of it.
        if 2 * answered.sum() > max(covered.sum(), 2):
            scores = own[answered][np.lexsort(((total - own)[answered], types[answered]))].astype(float)
            variances.append(np.mean(np.diff(scores) ** 2) / 2 * covered.sum() / answered.sum())
    return float(covered.mean() * np.mean(variances or [WIDEST_SPREAD]) + (1 - covered.mean()) * WIDEST_SPREAD)


def _place(each: Candidate) -> tuple[str, str, str, int, str]:
    """Questions with close ids often share a source."""
    return each.task_type, each.label, each.video_id, len(each.question_id), each.question_id


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _strata(bank: Sequence[Candidate], size: int) -> list[tuple[list[int], int]]:
    """Each task type's members and its share of the sample.

    A type whose share is under one question gets one, unless that takes over a quarter of the sample from the others.
    Then those types are sampled as one.
    """
    by_type: dict[str, list[int]] = defaultdict(list)
    for at, each in enumerate(bank):
        by_type[each.task_type].append(at)
    strata, rate = list(by_type.values()), size / len(bank)
    small = [members for members in strata if len(members) * rate < 1]
    if len(strata) > size or sum(1 - len(members) * rate for members in small) > size / 4:
        strata = [members for members in strata if len(members) * rate >= 1] + [[at for each in small for at in each]]
    counts = [max(len(members) * size // len(bank), 1) for members in strata]
    while excess := sum(counts) - size:
        step = -1 if excess > 0 else 1
        free = [at for at, members in enumerate(strata) if 1 <= counts[at] + step <= len(members)]
        for at in sorted(free, key=lambda at: step * (counts[at] - len(strata[at]) * rate))[: abs(excess)]:
            counts[at] += step
    return list(zip(strata, counts, strict=True))


def _picks(bank: Sequence[Candidate]) -> NDArray[np.uint8] | None:
    """A row for each question and a column for each model."""
    if not (models := max(len(each.picks) for each in bank)):
        return None
    text = "".join(each.picks.ljust(models, "-") for each in bank)
    return np.frombuffer(text.encode(), np.uint8).reshape(len(bank), models)


def _keys(bank: Sequence[Candidate]) -> NDArray[np.uint8]:
    return np.frombuffer("".join(each.key for each in bank).encode(), np.uint8)[:, None]


def _profile(bank: Sequence[Candidate]) -> tuple[list[float], Floats | None]:
    """Each question's level of ease, and the traits that a sample should share with the bank. None without picks."""
    if (picks := _picks(bank)) is None:
        return [], None
    keys, answered = _keys(bank), picks != _NO_PICK
    right, answers = picks == keys, np.maximum(answered.sum(axis=1), 1)
    accuracy = right.sum(axis=0) / np.maximum(answered.sum(axis=0), 1)
    # Measured from each model's own accuracy, so that it does not matter which of them answered.
    above = np.where(answered, right - accuracy, 0)
    ease = above.sum(axis=1) / answers
    level = np.round((ease + accuracy.mean()) * min(picks.shape[1], _LEVELS))
    level[~answered.any(axis=1)] = -np.inf
    # Which models get it right, beyond how many do: strong or weak ones, or those of one family.
    rest = np.where(answered, above - ease[:, None], 0)
    strengths, directions = np.linalg.eigh(rest.T @ rest)
    directions = directions[:, ::-1][:, : max(min(int((strengths > 1e-6).sum()), _PATTERNS), 1)]
    directions *= np.where(directions[np.abs(directions).argmax(axis=0), range(directions.shape[1])] < 0, -1, 1)
    agreement = np.max(
        [((picks == each) & ~right).sum(axis=1) for each in np.unique(picks[answered])] or [ease], axis=0
    )
    traits = np.column_stack([rest @ directions, ease, ease**2, ease**3, agreement / answers, answered.mean(axis=1)])
    return level.tolist(), traits.round(9)


def _balanced(runs: Sequence[list[int]], traits: Floats, chance: int) -> list[int]:
    """One question of each shuffled run, such that the sample's traits add up to nearly the bank's.

    It takes up to 32 of each run, and halves them again and again. Of each pair it keeps the one that offsets the
    choices so far. A coin then keeps either those or their partners, so each question's chance stays exactly even.
    """
    left = [run[: 2 ** min(len(run).bit_length() - 1, _HALVINGS)] for run in runs]
    for halving in range(_HALVINGS):
        pairs = [(at, *pair) for at, run in enumerate(left) for pair in zip(run[::2], run[1::2], strict=False)]
        if not pairs:
            break
        owners, first, second = np.array(pairs).T
        weights = np.array([len(run) / len(rest) for run, rest in zip(runs, left, strict=True)])
        gaps = (traits[first] - traits[second]) * weights[owners, None]
        gaps /= np.maximum(np.sqrt((gaps**2).mean(axis=0)), 1e-6)
        drift, takes_first = np.zeros(gaps.shape[1]), np.zeros(len(pairs), bool)
        for at in np.argsort(-(gaps**2).sum(axis=1), kind="stable"):
            takes_first[at] = drift @ gaps[at] <= 0
            drift += gaps[at] if takes_first[at] else -gaps[at]
        left = [run if len(run) == 1 else [] for run in left]
        for owner, winner in zip(
            owners, np.where(takes_first ^ bool(chance >> halving & 1), first, second), strict=True
        ):
            left[owner].append(int(winner))
    return [run[0] for run in left]


def _thinned(sample: Mapping[str, float], size: int, chance: float) -> Drawn:
    """Drops questions at even steps, which keeps the sample's mix."""
    if len(sample) <= size:
        return dict(sample)
    names, start = list(sample), chance * 2**16 % 1
    return {name: sample[name] for name in (names[int((at + start) * len(names) / size)] for at in range(size))}
