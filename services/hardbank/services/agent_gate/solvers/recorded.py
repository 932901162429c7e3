"""A solver that replays predictions made earlier."""

from typing import Self

from hardbank.services.agent_gate.solvers.base import Job, Solver, answered, no_answer
from hardbank.shared.batching import Batcher
from hardbank.shared.config.profiles import RECORDED
from hardbank.shared.domain.recordings import replay
from hardbank.shared.hashing import digest
from hardbank.shared.long_replies import off_loop
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.predictions import fetch_predictions
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt, Prediction


class RecordedSolver(Solver):
    def __init__(self, peers: Peers, predictions_id: str, settings: object) -> None:
        self._peers = peers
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
        given = await self._lookups.submit(request.question_id)
        choice, said, why_none = await off_loop(len(given.text) if given else 0, replay, given, request.options)
        attempt = no_answer(why_none, said) if choice is None else answered(choice, said)
        attempt.final = True
        return attempt

    async def refuses_mirror(self, mirror_id: str, *, as_written: bool) -> str | None:
        if as_written and await self._lookups.submit(mirror_id) is not None:
            return None
        return "a mirror cannot be put to a recorded solver"

    async def _fetch(self, question_ids: list[str]) -> list[Prediction | None]:
        predictions = await fetch_predictions(self._peers, self.info.predictions_id, question_ids)
        found = {each.question_id: each for each in predictions}
        return [found.get(question_id) for question_id in question_ids]
