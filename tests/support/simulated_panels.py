"""Scripted and simulated panels' answers. The key of every question is A."""

from dataclasses import dataclass

import numpy as np

from hardbank.shared.calibration.answers import Answers
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.question_pb2 import Question


@dataclass
class Simulated:
    answers: Answers
    difficulties: np.ndarray
    slopes: np.ndarray
    wrong_keys: np.ndarray


def questions(count, **fields):
    """Each of `fields` is a function of the row."""
    return [
        Question(
            question_id=f"q{row}",
            question=f"Which is number {row}?",
            options=["one", "two", "three", "four"],
            answer="A",
            **{name: value(row) for name, value in fields.items()},
        )
        for row in range(count)
    ]


def scripted(rows, **fields):
    """A row has a letter for each model's pick, or "-"."""
    picks = np.array([[LETTERS.find(pick) for pick in row] for row in rows], dtype=np.int8)
    return Answers(questions(len(rows), **fields), _names(picks), picks)


def with_picks(answers, picks):
    return Answers(answers.questions, _names(picks), picks)


def simulate(count, abilities, *, wrong_keys=0.0, seed=0, **fields):
    """Models that know an answer by the two-parameter logistic model, and else guess. A wrong key's truth is B."""
    random = np.random.default_rng(seed)
    difficulties, slopes = random.normal(0, 1.6, count), random.uniform(0.4, 2, count)
    miskeyed = random.random(count) < wrong_keys
    chances = 1 / (1 + np.exp(1.2 * difficulties[:, None] - slopes[:, None] * np.array(abilities)))
    picks = np.where(random.random(chances.shape) < chances, miskeyed[:, None], random.integers(0, 4, chances.shape))
    answers = Answers(questions(count, **fields), _names(picks), picks.astype(np.int8))
    return Simulated(answers, difficulties, slopes, miskeyed)


def _names(picks):
    return [f"m{column}" for column in range(picks.shape[1])]
