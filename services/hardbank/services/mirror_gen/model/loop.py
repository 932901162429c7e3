"""The critique loop: write, check, send the problems back, and write again."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from hardbank.services.mirror_gen.critique import Draft, by_rules, feedback, judged
from hardbank.services.mirror_gen.model import replies
from hardbank.services.mirror_gen.model.replies import CriticReply, MirrorReply, QuestionReply, ReviewCall
from hardbank.services.mirror_gen.model.source import Source
from hardbank.services.mirror_gen.writers import WriteContext
from hardbank.shared.domain.questions import lettered
from hardbank.shared.domain.reuse import MALFORMED
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.footage import stretch
from hardbank.shared.models.images import placed
from hardbank.shared.models.metered import Model, Step
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import Chat, Completion, Image, Message
from hardbank.shared.telemetry import metrics
from hardbank.v1.decision_pb2 import DECISION_KIND_CRITIQUE
from hardbank.v1.verdict_pb2 import CRITIQUE_RESULT_NEEDS_REVIEW, CRITIQUE_RESULT_PASSED, Critique, ModuleScore

Reply = MirrorReply | QuestionReply

_CRITIC_TRIES = 2
_REASON_LENGTH = 200
_MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Task:
    """One thing to write. `key` tells it from the others of its request."""

    key: str
    instructions: str
    source_within: Callable[[int], Awaitable[Source | None]]  # So many tokens. None when there is nothing to read.
    ask: str
    schema: type[Reply]
    as_draft: Callable[[Reply, Source], Awaitable[Draft]]
    images: Sequence[Image] = ()  # Those of the question in `ask`.


@dataclass(frozen=True)
class Checked:
    draft: Draft
    critique: Critique


@dataclass(frozen=True)
class Declined:
    reason: str
    review_call: ReviewCall | None = None


@dataclass(frozen=True)
class Loop:
    model: Model
    critic_prompt: str
    write_context: WriteContext
    task: Task
    source: Source
    key: str  # Starts the key of each step.

    async def run(self) -> Checked | Declined:
        """The last draft with its critique, or the reason that there is none."""
        task = self.task
        asked = Message("user", (*self.source.parts(), *placed(task.ask, task.images)))
        opening = (Message("system", (task.instructions,)), asked)
        exchange: tuple[Message, ...] = ()
        checked: Checked | None = None
        review_call: ReviewCall | None = None
        last = 1 + self.model.profile.critique_retries
        for number in range(1, last + 1):
            completion = await self._write(number, Chat((*opening, *exchange), schema=task.schema))
            review_call = replies.native_review_call(completion) or review_call
            try:
                reply = parse(completion, task.schema)
                review_call = replies.unless_filler(reply.request_human_review) or review_call
                if reason := _declined(reply):
                    return Declined(reason, review_call)
            except MalformedReplyError as error:
                if review_call and checked:  # It asks about the draft that it has just failed to mend.
                    _ask_for_review(checked, review_call)
                    break
                advice = f"{replies.NEEDS_A_DRAFT} {error}" if review_call else str(error)
                if number < last:
                    metrics.CRITIQUE_RETRIES.add("format")
            else:
                checked = await self._check(await task.as_draft(reply, self.source), number)
                # A safety finding goes to a person as it is, and a check that could not run has no advice to give.
                critique = checked.critique
                final = critique.result == CRITIQUE_RESULT_PASSED or critique.safety_finding or bool(critique.failure)
                if review_call:
                    _ask_for_review(checked, review_call)
                    final = True
                self.write_context.note_critique(checked.draft, critique, revised=not final and number < last)
                if final:
                    break
                advice = feedback(critique)
            exchange = _sent_back(completion, advice)
        why = "replies were cut off; raise max_output_tokens" if completion.ending == "truncated" else MALFORMED
        return checked or Declined(f"its {why}", review_call)

    async def _write(self, number: int, chat: Chat) -> Completion:
        step = Step(
            f"{self.key}/{number}",
            "write_draft",
            lambda _: f"{self.model.name} replied to request {number} for a draft.",
            given={"try": number},
        )
        return await self.model.chat(self.write_context.account, step, chat)

    async def _check(self, draft: Draft, number: int) -> Checked:
        """The model is asked only about a draft that the rules have passed."""
        scores = by_rules(draft)
        critique = judged(scores, number)
        if critique.result == CRITIQUE_RESULT_PASSED:
            marks = await self._ask_critic(draft, number)
            failure = "" if marks else f"the critic's {MALFORMED}"
            critique = judged([*scores, *marks], number, failure)
        return Checked(draft, critique)

    async def _ask_critic(self, draft: Draft, number: int) -> list[ModuleScore]:
        asked = placed(f"The writer was asked:\n{self.task.ask}", self.task.images)
        messages = (
            Message("system", (self.critic_prompt,)),
            Message("user", (*self.source.parts(), *asked, _shown(draft))),
        )
        exchange: tuple[Message, ...] = ()
        said = f"{self.model.name} looked over the draft."
        for attempt in range(_CRITIC_TRIES):
            step = Step(f"{self.key}/{number}/critic/{attempt}", "ask_critic", lambda _: said, DECISION_KIND_CRITIQUE)
            chat = Chat((*messages, *exchange), schema=CriticReply)
            completion = await self.model.chat(self.write_context.account, step, chat)
            try:
                return self._scores(parse(completion, CriticReply))
            except MalformedReplyError as error:
                exchange = _sent_back(completion, str(error))
        return []

    def _scores(self, reply: CriticReply) -> list[ModuleScore]:
        return [
            ModuleScore(
                module=module,
                score=mark.score,
                problems=[problem[:_REASON_LENGTH] for problem in mark.problems[:_MOST_PROBLEMS]],
                checked_by=self.model.name,
            )
            for module, mark in reply
        ]


def _sent_back(completion: Completion, advice: str) -> tuple[Message, ...]:
    """The model's last reply, and what to change in it."""
    said = Message("assistant", (completion.text[-4000:] or "(no reply)",), vendor_state=completion.vendor_state)
    return said, Message("user", (advice,))


def _ask_for_review(checked: Checked, review_call: ReviewCall) -> None:
    """Marks a draft for review. A mirror enters no bank, so the person is asked about its original instead."""
    review_call.note_on(checked.critique)
    if checked.draft.original is None:
        checked.critique.result = CRITIQUE_RESULT_NEEDS_REVIEW


def _declined(reply: Reply) -> str:
    reason = " ".join((reply.decline_reason or "").split())[:_REASON_LENGTH]
    if reason.lower().strip(".") not in replies.NO_REASON:
        return reason
    if not reply.question.strip():
        raise MalformedReplyError("The reply has neither a question nor a decline_reason.")
    return ""


def _shown(draft: Draft) -> str:
    question = draft.question
    evidence = [f"[{stretch(part.start, part.end)}] {part.text}" for part in question.evidence]
    return "\n".join(
        ["The draft:", question.question, lettered(question.options), f"Key: {question.answer}", "Evidence:", *evidence]
    )
