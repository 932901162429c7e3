"""Holds one model's predictions in little memory: hundreds of models share their ids and their few distinct answers."""

import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, overload

from hardbank.v1.verdict_pb2 import Prediction


class Answer(NamedTuple):
    """The `value` of a Prediction."""

    kind: str = ""  # index, text or numeral. Empty for no answer.
    said: Any = ""

    def message(self, question_id: str = "") -> Prediction:
        prediction = Prediction()
        prediction.question_id = question_id
        if self.kind:
            setattr(prediction, self.kind, self.said)
        return prediction


NO_ANSWER = Answer()
shared_answer = lru_cache(4096)(Answer)


class Recording(Sequence[Prediction]):
    """Predictions that become messages only when they are asked for."""

    def __init__(self, ids: Sequence[str], answers: Sequence[Answer]) -> None:
        self.ids = ids
        self.answers = answers

    @classmethod
    def of(cls, predictions: Iterable[Prediction]) -> "Recording":
        if isinstance(predictions, Recording):
            return predictions
        ids, answers = [], []
        for prediction in predictions:
            kind = prediction.WhichOneof("value")
            ids.append(sys.intern(prediction.question_id))
            answers.append(shared_answer(kind, getattr(prediction, kind)) if kind else NO_ANSWER)
        return cls(ids, answers)

    def without(self, ids: Container[str]) -> "Recording":
        kept = [name not in ids for name in self.ids]
        return Recording(list(compress(self.ids, kept)), list(compress(self.answers, kept)))

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Prediction]:
        return map(Answer.message, self.answers, self.ids)

    @overload
    def __getitem__(self, at: int) -> Prediction: ...
    @overload
    def __getitem__(self, at: slice) -> "Recording": ...
    def __getitem__(self, at: int | slice) -> "Prediction | Recording":
        if isinstance(at, slice):
            return Recording(self.ids[at], self.answers[at])
        return self.answers[at].message(self.ids[at])
