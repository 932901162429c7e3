"""Holds one model's predictions in little memory: hundreds of models share their ids and their few distinct answers."""

import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, overload

from hardbank.clients.formats.predictions.quotes import Wording
from hardbank.v1.verdict_pb2 import Prediction


class Answer(NamedTuple):
    """The `value` of a Prediction."""

    kind: str = ""  # index, text or numeral. Empty for no answer.
    said: Any = ""  # With no answer, what became of it, if that is known.

    def message(self, question_id: str = "") -> Prediction:
        prediction = Prediction()
        prediction.question_id = question_id
        if self.kind:
            setattr(prediction, self.kind, self.said)
        return prediction


NO_ANSWER = Answer()
shared_answer = lru_cache(4096)(Answer)


class Claim(NamedTuple):
    """What a file says beside an answer, by which our reading of it can be checked."""

    key: str = ""
    is_right: bool | None = None  # By the file's own score.
    wording: Wording = ""  # Of the question that it quotes, against the bank's.
    row: int | None = None  # Its number in the file, which may be the bank's row.


NO_CLAIM = Claim()


class Recording(Sequence[Prediction]):
    """Predictions that become messages only when they are asked for."""

    def __init__(
        self, ids: Sequence[str], answers: Sequence[Answer], claims: Sequence[Claim] = (), *, is_exact: bool = False
    ) -> None:
        self.ids = ids
        self.answers = answers
        self.claims = claims  # One for each answer, or none.
        self.is_exact = is_exact  # Its numbers are known to count from 0.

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
        return self.only([at for at, name in enumerate(self.ids) if name not in ids])

    def only(self, kept: Sequence[int]) -> "Recording":
        claims = [self.claims[at] for at in kept] if self.claims else ()
        return Recording(
            [self.ids[at] for at in kept], [self.answers[at] for at in kept], claims, is_exact=self.is_exact
        )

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
            return self.only(range(len(self))[at])
        return self.answers[at].message(self.ids[at])
