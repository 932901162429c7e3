"""How likely each question is to be broken."""

from collections.abc import Mapping, Sequence

import numpy as np

from hardbank.shared.calibration.answers import Answers, Floats, Indexes, numbered
from hardbank.v1.calibration_pb2 import Calibration, ItemCalibration
from hardbank.v1.question_pb2 import Question

MIN_MODELS = 3


def suspect(answers: Answers) -> tuple[Floats, Indexes]:
    """Each question's suspicion, and the most picked option other than the key."""
    rows = np.arange(len(answers.questions))
    votes = np.stack([(answers.picks == at).sum(axis=1) for at in range(answers.option_counts.max(initial=2))], axis=1)
    for_key = votes[rows, answers.keys]
    votes[rows, answers.keys] = -1
    lead = (votes.max(axis=1) - for_key) / np.maximum(answers.answered.sum(axis=1), MIN_MODELS)
    sources = numbered([each.task_type for each in answers.questions])
    rates = np.bincount(sources, lead > 0.7) / (np.bincount(sources) + 10)
    return 1 / (1 + np.exp(2.5 - 2 * (lead + 3 * rates[sources]))), votes.argmax(axis=1)


def relearn(
    calibration: Calibration,
    items: Sequence[ItemCalibration],
    questions: Sequence[Question],
    flawed: Mapping[str, bool],
) -> dict[str, float]:
    """The suspicion of every item that has one, given which questions people found broken so far."""
    types = {each.question_id: each.task_type for each in questions}
    scored = [each for each in items if each.HasField("suspicion")]
    surprises: dict[str | None, float] = {}
    for each in scored:
        if each.question_id in flawed:
            source = types.get(each.question_id)
            surprises[source] = surprises.get(source, 0) + flawed[each.question_id] - each.suspicion
    return {
        each.question_id: float(
            flawed.get(
                each.question_id, each.suspicion ** np.exp(-np.tanh(surprises.get(types.get(each.question_id), 0)))
            )
        )
        for each in scored
    }
