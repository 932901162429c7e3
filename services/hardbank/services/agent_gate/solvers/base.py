"""What every kind of solver gives AgentGate."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field

from hardbank.shared import limits
from hardbank.shared.domain.replies import is_too_long, read_answer, read_choice
from hardbank.shared.domain.reuse import NONE_RIGHT, SEVERAL_RIGHT
from hardbank.shared.domain.whole_clip import UNSURVEYED
from hardbank.shared.models.metered import Account
from hardbank.v1.model_pb2 import Forecast, ModelInfo, Preflight, Usage
from hardbank.v1.question_pb2 import Question
from hardbank.v1.solver_pb2 import AnswerRequest, AnswerResponse
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED, OUTCOME_NO_ANSWER, Attempt, ModelCall

_MOST_LISTED = 4 * limits.MAX_OPTIONS


class CallError(Exception):
    """The solver could not be asked. A `transient` failure is worth another try.

    For the user's own agent, `sent` says whether a connection was made, and `usage` is what its reply declared.
    """

    def __init__(
        self,
        message: str,
        *,
        transient: bool,
        retry_after: float | None = None,
        sent: bool = True,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after
        self.sent = sent
        self.usage = usage or Usage()


@dataclass(frozen=True)
class Job:
    """The circumstances of one attempt, none of which the solver is shown."""

    account: Account
    material_problem: str = ""
    native_tools: bool = False
    was_cut_off: bool = False  # The try before this one was.
    begun: bool = False  # Some of its calls are on record.
    question: Question = field(default_factory=Question)  # As the bank has it.
    worth_caching: bool = False  # Other calls are likely to show the same material.
    tries: int = 1  # This one included.
    probes: Callable[[], AsyncIterator[AnswerRequest]] | None = None  # Gives requests that the solver should answer.

    @property
    def timeout(self) -> float:
        return self.account.limits.timeout.ToNanoseconds() / 1e9


class Solver(ABC):
    info: ModelInfo
    sees_task_type = False
    takes_passage = False  # Otherwise the passage is put before the wording.
    stores_its_calls = False  # Then an attempt that is lost can be rebuilt at no cost.
    # For a checker that does not open the material itself: gives a request as it is to be sent.
    with_evidence: Callable[[AnswerRequest], Awaitable[AnswerRequest]] | None = None

    @abstractmethod
    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        """Gives the outcome, choice, reply and usage of one try, or raises CallError."""

    async def fingerprint_for(self, request: AnswerRequest, job: Job) -> str:
        """What its stored attempts at this request hold for. An upgrade may change some requests and not others."""
        return self.info.fingerprint

    def starts_with_material(self, request: AnswerRequest) -> bool:
        """Whether its call starts as do those of the other questions about the video or passage."""
        return False

    def left_out(self) -> frozenset[str]:
        """The sampling settings that its server has refused."""
        return frozenset()

    def first_call_key(self, request: AnswerRequest) -> str:
        """The key under which it stores an attempt's first call, if it stores its calls."""
        return ""

    async def preflight(self, request: Preflight) -> None:
        """Tries the solver out where that can be done without a question, and completes `info`."""
        return

    async def forecast(self, request: AnswerRequest, job: Job) -> Forecast:
        """What answering would use, second try included."""
        return Forecast()

    def quota(self) -> AbstractAsyncContextManager[None]:
        """Holds the profile's quota, for an attempt whose calls do not keep to it one by one."""
        return nullcontext()

    def charge(self, attempt: Attempt) -> ModelCall | None:
        """What to charge, and to which profile, for an attempt whose calls have not been charged one by one."""
        return None

    async def refuses_mirror(self, mirror_id: str, *, as_written: bool) -> str | None:
        """Why a mirror cannot be put to this solver. `as_written`: it is the bank's own, in its own order."""
        return None


def require_material(request: AnswerRequest, job: Job) -> None:
    if request.video_id and not request.material_id:
        missing = f'the materials hold nothing for video "{request.video_id}"'
        raise CallError(job.material_problem or missing, transient=False)


def refuse_images(job: Job, why: str) -> None:
    """For a solver that cannot see them. Its miss would say nothing of the question."""
    if job.question.images:
        raise CallError(f"the question has images, and {why}", transient=False)


def answered(choice: int, reply: str) -> Attempt:
    return Attempt(outcome=OUTCOME_ANSWERED, choice=choice, reply=_storable(reply))


def no_answer(detail: str, reply: str = "", *, final: bool = False) -> Attempt:
    return Attempt(outcome=OUTCOME_NO_ANSWER, detail=detail, reply=_storable(reply), final=final)


def unsurveyed(why: str, reply: str = "") -> Attempt:
    return no_answer(f"it cannot tell, since the question {UNSURVEYED}, and {why}", reply, final=True)


def unreadable(reply: str) -> Attempt:
    return no_answer(
        "its reply is too long to read" if is_too_long(reply) else "its reply names no single option", reply
    )


def read_response(response: AnswerResponse, options: Sequence[str]) -> Attempt:
    """Reads what the user's own agent sent."""
    said = response.answer or response.reply
    choice = read_choice(said, options)
    if response.out_of_steps:
        attempt = no_answer("it ran out of steps", said, final=True)
    elif response.HasField("right_options"):
        attempt = read_several(response.right_options.answers, options, ", ".join(response.right_options.answers))
    elif choice is not None:
        attempt = answered(choice, said)
    else:
        attempt = unreadable(said) if said.strip() else no_answer("it declined", said)
    attempt.usage.CopyFrom(response.usage)
    return attempt


def read_several(answers: Sequence[str], options: Sequence[str], reply: str) -> Attempt:
    """Reads a list of right options. None, or several, picks no option, and is not asked for again."""
    if len(answers) > _MOST_LISTED or sum(map(len, answers)) > limits.MAX_FINAL_LENGTH:
        return no_answer("its reply is too long to read", reply)
    choices = {read_answer(answer, options) for answer in answers}
    if None in choices:
        return no_answer("its reply names something that is no option", reply)
    if len(choices) == 1:
        return answered(choices.pop() or 0, reply)
    return no_answer(SEVERAL_RIGHT if choices else NONE_RIGHT, reply, final=True)


def _storable(reply: str) -> str:
    """Cuts a long reply to its end, which holds the answer."""
    return reply[-limits.MAX_TEXT_LENGTH :]
