"""What every kind of solver gives AgentGate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from hardbank.shared import limits
from hardbank.shared.replies import read_answer, read_choice
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_NO_ANSWER, Attempt


class CallError(Exception):
    """The solver could not be asked. A `transient` failure is worth another try."""

    def __init__(self, message: str, *, transient: bool, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after


class Solver(ABC):
    info: ModelInfo

    @abstractmethod
    async def answer(self, request: AnswerRequest, timeout: float) -> Attempt:
        """Gives the outcome, choice, reply and usage of one try, or raises CallError."""

    async def refuses_mirror(self, mirror_id: str, *, as_written: bool) -> str | None:
        """Why a mirror cannot be put to this solver. `as_written`: it is the bank's own, in its own order."""
        return None


def answered(choice: int, reply: str) -> Attempt:
    return Attempt(outcome=OUTCOME_ANSWERED, choice=choice, reply=_storable(reply))


def no_answer(detail: str, reply: str = "", *, final: bool = False) -> Attempt:
    return Attempt(outcome=OUTCOME_NO_ANSWER, detail=detail, reply=_storable(reply), final=final)


def read_response(response: AnswerResponse, options: Sequence[str]) -> Attempt:
    """Reads what the user's own agent sent."""
    said = response.answer or response.reply
    choice = read_answer(said, options) if response.answer else read_choice(said, options)
    if response.out_of_steps:
        attempt = no_answer("it ran out of steps", said, final=True)
    elif choice is not None:
        attempt = answered(choice, said)
    else:
        attempt = no_answer("its reply names no single option" if said.strip() else "it declined", said)
    attempt.usage.CopyFrom(response.usage)
    return attempt


def _storable(reply: str) -> str:
    """The end of a long reply is the part that holds the answer."""
    return reply[-limits.MAX_TEXT_LENGTH :]
