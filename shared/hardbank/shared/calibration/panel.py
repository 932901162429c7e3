"""What each model's vote is worth: how able it is, and how nearly it copies another."""

from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats, Indexes

_UNRELATED_AT_MOST = 0.7  # Models that share more of their errors than this are related, whatever the others share.
_FEW_ERRORS = 5  # Added to each count of errors, so that a handful of shared ones makes no two models related.
_NEAR_COPY = 0.5  # Of kinship.
_LEAST_SKILL = 0.05  # So that a model at chance still has a vote when no other answers.


@dataclass(frozen=True)
class Panel:
    """Some of the models of an `Answers`. Each array has an entry for each of `columns`."""

    columns: Indexes
    kinship: Floats  # For each pair: 0 when they err together no more than the others do, and 1 for copies.
    shares: Floats  # Of a vote. Copies of one model have one between them.
    accuracies: Floats
    skills: Floats  # The log odds of picking the key over a given distractor, scaled to about 1 for the usual model.

    def families(self) -> list[Indexes]:
        """Positions in `columns`, with near-copies of one model together."""
        heads = np.arange(len(self.columns))
        for at, relatives in enumerate(self.kinship >= _NEAR_COPY):
            heads[np.isin(heads, heads[relatives])] = heads[at]
        return [np.flatnonzero(heads == head) for head in dict.fromkeys(heads.tolist())]


def shared_errors(answers: Answers) -> Floats:
    """For each pair of models, the share of their errors in which they pick the same distractor."""
    wrong = answers.answered & ~answers.right
    same = np.zeros((len(answers.models),) * 2)
    for option in range(answers.option_counts.max(initial=0)):
        picked = (wrong & (answers.picks == option)).astype(np.float32)
        same += picked.T @ picked
    errors = (wrong.T.astype(np.float32) @ answers.answered.astype(np.float32)).astype(float)
    return np.asarray(same / (np.sqrt(errors * errors.T) + _FEW_ERRORS))


def weigh(answers: Answers, shared: Floats, columns: Indexes) -> Panel:
    """The panel of these columns. No other model's answers affect it. `shared` is from `shared_errors`."""
    shared = shared[np.ix_(columns, columns)]
    # All models err together on hard and broken questions. Pairs of copies must not set that usual level.
    apart = (1 - shared) ** 2 * (1 - np.eye(len(columns)))
    usual = min((shared * apart).sum() / (apart.sum() or 1), _UNRELATED_AT_MOST)
    kinship = np.clip((shared - usual) / (1 - usual), 0, 1) ** 2
    np.fill_diagonal(kinship, 1)
    answered = answers.answered.sum(axis=0)[columns]
    shares = 1 / kinship.sum(axis=1)
    options = answers.option_counts.mean() if len(answers.questions) else 2
    accuracies = (answers.right.sum(axis=0)[columns] + 1) / (answered + 2)
    skills = np.maximum(np.log((options - 1) * accuracies / (1 - accuracies)), _LEAST_SKILL)
    # Unequal votes hold less evidence than as many equal ones. This scales their sum to Kish's effective count.
    skills *= (shares @ skills) / ((shares @ skills**2) or 1)
    return Panel(columns, kinship, shares, accuracies, skills)


def answering(answers: Answers) -> Indexes:
    """The columns of the models that answered anything."""
    return np.flatnonzero(answers.answered.any(axis=0))
