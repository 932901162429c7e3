"""Every model's pick for every question."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.question_pb2 import Question

NO_ANSWER = -1

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Answers:
    """Gradable questions, and what each model picked. A missing answer is never a wrong one."""

    questions: Sequence[Question]
    models: Sequence[str]
    picks: NDArray[np.int8]  # A row for each question and a column for each model: the 0-based option, or NO_ANSWER.

    def __post_init__(self) -> None:
        if self.picks.shape != (len(self.questions), len(self.models)):
            raise ValueError("picks needs a row for each question and a column for each model")
        if ((self.picks < NO_ANSWER) | (self.picks >= self.option_counts[:, None])).any():
            raise ValueError("a pick names no option of its question")

    @cached_property
    def keys(self) -> Indexes:
        return np.array([LETTERS.index(each.answer) for each in self.questions], dtype=np.intp)

    @cached_property
    def option_counts(self) -> Indexes:
        return np.array([len(each.options) for each in self.questions], dtype=np.intp)

    @cached_property
    def answered(self) -> Flags:
        return np.not_equal(self.picks, NO_ANSWER)

    @cached_property
    def right(self) -> Flags:
        return np.equal(self.picks, self.keys[:, None])

    @cached_property
    def clusters(self) -> Indexes:
        """A number for each question's video. A question with no video is a cluster of its own."""
        return numbered([each.video_id or row for row, each in enumerate(self.questions)])

    @cached_property
    def task_types(self) -> Indexes:
        """A number for each question's task type. The questions that have none share one."""
        return numbered([each.task_type for each in self.questions])

    @cached_property
    def lots(self) -> Indexes:
        """A number drawn from each question's id, to break ties without favouring the start of a sorted bank."""
        return np.array([zlib.crc32(each.question_id.encode()) for each in self.questions], dtype=np.intp)


def numbered(names: Sequence[object]) -> Indexes:
    """A number for each name, counted from 0 in the order in which they first appear."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)
