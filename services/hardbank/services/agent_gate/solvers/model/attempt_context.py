"""One attempt by a model: its question, its calls, and what they used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from hardbank.services.agent_gate.solvers.base import Job, no_answer
from hardbank.services.agent_gate.solvers.model import whole_video
from hardbank.shared.domain.questions import lettered
from hardbank.shared.errors import CallFailedError
from hardbank.shared.models.footage import Footage
from hardbank.shared.models.images import placed
from hardbank.shared.models.metered import Model, Step
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.types import MORE_ROOM, Chat, Completion, Image
from hardbank.shared.models.uploads import Uploads
from hardbank.v1.model_pb2 import Usage
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt

_NOT_FINISHED = {
    "truncated": "its reply was cut off at the token limit",
    "refused": "it refused",
    "unfinished": "its reply was not finished",
}


@dataclass
class AttemptContext:
    model: Model
    prompts: Prompts
    job: Job
    request: AnswerRequest
    footage: Footage | None
    uploads: Uploads
    images: Sequence[Image] = ()  # The question's own.
    usage: Usage = field(default_factory=Usage)
    batched: bool = False
    replaying: bool = False  # Until the first step that is not on record.

    @property
    def question(self) -> tuple[str | Image, ...]:
        passage = self.request.passage and f"Passage:\n{self.request.passage}\n"
        asked = f"Question: {self.request.question}\nOptions:\n{lettered(self.request.options)}"
        if self.shares_passage:
            return passage, asked
        return placed(f"{passage}\n{asked}" if passage else asked, self.images)

    @property
    def shares_passage(self) -> bool:
        """Whether `question` starts with a part that is its passage alone, which other questions may have too."""
        return bool(self.request.passage) and not self.images

    @property
    def frames(self) -> int:
        """The most frames that one request may show."""
        return self.model.profile.frames if self.footage and self.footage.material.has_video else 0

    @property
    def shows_video(self) -> bool:
        """Whether the model gets the video itself, in place of frames."""
        return self.model.profile.mode == "video" and self.request.view == "full" and bool(self.frames)

    def require_something_to_show(self) -> None:
        """Fails when there is no text or frame to show: the model would guess, and its misses would look hard."""
        if self.footage and not (self.frames or self.footage.lines):
            raise CallFailedError("the material has no text there, and the model is shown no frames", reason="NO_TEXT")

    def go_direct(self) -> None:
        """For work in steps, which would wait for a batch at every one."""
        self.job = replace(self.job, account=self.job.account.direct())

    async def ask(self, step: int, chat: Chat, describe: Callable[[Completion], str], variant: str = "") -> Completion:
        """The step's stored reply, or else a new one. A second try after a cut-off reply has more room.

        `variant` names steps that start anew from another first request.
        """
        if self.job.was_cut_off:
            chat = replace(chat, max_output_tokens=MORE_ROOM * self.model.profile.max_output_tokens)
        named = Step(step_key(self.request, step) + variant, "solver_step", describe, given={"step": step})
        stored = await self.model.stored(self.job.account, named) if self.replaying or variant else None
        completion = stored or await self._call(named, chat)
        self.replaying = stored is not None
        self.batched |= bool(completion.batch_id)
        self.usage.input_tokens += completion.input_tokens
        self.usage.output_tokens += completion.output_tokens
        return completion

    async def _call(self, step: Step, chat: Chat) -> Completion:
        if self.footage and self.shows_video:
            return await whole_video.call(self.model, self.job.account, step, chat, self.footage, self.uploads)
        return await self.model.call(self.job.account, step, chat)


def step_key(request: AnswerRequest, step: int) -> str:
    return f"{request.attempt_id}/{step}"


def unfinished(completion: Completion) -> Attempt:
    attempt = no_answer(_NOT_FINISHED[completion.ending], completion.text)
    attempt.truncated = completion.ending == "truncated"
    return attempt
