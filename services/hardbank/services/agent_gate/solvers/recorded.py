"""A solver that replays predictions made earlier."""

from collections.abc import Sequence
from typing import Self

from hardbank.services.agent_gate.solvers.base import Job, Solver, answered, no_answer
from hardbank.shared.batching import Batcher
from hardbank.shared.config.profiles import RECORDED
from hardbank.shared.domain.replies import read_answer
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt, Prediction
from hardbank.v1.verdict_store_pb2 import BatchGetPredictionsRequest


class RecordedSolver(Solver):
    def __init__(self, peers: Peers, predictions_id: str, settings: object) -> None:
        self._store = peers.verdict_store
        self._lookups: Batcher[str, Prediction | None] = Batcher(self._fetch, max_items=100)
        self.info = ModelInfo(
            name=RECORDED + predictions_id,
            fingerprint=digest("recorded", predictions_id, settings),
            reusable=True,
            predictions_id=predictions_id,
        )

    @classmethod
    async def open(cls, peers: Peers, predictions_id: str, settings: object) -> Self:
        solver = cls(peers, predictions_id, settings)
        await solver._fetch([])  # Fails if there are no such predictions.
        return solver

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        attempt = replay(await self._lookups.submit(request.question_id), request.options)
        attempt.final = True
        return attempt

    async def refuses_mirror(self, mirror_id: str, *, as_written: bool) -> str | None:
        if as_written and await self._lookups.submit(mirror_id) is not None:
            return None
        return "a mirror cannot be put to a recorded solver"

    async def _fetch(self, question_ids: list[str]) -> list[Prediction | None]:
        request = BatchGetPredictionsRequest(predictions_id=self.info.predictions_id, question_ids=question_ids)
        found = {each.question_id: each for each in (await self._store.BatchGetPredictions(request)).predictions}
        return [found.get(question_id) for question_id in question_ids]


def replay(prediction: Prediction | None, options: Sequence[str]) -> Attempt:
    if prediction is None:
        return no_answer("the recording has no prediction for it")
    kind = prediction.WhichOneof("value")
    if kind is None:
        return no_answer("its recorded prediction is empty")
    said = str(getattr(prediction, kind)).strip()
    as_index = int(said) if said.isdecimal() and len(said) < 3 and int(said) < len(options) else None
    as_text = None if kind == "index" else read_answer(said, options)
    if kind == "numeral" and None not in (as_index, as_text) and as_index != as_text:
        return no_answer(f'the recorded "{said}" is both an index and another option\'s text; record a letter', said)
    choice = as_index if as_text is None else as_text
    return (
        no_answer("its recorded prediction names no single option", said) if choice is None else answered(choice, said)
    )
